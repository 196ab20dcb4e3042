setup:
  title: Support bot
  description: Answers from help pages with citations, looks up orders, and refunds one once a person has approved.
  value: templates/support-bot
  version: 1.0.0
  example: flowmill run support customer=bakery@example.com question="How long does wholemeal flour keep?"

datasets:
  - {type: workflow, path: workflows/support.yml}
  - {type: workflow, path: workflows/find-order.yml}
  - {type: workflow, path: workflows/refund-order.yml}
  - {type: prompt, path: prompts/support-reply.yml}
