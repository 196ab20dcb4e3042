workflow:
  name: refund
  title: Refund an order
  labels: {team: billing}
  context-variables:
    payments: {key: $PAYMENTS_KEY}
  outputs:
    refunded: $.get('ok')
    workflow-status: "'executed'"
  tasks:
    - type: wait
      name: approve
      config:
        message: Refund order 48213? It arrived damaged, and is over the limit for automatic refunds.
        resume:
          required: [ok]
          properties:
            ok: {type: boolean}
            note: {type: string, description: Goes into the order's history.}
      outputs: {ok: "$['ok']"}
