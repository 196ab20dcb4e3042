setup:
  title: Scheduled digest
  description: Drafts a digest of new tickets each weekday morning, and sends it once a person has approved it.
  value: templates/scheduled-digest
  version: 1.0.0
  example: flowmill run draft-digest

datasets:
  - {type: workflow, path: workflows/daily-digest.yml}
  - {type: workflow, path: workflows/draft-digest.yml}
  - {type: prompt, path: prompts/write-digest.yml}
