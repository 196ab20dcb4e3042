setup:
  title: Knowledge base
  description: Loads text, embeds it, and answers questions from the passages nearest in meaning.
  value: templates/knowledge-base
  version: 1.0.0
  example: flowmill run ask question="How much does a guided tour cost?"

datasets:
  - {type: prompt, path: prompts/answer-question.yml}
  - {type: workflow, path: workflows/ask.yml}
  - {type: workflow, path: workflows/load-text.yml}
  - {type: workflow, path: workflows/load-sources.yml}
  - {type: documents, path: data/sources.yml}
