tests:
  - name: the model gets the conversation and the snippet nearest to it
    workflow: chat-completions
    embeddings: words
    before: [{workflow: load-snippets}]
    inputs:
      messages: [{role: user, content: "How long are gift vouchers valid?"}]
    mocks:
      chat-completions-prompt: Three years.
    expect:
      - {task: chat-completions-prompt, with: {prompt: "*valid for three years*How long are gift vouchers valid*"}}
      - {task: chat-completions-prompt, with: Aprons, times: 0}
      - {outputs: {message: Three years.}}

  - name: a snippet that is loaded twice is stored once
    workflow: load-snippets
    embeddings: words
    before: [{inputs: {snippets: [Closed on Monday.]}}]
    inputs: {snippets: [Closed on Monday.]}
    expect:
      - "[each['value'] for each in $.run['documents'] if each['name'] == 'content-snippet'] == ['Closed on Monday.']"
