# The rows and their labels were written by a model. Put rows of your own in their place.
evals:
  - name: sentiment
    from: data/model-labelled.csv
    columns: [text]
    variants:
      - {name: as it is, prompt: sentiment, connector: {model: default}}
      - name: shorter
        connector: {model: default}
        prompt:
          instruction: Is this review positive, negative or neutral?
          schema:
            type: object
            properties:
              sentiment: {type: string, enum: [positive, negative, neutral]}
            required: [sentiment]
            additionalProperties: false
    score: $['output']['sentiment'] == $['input']['label']
