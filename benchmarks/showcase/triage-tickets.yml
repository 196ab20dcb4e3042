workflow:
  name: triage-tickets
  title: Triage support tickets
  description: Labels each ticket, drafts replies to the **urgent** ones, and sums up the queue.
  labels: {team: support}
  schema:
    inputs:
      required: [tickets]
      properties:
        tickets: {type: array, items: {type: string}, description: The text of each ticket.}
        on_duty: {type: integer, default: 3, description: How many people share the queue.}
        tone: {enum: [plain, warm, formal], default: warm}
  outputs:
    summary: $.get('summary')
    each: $.get('each')
    workflow-status: "'executed'"
  tasks:
    - type: expression
      name: tidy
      outputs:
        tickets: "[ticket.strip() for ticket in $.get('tickets')]"

    - type: prompt
      name: label-ticket
      connector: {name: openai, model: gpt-4o-mini}
      foreach: {name: ticket, expr: $, value: "$.get('tickets')", concurrent: 3}
      inputs: {ticket: "$.get('ticket')"}
      outputs: {labels: "$.get('result')"}

    - type: prompt
      name: draft-reply
      condition: any('refund' in ticket for ticket in $.get('tickets'))
      connector: {name: openai, model: gpt-4o}
      inputs: {ticket: "$.get('tickets')[0]", tone: "$.get('tone', 'warm')"}
      outputs: {draft: "$.get('result')"}

    - type: expression
      name: share-out
      outputs:
        each: len($.get('tickets')) / $.get('on_duty', 3)

    - type: prompt
      name: sum-up
      connector: {name: openai, model: gpt-4.1-mini}
      inputs: {labels: "$.get('labels')"}
      outputs: {summary: "$.get('result')"}
