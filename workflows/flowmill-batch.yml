workflow:
  name: flowmill-batch
  title: Batch
  description: >-
    Sends each row of a list or of some files through a prompt or a workflow. `flowmill batch`, `/api/batches` and
    MyMagic's routes all run this. Its inputs are the batch task's options.
  outputs:
    result: "$.get('result')"
    workflow-status: "'executed'"
  tasks:
    - type: batch
      name: batch
      config:
        from: "$.get('from')"
        to: "$.get('to')"
        prompt: "$.get('prompt')"
        workflow: "$.get('workflow')"
        embed: "$.get('embed')"
        columns: "$.get('columns')"
        model: "$.get('model')"
        max-tokens: "$.get('max_tokens')"
        only-new: "$.get('only_new')"
        mode: "$.get('mode')"
        budget: "$.get('budget')"
        concurrency: "$.get('concurrency')"
        limit: "$.get('limit')"
        estimate: "$.get('estimate')"
        format: "$.get('format')"
        delimiter: "$.get('delimiter')"
        header: "$.get('header')"
      outputs:
        result: "$"
