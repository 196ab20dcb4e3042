setup:
  title: Lead extraction
  description: Finds who wants to buy in a file of messages, and keeps only contact details that a message really holds.
  value: templates/lead-extraction
  version: 1.0.0
  example: flowmill run collect-leads

# Its prompt, lead-extraction, and its mapping, check-lead, are in the built-in library.
datasets:
  - {type: workflow, path: workflows/collect-leads.yml}
  - {type: workflow, path: workflows/extract-lead.yml}
