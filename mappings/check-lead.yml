mapping:
  name: check-lead
  title: Check a lead against its source
  description: >-
    Given a `lead` from the prompt lead-extraction and the `text` it came from, drops each name, address or number
    that the text does not hold. A model may make one up, and somebody would then write to it.
  outputs:
    lead: |
      {
        key: None if key in ('name', 'company', 'email', 'phone') and (
          not value or ''.join(value.lower().split()) not in ''.join($['text'].lower().split())
        ) else value
        for key, value in $['lead'].items()
      }
