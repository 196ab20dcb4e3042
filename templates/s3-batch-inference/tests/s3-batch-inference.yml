tests:
  - name: each row in the bucket gets a line of results
    workflow: s3-batch-inference
    inputs: &bucket {from: "s3://reviews/incoming/", to: "s3://reviews/results/", prompt: sentiment}
    files: &reviews
      s3://reviews/incoming/monday.csv:
        rows: [{text: Wonderful flour.}, {text: The bag had split.}]
    mocks: &labels
      batch:
        - {when: Wonderful, returns: {sentiment: positive}}
        - {when: had split, returns: {sentiment: negative}}
    expect:
      - file: s3://reviews/results/*
        rows:
          - {index: 0, input: {text: Wonderful flour.}, output: {sentiment: positive}, error: null}
          - {index: 1, input: {text: The bag had split.}, output: {sentiment: negative}, error: null}

  - name: a second run asks nothing and writes nothing
    workflow: s3-batch-inference
    before: [{inputs: *bucket}]
    inputs: *bucket
    files: *reviews
    mocks: *labels
    expect:
      - $['result']['total'] == 0
      - $.run['files'] == {}

  - name: an address that the row does not hold is dropped
    workflow: find-lead
    inputs: {text: Please send a quote.}
    mocks:
      lead-extraction:
        {is_lead: true, name: null, role: null, company: null, email: buyer@example.com, phone: null, interest: a quote}
    expect:
      - $['lead']['is_lead'] and $['lead']['email'] is None
