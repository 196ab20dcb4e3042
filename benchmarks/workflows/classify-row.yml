workflow:
  name: classify-row
  title: Classify one row
  outputs:
    answer: "$.get('answer')"
    words: "$.get('words')"
    workflow-status: "'executed'"
  tasks:
    - type: mapping
      name: tidy
      inputs: {text: "$.get('review').strip()"}
      outputs: {text: "$.get('text')"}

    - type: prompt
      name: classify
      connector: {name: openai, model: gpt-4o-mini}
      inputs: {review: "$.get('text')"}
      outputs: {answer: "$.get('result')"}

    - type: mapping
      name: count-words
      inputs: {words: "len($.get('answer').split())"}
      outputs: {words: "$.get('words')"}
