workflow:
  name: chat
  title: One prompt
  inputs:
    messages: "$.get('messages')"
  outputs:
    message: "$.get('message')"
    workflow-status: "'executed'"
  tasks:
    - type: prompt
      name: classify
      connector: {name: openai, model: gpt-4o-mini}
      inputs: {review: "$.get('messages')[-1]['content']"}
      outputs: {message: "$.get('choices')[0]['message']['content']"}
