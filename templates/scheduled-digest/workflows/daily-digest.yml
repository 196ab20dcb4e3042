workflow:
  name: daily-digest
  title: Daily digest
  description: Drafts a digest of the tickets since the last one, asks a person, and publishes it.
  timezone: Europe/London
  jobs:
    - {name: weekdays, cron: "0 8 * * MON-FRI", enabled: false}
  keep: {published: 0}  # the number of the last ticket that a digest has covered
  outputs:
    file: $.get('file')
    workflow-status: "'executed' if $.get('file') else 'skipped'"
  tasks:
    - type: workflow
      name: draft-digest
      inputs:
        after: $['published']
      outputs:
        draft: $['draft']
        last: $['last']
      next: None if $['draft'] else 'end'

    # It gives up before the next digest is due. Silence counts as no, and the tickets go into that one.
    - type: wait
      name: approve
      config:
        message: $.fill('Publish this digest?\n\n{draft}')
        for: 20h
        resume:
          required: [approved]
          properties:
            approved: {type: boolean}
            text: {type: string, description: To publish in place of the draft}
      outputs:
        approved: $.get('approved', False)
        text: $.get('text') or $.(draft)
      next: None if $['approved'] else 'end'

    - type: file
      name: archive
      config:
        action: write
        from: $.get('text')
        to: $.fill('digests/up-to-{last}.md')
      outputs:
        file: $['files'][0]
        published: $.(last)

    - type: send
      name: deliver
      inputs:
        to: $DIGEST_TO
      condition: $['to']
      retry: {attempts: 3, delay: 1m}
      config: {to: $DIGEST_TO, subject: Support digest, body: "$.get('text')"}
