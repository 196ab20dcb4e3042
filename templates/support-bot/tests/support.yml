tests:
  - name: an answer names the page that it cites
    workflow: support
    embeddings: words
    inputs: {question: "How long does wholemeal flour keep?"}
    mocks:
      support-reply: Four months [1].
    expect:
      - {task: support-reply, with: keeps for four months}
      - "[source['source'] for source in $['sources']] == ['flour.md']"

  - name: the model is shown the customer's order
    workflow: support
    embeddings: words
    inputs: {customer: bakery@example.com, question: "Where is order 1002?"}
    mocks:
      support-reply:
        - tool-calls: [{name: find-order, arguments: {number: 1002}}]
        - It is due on Friday.
    expect:
      - {task: support-reply, with: shipped and due on Friday}
      - {outputs: {answer: It is due on Friday.}}

  - name: another customer's order stays hidden
    workflow: support
    embeddings: words
    inputs: {customer: cafe@example.com, question: "Where is order 1002?"}
    mocks:
      support-reply:
        - tool-calls: [{name: find-order, arguments: {number: 1002}}]
        - I cannot find that order.
    expect:
      - {task: support-reply, with: has no order 1002}
      - {task: support-reply, with: spelt flour, times: 0}

  - name: without a customer no order is reached
    workflow: find-order
    inputs: {number: 1002}
    expect:
      - {error: has no order 1002}

  - name: a refund is paid once it is approved
    workflow: support
    embeddings: words
    inputs: {customer: bakery@example.com, question: Order 1001 came damp. Please refund it.}
    mocks:
      support-reply:
        - tool-calls: [{name: refund-order, arguments: {number: 1001}}]
        - We have refunded 41 euros.
      approve-refund-order: {approved: true}
    expect:
      - "[(row['number'], row['total_eur']) for row in $.run['rows']['refunds.csv']] == [('1001', '41.00')]"

  - name: a refund that is refused is not paid
    workflow: support
    embeddings: words
    inputs: {customer: bakery@example.com, question: Please refund order 1001.}
    mocks:
      support-reply:
        - tool-calls: [{name: refund-order, arguments: {number: 1001}}]
        - I am sorry, it is too late for that.
      approve-refund-order: {approved: false, reason: Over 14 days}
    expect:
      - {task: pay-back, times: 0}
      - {task: support-reply, with: Over 14 days}

  - name: an order is refunded only once
    workflow: refund-order
    before: [{inputs: {customer: bakery@example.com, number: 1001}}]
    inputs: {customer: bakery@example.com, number: 1001}
    expect:
      - {error: refunded already}

  - name: a thread holds its own customer's turns and no other's
    workflow: support
    embeddings: words
    before:
      - inputs: {customer: bakery@example.com, thread_id: a, question: We bake pumpernickel.}
      - inputs: {customer: cafe@example.com, thread_id: a, question: We bake scones.}
    inputs: {customer: bakery@example.com, thread_id: a, question: "What do we bake?"}
    mocks:
      support-reply: Noted.
    expect:
      - {task: support-reply, with: pumpernickel}
      - {task: support-reply, with: scones, times: 0}
