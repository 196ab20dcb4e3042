# The rows and their labels were written by a model. Put messages of your own in their place.
evals:
  - name: leads
    from: data/model-labelled.jsonl
    columns: [text]
    variants:
      - {name: prompt alone, prompt: lead-extraction, connector: {model: default}}
      - {name: checked, workflow: extract-lead}
    score:
      is_lead: $['output']['is_lead'] == $['input']['is_lead']
      email: $['output']['email'] == $['input']['email']
      phone: $['output']['phone'] == $['input']['phone']
