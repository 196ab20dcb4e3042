workflow:
  name: one-mapping
  title: One mapping
  inputs:
    n: "$.get('n')"
  outputs:
    n: "$.get('n')"
    workflow-status: "'executed'"
  tasks:
    - type: mapping
      name: increment
      inputs: {n: "$.get('n')"}
      outputs: {n: "$.get('n')"}
