workflow:
  name: load-text
  title: Load a text
  description: Stores `text` as embedded passages, in place of those that `source` had before.
  inputs:
    source: str($['source'])
    text: $['text'] or ''
  outputs:
    source: $.get('source')
    passages: len($.get('passages'))
    workflow-status: "'executed' if $.get('passages') else 'skipped'"
  tasks:
    - type: mapping
      name: split-text
      outputs:
        passages: $.get('passages')

    - type: document
      name: embed-passages
      description: A text that already has a vector is not embedded again, even if it has moved.
      config:
        action: bulk-update
        embed-vector: true
        embed-selector: $.get('text')
      connector: {model: default}
      document_name: "'knowledge-passage'"
      documents:
        items: |
          [
            {'text': text, 'metadata': {'source': $.get('source'), 'position': position}}
            for position, text in enumerate($.get('passages'))
          ]

    - type: document
      name: drop-leftovers
      description: The source may have become shorter. An empty text is more likely a slip, and removes nothing.
      condition: len($.get('passages')) > 0
      config: {action: delete}
      filters:
        name: "'knowledge-passage'"
        metadata.source: $.get('source')
        metadata.position: "{'$gte': len($.get('passages'))}"
