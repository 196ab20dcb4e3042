workflow:
  name: find-lead
  title: Find the lead in a row
  description: A workflow for each row of a batch. It reads the column `text`.
  inputs:
    text: str($['text'])
  outputs:
    lead: $.get('lead')
    workflow-status: "'executed'"
  tasks:
    - type: prompt
      name: lead-extraction
      connector: {model: default}
      inputs:
        text: $.get('text')
      outputs:
        lead: $

    - type: mapping
      name: check-lead
      outputs:
        lead: $.get('lead')
