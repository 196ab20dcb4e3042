workflow:
  name: help-desk
  title: Answer a customer
  labels: {team: support}
  inputs:
    messages: $.get('messages')
  outputs:
    message: $.get('message')
    workflow-status: "'executed'"
  tasks:
    - type: prompt
      name: answer
      connector: {name: openai, model: gpt-4o, stream: true}
      inputs: {question: "$.get('messages')[-1]['content']"}
      outputs: {message: "$.get('result')"}
