tests:
  - name: items that name us are recorded, and bad news raises an alert
    workflow: watch-feeds
    inputs: {feeds: [], terms: [alder brook]}
    mocks:
      judge-mention:
        - {when: prize, returns: {summary: A prize., tone: positive}}
        - {when: recalled, returns: {summary: A recall., tone: negative}}
      alert: {}
    expect:
      - "[row['tone'] for row in $.run['rows']['mentions.csv']] == ['positive', 'negative']"
      - {task: judge-mention, with: <b>, times: 0}
      - {task: alert, times: 1, with: {body: "Spelt flour recalled: https://news.example.com/spelt-recall"}}

  - name: a second run asks nothing
    workflow: watch-feeds
    before: [{inputs: &sample {feeds: [], terms: [Alder Brook]}}]
    inputs: *sample
    mocks:
      judge-mention: {summary: News., tone: neutral}
    expect:
      - {task: judge-mention, times: 0}
      - {outputs: {workflow-status: skipped}}

  - name: an item that the model fails on stays new
    workflow: watch-feeds
    inputs: *sample
    mocks:
      judge-mention:
        - {when: prize, returns: {summary: A prize., tone: positive}}
        - {when: recalled, error: the provider is down}
    expect:
      - {state: warning}
      - {keep: {seen: ["https://news.example.com/rye-prize"]}}

  - name: Atom is read too, with one entry or several
    workflow: watch-feeds
    inputs: {feeds: ["https://example.com/one", "https://example.com/two"], terms: [Alder Brook]}
    files:
      https://example.com/one:
        text: |
          <feed xmlns="http://www.w3.org/2005/Atom">
            <entry><title type="text">Alder Brook opens</title><link href="https://example.com/1"/></entry>
          </feed>
      https://example.com/two:
        text: |
          <feed xmlns="http://www.w3.org/2005/Atom">
            <entry>
              <title>A new wheel</title>
              <link rel="replies" href="https://example.com/2/replies"/><link rel="alternate" href="https://example.com/2"/>
              <content type="html">It turns at &lt;b&gt;Alder Brook&lt;/b&gt;</content>
            </entry>
            <entry><title>Rain</title><link href="https://example.com/3"/><summary>More is due.</summary></entry>
          </feed>
    mocks:
      judge-mention: {summary: News., tone: neutral}
    expect:
      - {task: judge-mention, times: 1, with: It turns at Alder Brook}
      - {keep: {seen: ["https://example.com/1", "https://example.com/2"]}}

  - name: a feed that is down stops no other, and an item in two feeds counts once
    workflow: watch-feeds
    inputs:
      feeds: ["https://example.com/down", "https://example.com/news", "https://example.com/copy"]
      terms: [Alder Brook]
    files:
      https://example.com/news: data/feed.xml
      https://example.com/copy: data/feed.xml
    secrets: {MENTIONS_WEBHOOK: null}
    mocks:
      fetch-feed[0]: {status: 503}
      judge-mention: {summary: News., tone: negative}
    expect:
      - {state: warning}
      - {task: judge-mention, times: 2}
