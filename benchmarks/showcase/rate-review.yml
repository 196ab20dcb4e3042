workflow:
  name: rate-review
  title: Rate one review
  outputs:
    rating: $.get('rating')
    workflow-status: "'executed'"
  tasks:
    - type: prompt
      name: rate
      connector: {name: openai, model: gpt-4o-mini}
      inputs: {review: "$['review'].strip()"}
      outputs: {rating: "$.get('result')"}
