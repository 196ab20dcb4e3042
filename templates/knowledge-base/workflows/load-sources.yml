workflow:
  name: load-sources
  title: Load the listed files
  description: Loads each file that data/sources.yml lists.
  outputs:
    sources: $.get('loaded')
    passages: sum($.get('counts'))
    workflow-status: "'executed' if $.get('loaded') else 'skipped'"
  tasks:
    - type: document
      name: list-sources
      config: {action: search, search-limit: 1000000}
      filters: {name: "'knowledge-source'"}
      outputs:
        files: $.get('documents')

    - type: workflow
      name: load-text
      foreach: {name: file, value: "$.get('files')"}
      inputs:
        source: $['file']['metadata']['source']
        text: $['file']['value']
      outputs:
        loaded: $.get('source')
        counts: $.get('passages')
