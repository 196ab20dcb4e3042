setup:
  title: Knowledge base
  description: Loads a folder or a text, and answers questions from the passages that match best.
  value: templates/knowledge-base
  version: 1.1.0
  example: flowmill run ask question="How much does a guided tour cost?"

datasets:
  - {type: prompt, path: prompts/answer-question.yml}
  - {type: workflow, path: workflows/ask.yml}
  - {type: workflow, path: workflows/load-folder.yml}
  - {type: workflow, path: workflows/load-text.yml}
  - {type: workflow, path: workflows/load-sources.yml}
  - {type: documents, path: data/sources.yml}
