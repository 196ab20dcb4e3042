workflow:
  name: support
  title: Answer a customer
  description: Answers `question` from the help pages and the orders of `customer`.
  inputs:
    question: str($['question'])
    customer: $.get('customer')
    thread_id: $.get('thread_id') or $.run['id']
  outputs:
    answer: $.get('answer')
    sources: $.get('sources')
    thread_id: $.get('thread_id')
    workflow-status: "'executed'"
  tasks:
    # Only pages that have changed are read and embedded.
    - type: document
      name: sync-help
      config: {action: sync, from: help/}
      document_name: "'support-help'"

    - type: document
      name: find-help
      config: {action: search, search-hybrid: true, threshold-docs: 3}
      filters: {name: "'support-help'"}
      inputs:
        search-query: $.get('question')
      outputs:
        passages: |
          [{key: found['value'][key] for key in ('text', 'source')} for found in $.get('documents')]

    - type: prompt
      name: support-reply
      connector: {model: default}
      config:
        cite: $.get('passages')
        # With the customer in it, nobody gets into another's conversation by guessing its id.
        thread: json.dumps([$.get('customer'), $.get('thread_id')])
        max-rounds: 3
      # The model chooses the order. It neither sees nor sets `customer`, so it cannot be talked into another's.
      tools:
        - workflow: find-order
          inputs: {customer: "$.get('customer')"}
        - workflow: refund-order
          inputs: {customer: "$.get('customer')"}
          approve: true
      inputs:
        question: $.get('question')
      outputs:
        answer: $['result']
        sources: $['citations']
