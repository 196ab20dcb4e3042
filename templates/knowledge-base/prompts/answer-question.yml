prompt:
  name: answer-question
  title: Answer from passages
  instruction: >-
    Answer the question briefly, using only the passages.
    If they do not hold the answer, say that you do not know.
