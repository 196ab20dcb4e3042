workflow:
  name: draft-digest
  title: Draft a digest
  description: Sums up the tickets whose number is above `after`. It sends nothing.
  inputs:
    after: int($.get('after', 0))
  outputs:
    draft: $.get('draft')
    last: max([int(ticket['number']) for ticket in $['tickets']], default=$['after'])
    workflow-status: "'executed' if $.get('draft') else 'skipped'"
  tasks:
    - type: file
      name: read-tickets
      config: {action: read, from: data/tickets.csv}
      outputs:
        tickets: "[row for row in $['rows'] if int(row['number']) > $.(after)]"

    - type: prompt
      name: write-digest
      condition: $['tickets']
      connector: {model: default}
      inputs:
        tickets: $['tickets']
      outputs:
        draft: $.strip()
