workflow:
  name: classify-reviews
  title: Classify reviews
  inputs:
    reviews: "$.get('reviews')"
  outputs:
    answers: "$.get('answers')"
    workflow-status: "'executed'"
  tasks:
    - type: prompt
      name: classify
      connector: {name: openai, model: gpt-4o-mini}
      foreach: {name: review, expr: $, value: "$.get('reviews')", concurrent: 200}
      inputs: {review: "$.get('review')"}
      outputs: {answers: "$.get('result')"}
