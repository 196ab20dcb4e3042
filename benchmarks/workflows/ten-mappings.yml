workflow:
  name: ten-mappings
  title: Ten mappings
  inputs:
    id: "$.get('id')"
    n: "$.get('n')"
  outputs:
    n: "$.get('n')"
    workflow-status: "'executed'"
  tasks:
    - type: mapping
      name: increment
      inputs: {n: "$.get('n')"}
      outputs: {n: "$.get('n')"}
    - type: mapping
      name: increment
      inputs: {n: "$.get('n')"}
      outputs: {n: "$.get('n')"}
    - type: mapping
      name: increment
      inputs: {n: "$.get('n')"}
      outputs: {n: "$.get('n')"}
    - type: mapping
      name: increment
      inputs: {n: "$.get('n')"}
      outputs: {n: "$.get('n')"}
    - type: mapping
      name: increment
      inputs: {n: "$.get('n')"}
      outputs: {n: "$.get('n')"}
    - type: mapping
      name: increment
      inputs: {n: "$.get('n')"}
      outputs: {n: "$.get('n')"}
    - type: mapping
      name: increment
      inputs: {n: "$.get('n')"}
      outputs: {n: "$.get('n')"}
    - type: mapping
      name: increment
      inputs: {n: "$.get('n')"}
      outputs: {n: "$.get('n')"}
    - type: mapping
      name: increment
      inputs: {n: "$.get('n')"}
      outputs: {n: "$.get('n')"}
    - type: mapping
      name: increment
      inputs: {n: "$.get('n')"}
      outputs: {n: "$.get('n')"}
