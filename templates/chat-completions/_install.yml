setup:
  title: Chat completions
  description: Replies to a conversation, drawing on the stored snippets that match it best.
  value: templates/chat-completions
  version: 1.1.0
  example: flowmill run chat-completions messages="What is the capital of Italy?"

# Its prompt, chat-completions-prompt, is in the built-in library.
datasets:
  - {type: workflow, path: workflows/chat-completions.yml}
  - {type: workflow, path: workflows/load-snippets.yml}
  - {type: documents, path: data/samples.yml}
