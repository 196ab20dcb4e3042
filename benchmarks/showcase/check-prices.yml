workflow:
  name: check-prices
  title: Check a price list
  outputs:
    checked: len($.get('prices'))
    workflow-status: "'executed'"
  tasks:
    - type: expression
      name: add-tax
      foreach: {name: price, expr: $, value: "list(range($.get('items')))"}
      outputs: {prices: "$.get('price') * 1.2"}
