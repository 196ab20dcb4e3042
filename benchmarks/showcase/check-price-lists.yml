workflow:
  name: check-price-lists
  title: Check every supplier's price list
  outputs:
    checked: len($.get('lists'))
    workflow-status: "'executed'"
  tasks:
    - type: workflow
      name: check-prices
      foreach: {name: supplier, expr: $, value: "list(range($.get('items')))", concurrent: 50}
      inputs: {items: "1"}
      outputs: {lists: "$.get('checked')"}
