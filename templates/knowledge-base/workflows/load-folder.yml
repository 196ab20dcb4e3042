workflow:
  name: load-folder
  title: Load a folder
  description: Keeps passages in step with the Markdown, HTML, text and PDF files of the folder handbook/.
  jobs:
    - {name: hourly, cron: "0 * * * *", enabled: false}
  outputs:
    synced: $.get('synced')
    workflow-status: "'executed'"
  tasks:
    - type: document
      name: sync
      config:
        action: sync
        from: handbook/  # such as s3://my-bucket/handbook/
      connector: {model: default}
      document_name: "'knowledge-passage'"
      outputs:
        synced: $
