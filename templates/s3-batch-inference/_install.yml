setup:
  title: Batch inference over a bucket
  description: An agent that wakes on a schedule, and sends each new row in a bucket through a prompt once.
  value: templates/s3-batch-inference
  version: 1.0.0
  example: flowmill run s3-batch-inference mode=direct

datasets:
  - {type: agent, path: ../../agents/s3-batch-inference.yml}
  - {type: prompt, path: ../../prompts/categorise.yml}
  - {type: prompt, path: ../../prompts/lead-extraction.yml}
  - {type: prompt, path: ../../prompts/sentiment.yml}
  - {type: prompt, path: ../../prompts/summary.yml}
  - {type: workflow, path: workflows/find-lead.yml}
