workflow:
  name: daily-digest
  title: Digest of the night's tickets
  labels: {team: support}
  keep: {sent: 0}
  jobs:
    - {name: every-morning, cron: "0 6 * * *"}
  outputs:
    summary: $.get('summary')
    workflow-status: "'executed'"
  tasks:
    - type: workflow
      name: triage-tickets
      inputs:
        tickets: "['The parcel is a week late.', 'I was charged twice, and want a refund.']"
      outputs:
        summary: $.get('summary')
        sent: $.get('sent', 0)
