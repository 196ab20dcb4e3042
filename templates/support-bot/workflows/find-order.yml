workflow:
  name: find-order
  title: Find an order
  description: Gives the items, total and delivery status of one of the customer's orders.
  inputs:
    number: {type: integer, required: true, description: The order's number}
    customer: {type: string}
  outputs:
    order: $.get('order')
    workflow-status: "'executed'"
  tasks:
    - type: file
      name: read-orders
      config: {action: read, from: data/orders.csv}
      outputs:
        order: |
          next((row for row in $['rows'] if row['number'] == str($.(number)) and row['customer'] == $.(customer)), None)

    # The model is told this, and can ask for the right number.
    - type: fail
      name: unknown-order
      condition: not $.get('order')
      config: {message: "$.fill('This customer has no order {number}')"}
