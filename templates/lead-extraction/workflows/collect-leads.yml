workflow:
  name: collect-leads
  title: Collect leads
  description: Writes the leads among the messages of data/messages.csv to leads.csv.
  outputs:
    leads: $.get('leads')
    workflow-status: "'executed'"
  tasks:
    - type: workflow
      name: extract-lead
      foreach: {name: message, value: data/messages.csv, concurrent: true}
      inputs:
        text: $['message']['text']
      outputs:
        read: |
          {'message': $.(message)['id'], **{key: value for key, value in $.items() if key != 'workflow-status'}}

    - type: file
      name: write-leads
      inputs:
        leads: "[each for each in $['read'] if each['is_lead']]"
      config: {action: write, from: "$.get('leads')", to: leads.csv}
