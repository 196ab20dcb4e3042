prompt:
  name: chat-completions-prompt
  title: Chat reply
  description: The next turn of a conversation, given `messages` and some `documents` that may bear on it.
  instruction: >-
    You are a helpful assistant. Reply briefly to the user's last message.
    Use the facts in the documents where they help.
