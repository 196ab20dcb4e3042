agent:
  name: s3-batch-inference
  title: Batch inference over a bucket
  description: Sends each new row of the files under `from` through a prompt once, and writes the results under `to`.

  # Write `active`, and `flowmill serve` runs it on its schedule. Until then it runs only when you start it.
  status: inactive

  # All that there is to set. For one run, give any on the command line: flowmill run s3-batch-inference limit=10
  context:
    config-frequency: 10        # minutes between two looks for new files
    from: data/incoming/        # such as s3://my-bucket/incoming/
    to: results/                # such as s3://my-bucket/results/
    prompt: sentiment           # or categorise, summary, lead-extraction, or your own
    model: default              # such as openai/gpt-5-mini
    mode: auto                  # a provider's batch API where there is one: half the price, within a day. Or direct
    budget: 1                   # USD for one run. Rows beyond it wait for the next
    record: s3-batch-inference  # finished rows are remembered under this name. With another, all rows are new

  # The bucket is reached with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, from the environment or .env.
  # Or give it keys of its own, as secrets:
  #
  # context-variables:
  #   s3://my-bucket:
  #     access_key_id: $BUCKET_KEY_ID
  #     secret_access_key: $BUCKET_SECRET_KEY

  workflows:
    - name: flowmill-batch
      inputs:
        only_new: $['record']
      outputs:
        result: "{key: value for key, value in $['result'].items() if key != 'sources'}"
        workflow-status: $['workflow-status']
