documents:
  - name: sample-snippets
    filename: snippets.json
