workflow:
  name: chat-completions
  title: Reply to a conversation
  description: Gives the next `message` for `messages`, a list of roles and contents or just one text.
  inputs:
    messages: $['messages']
  outputs:
    message: $.get('message')
    workflow-status: "'executed' if $.get('message') else 'skipped'"
  tasks:
    - type: document
      name: find-snippets
      config:
        action: search
        search-hybrid: true
        threshold-docs: 3
        threshold-similarity: 0.2
      connector: {model: default}
      filters: {name: "'content-snippet'"}
      inputs:
        search-query: $.get('messages')
      outputs:
        snippets: "[found['value'] for found in $.get('documents')]"

    - type: prompt
      name: chat-completions-prompt
      connector: {model: default, stream: true}
      inputs:
        documents: $.get('snippets') or None
        messages: $.get('messages')
      outputs:
        message: $.get('choices')[0]['message']['content']
