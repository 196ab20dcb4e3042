workflow:
  name: ten-documents
  title: Ten document writes
  inputs:
    id: "$.get('id')"
    n: "$.get('n')"
  outputs:
    n: "$.get('n')"
    workflow-status: "'executed'"
  tasks:
    - type: document
      name: save-1
      config: {action: save}
      documents: {step: "{'id': $.get('id'), 'n': $.get('n')}"}
      outputs: {n: "$.get('documents')[0]['value']['n'] + 1"}
    - type: document
      name: save-2
      config: {action: save}
      documents: {step: "{'id': $.get('id'), 'n': $.get('n')}"}
      outputs: {n: "$.get('documents')[0]['value']['n'] + 1"}
    - type: document
      name: save-3
      config: {action: save}
      documents: {step: "{'id': $.get('id'), 'n': $.get('n')}"}
      outputs: {n: "$.get('documents')[0]['value']['n'] + 1"}
    - type: document
      name: save-4
      config: {action: save}
      documents: {step: "{'id': $.get('id'), 'n': $.get('n')}"}
      outputs: {n: "$.get('documents')[0]['value']['n'] + 1"}
    - type: document
      name: save-5
      config: {action: save}
      documents: {step: "{'id': $.get('id'), 'n': $.get('n')}"}
      outputs: {n: "$.get('documents')[0]['value']['n'] + 1"}
    - type: document
      name: save-6
      config: {action: save}
      documents: {step: "{'id': $.get('id'), 'n': $.get('n')}"}
      outputs: {n: "$.get('documents')[0]['value']['n'] + 1"}
    - type: document
      name: save-7
      config: {action: save}
      documents: {step: "{'id': $.get('id'), 'n': $.get('n')}"}
      outputs: {n: "$.get('documents')[0]['value']['n'] + 1"}
    - type: document
      name: save-8
      config: {action: save}
      documents: {step: "{'id': $.get('id'), 'n': $.get('n')}"}
      outputs: {n: "$.get('documents')[0]['value']['n'] + 1"}
    - type: document
      name: save-9
      config: {action: save}
      documents: {step: "{'id': $.get('id'), 'n': $.get('n')}"}
      outputs: {n: "$.get('documents')[0]['value']['n'] + 1"}
    - type: document
      name: save-10
      config: {action: save}
      documents: {step: "{'id': $.get('id'), 'n': $.get('n')}"}
      outputs: {n: "$.get('documents')[0]['value']['n'] + 1"}
