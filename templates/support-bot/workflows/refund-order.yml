workflow:
  name: refund-order
  title: Refund an order
  description: Pays back the total of one of the customer's orders. Only for a customer who asks for a refund.
  keep: {refunded: []}
  inputs:
    number: {type: integer, required: true, description: The order's number}
    customer: {type: string}
  outputs:
    refunded_eur: $['order']['total_eur']
    workflow-status: "'executed'"
  tasks:
    - type: workflow
      name: find-order
      config: {inherit: state}
      outputs:
        order: $['order']

    - type: fail
      name: already-refunded
      condition: $['order']['number'] in $['refunded']
      config: {message: "$.fill('Order {number} has been refunded already')"}

    # The amount is the order's own, and never the model's.
    - type: file
      name: pay-back
      config: {action: write, from: "$.get('order')", to: refunds.csv, mode: append}
      outputs:
        refunded: "[*$.(refunded), $.(order)['number']]"
