tests:
  - name: loading the samples twice counts each line once
    workflow: sales-by-product
    databases: &empty {"sqlite:orders.db": select 1}
    before: [{workflow: import-orders}, {workflow: import-orders}]
    expect:
      - outputs:
          sales:
            - {product: rye-25kg, quantity: 3, eur: 123.0}
            - {product: wheat-1kg, quantity: 6, eur: 26.1}
            - {product: spelt-5kg, quantity: 1, eur: 14.5}

  - name: a later version of an order replaces its lines
    workflow: import-orders
    databases: *empty
    files:
      data/incoming/2030-03-06.xml:
        text: |
          <orders><order number="1001">
            <day>2030-03-06</day><customer>bakery@example.com</customer>
            <line product="rye-25kg"><quantity>5</quantity><price>40</price></line>
          </order></orders>
    expect:
      - {outputs: {orders: 3, lines: 3}}
      - "{'number': '1001', 'product': 'rye-25kg', 'quantity': 5, 'cents': 4000} in $.run['tables']['order_lines']"

  - name: one bad order stores nothing
    workflow: import-orders
    databases: *empty
    files:
      data/incoming/bad.xml:
        text: <orders><order number="9"><day>soon</day><customer>cafe@example.com</customer></order></orders>
    expect:
      - {state: failed}
      - {task: store, times: 0}
