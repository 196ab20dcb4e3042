workflow:
  name: ask
  title: Ask the knowledge base
  description: Answers `question` from the passages that match it best, in meaning and in words.
  inputs:
    question: str($['question'])
  outputs:
    answer: $.get('answer')
    passages: $.get('found')
    workflow-status: "'executed' if $.get('answer') else 'skipped'"
  tasks:
    - type: document
      name: check-loaded
      config: {action: search, search-limit: 1}
      filters: {name: "'knowledge-passage'"}
      outputs:
        loaded: len($.get('documents')) > 0

    - type: workflow
      name: load-sources
      description: So that the very first question has something to search.
      condition: not $.get('loaded')

    - type: document
      name: find-passages
      config:
        action: search
        search-hybrid: true
        threshold-docs: int($.get('limit', 3))
      connector: {model: default}
      filters: {name: "'knowledge-passage'"}
      inputs:
        search-query: $.get('question')
      outputs:
        found: |
          [
            {'source': d['metadata']['source'], 'score': round(d['score'], 3), 'text': d['value']['text']}
            for d in $.get('documents')
          ]

    - type: prompt
      name: answer-question
      condition: len($.get('found')) > 0
      connector: {model: default, stream: true}
      inputs:
        passages: "'\\n\\n'.join(passage['text'] for passage in $.get('found'))"
        question: $.get('question')
      outputs:
        answer: $.strip()
