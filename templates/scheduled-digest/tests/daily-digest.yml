tests:
  - name: an approved digest of the new tickets is archived and sent
    workflow: daily-digest
    keep: {published: 102}
    secrets: {DIGEST_TO: "mailto:team@example.com"}
    mocks:
      write-digest: Card payments fail (103).
      approve: {returns: {approved: true}, after: 2h}
      deliver: {}
    expect:
      - {task: write-digest, with: split bag, times: 0}
      - {task: approve, with: Card payments fail}
      - {file: digests/up-to-104.md, text: Card payments fail (103).*}
      - {task: deliver, times: 1, with: {body: Card payments fail (103).}}
      - {keep: {published: 104}}

  - name: the approver's text takes the place of the draft
    workflow: daily-digest
    secrets: {DIGEST_TO: null}
    mocks:
      write-digest: A draft.
      approve: {approved: true, text: A better text.}
    expect:
      - {file: digests/*.md, text: A better text.*}

  - name: a digest that is refused is not sent, and its tickets stay new
    workflow: daily-digest
    mocks:
      write-digest: A draft.
      approve: {approved: false}
    expect: &nothing-published
      - {outputs: {workflow-status: skipped}}
      - {keep: {published: 0}}

  - name: silence counts as no
    workflow: daily-digest
    mocks:
      write-digest: A draft.
      approve: {returns: {approved: true}, after: 2d}
    expect: *nothing-published

  - name: with no new ticket, no model and no person is asked
    workflow: daily-digest
    keep: {published: 104}
    expect:
      - {outputs: {workflow-status: skipped}}
