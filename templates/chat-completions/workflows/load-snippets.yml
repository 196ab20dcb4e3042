workflow:
  name: load-snippets
  title: Load snippets
  description: Embeds and stores `snippets`, a list of texts or objects. With none given, it loads the samples.
  outputs:
    snippets: $.get('stored')
    workflow-status: "'executed' if $.get('stored') else 'skipped'"
  tasks:
    - type: document
      name: read-samples
      condition: $.get('snippets') is None
      config: {action: search}
      filters: {name: "'sample-snippets'"}
      outputs:
        snippets: "[snippet for file in $.get('documents') for snippet in file['value']]"

    - type: document
      name: embed-snippets
      config: {action: bulk-update, embed-vector: true}
      connector: {model: default}
      document_name: "'content-snippet'"
      documents:
        items: $.get('snippets')
      outputs:
        stored: len($.get('documents'))
