tests:
  - name: a detail that the message does not hold is dropped
    workflow: extract-lead
    inputs: {text: Please quote for rye. Write to buyer@example.com.}
    mocks:
      lead-extraction: &buyer
        {is_lead: true, name: null, role: buyer, company: Example Bakery, email: buyer@example.com, phone: "555 0100", interest: rye}
    expect:
      - {outputs: {is_lead: true, email: buyer@example.com, company: null, phone: null}}

  - name: only leads are written, each with the id of its message
    workflow: collect-leads
    files:
      data/messages.csv:
        rows:
          - {id: m1, text: Thank you for the tour.}
          - {id: m2, text: Please quote for rye. Write to buyer@example.com.}
    mocks:
      lead-extraction:
        - {when: tour, returns: {<<: *buyer, is_lead: false}}
        - {when: quote for rye, returns: *buyer}
    expect:
      - "[(row['message'], row['email']) for row in $.run['rows']['leads.csv']] == [('m2', 'buyer@example.com')]"

  - name: with no lead, none is left over from an earlier run
    workflow: collect-leads
    files:
      leads.csv: {rows: [{message: old}]}
    mocks:
      lead-extraction: {<<: *buyer, is_lead: false}
    expect:
      - $.run['rows']['leads.csv'] == []
