id: request-reviews
namespace: bench
inputs:
  - {id: address, type: URI}
  - {id: reviews, type: ARRAY, itemType: STRING}
variables:
  heading: "review:\n"
tasks:
  - id: each
    type: io.kestra.plugin.core.flow.ForEach
    values: "{{ inputs.reviews }}"
    concurrencyLimit: 200
    tasks:
      - id: classify
        type: io.kestra.plugin.core.http.Request
        method: POST
        uri: "{{ inputs.address }}/chat/completions"
        body: |
          {"model": "gpt-4o-mini", "messages": [
            {"role": "system", "content": "Classify the sentiment of the review."},
            {"role": "user", "content": {{ (vars.heading ~ taskrun.value) | toJson }} }
          ]}
outputs:
  - id: answers
    type: JSON
    value: |
      [{% for review in inputs.reviews %}
        {{ fromJson(outputs.classify[review].body).choices[0].message.content | toJson }}{{ loop.last ? "" : "," }}
      {% endfor %}]
