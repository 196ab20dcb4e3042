workflow:
  name: extract-lead
  title: Extract a lead from a message
  description: Says whether the writer of `text` wants to buy, and how to reach them.
  inputs:
    text: str($['text'])
  outputs:
    is_lead: $['lead']['is_lead']
    name: $['lead']['name']
    company: $['lead']['company']
    email: $['lead']['email']
    phone: $['lead']['phone']
    interest: $['lead']['interest']
    workflow-status: "'executed'"
  tasks:
    - type: prompt
      name: lead-extraction
      connector: {model: default}
      inputs:
        text: $['text']
      outputs:
        lead: $

    # A model may make up an address, and somebody would then write to it.
    - type: mapping
      name: check-lead
      outputs:
        lead: $['lead']
