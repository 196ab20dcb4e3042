prompts:
  - name: classify
    title: Classify a review
    instruction: Classify the sentiment of the review.
