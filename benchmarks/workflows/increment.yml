mappings:
  - name: increment
    title: Add one
    outputs:
      n: "$.get('n') + 1"
