workflow:
  name: watch-feeds
  title: Watch the feeds
  description: Adds each new item of `feeds` that holds one of `terms` to mentions.csv, with its tone and a summary.
  context:
    feeds: []             # such as https://news.example.com/rss.xml. With none, it reads the sample
    terms: [Alder Brook]  # an item must hold one of these
    limit: 50             # model calls in one run. Items beyond it wait for the next
  schema:
    inputs: {properties: {feeds: {type: array}, terms: {type: array}}}
  jobs:
    - {name: hourly, cron: "0 * * * *", enabled: false}
  keep: {seen: []}
  outputs:
    mentions: $.get('mentions')
    workflow-status: "'executed' if $.get('mentions') else 'skipped'"
  tasks:
    # A feed that is down makes the run a warning, and the others are still read.
    - type: http
      name: fetch-feed
      foreach: {name: feed, value: "$['feeds']", concurrent: true}
      continue_on_error: true
      config: {url: "$.get('feed')", format: xml}
      outputs:
        rows: $['body']['feed'].get('entry', []) if 'feed' in $['body'] else $['body']['rss']['channel'].get('item', [])

    - type: file
      name: read-sample
      condition: not $['feeds']
      config: {action: read, from: data/feed.xml, element: item}
      outputs:
        rows: $['rows']

    # RSS has plain texts. Atom has a link in `href`, and a text with attributes in `#text`.
    # Names lose their namespaces, so an item may have both kinds of link, and the plain one comes first.
    - type: expression
      name: take-first-texts
      outputs:
        items: |
          [
            {
              key: next(iter([each for each in found if isinstance(each, str)] + [
                each.get('@href') or each.get('#text', '')
                for each in found if isinstance(each, dict) and each.get('@rel', 'alternate') == 'alternate'
              ]), '')
              for key, given in {
                'link': row.get('link'),
                'title': row.get('title'),
                'description': row.get('description') or row.get('summary') or row.get('content'),
              }.items()
              for found in [given if isinstance(given, list) else [given]]
            }
            for row in $.get('rows') if row
          ]

    # An item is known by its link, so one that stands in two feeds counts once.
    - type: expression
      name: pick-new
      outputs:
        new: |
          {
            item['link']: {'link': item['link'], 'title': item['title'], 'text': text}
            for item in $.get('items') if item['link'] and item['link'] not in $.get('seen')
            for text in [bs4(item['description']).get_text(' ', strip=True)]
            if any(term.lower() in f"{item['title']} {text}".lower() for term in $.get('terms'))
          }.values()

    # An item that the model fails on is not marked as seen, so the next run tries it again.
    - type: prompt
      name: judge-mention
      connector: {model: default}
      foreach: {value: "$['new']", limit: "$['limit']", concurrent: true}
      continue_on_error: true
      inputs:
        subject: "', '.join($['terms'])"
        title: $['item']['title']
        text: $['item']['text']
      outputs:
        judged: "{'link': $.(item)['link'], 'title': $.(item)['title'], **$}"

    - type: file
      name: record
      inputs:
        mentions: "[each for each in $['judged'] if each]"
      condition: $['mentions']
      config: {action: write, from: "$.get('mentions')", to: mentions.csv, mode: append}
      outputs:
        seen: ($.(seen) + [each['link'] for each in $.(mentions)])[-10000:]

    # Were a failed alert to fail the run, the next would record and pay for the same items again.
    - type: send
      name: alert
      inputs:
        to: $MENTIONS_WEBHOOK
        bad: "[each for each in $['mentions'] if each['tone'] == 'negative']"
      condition: $['to'] and $['bad']
      retry: {attempts: 3, delay: 10s}
      continue_on_error: true
      config:
        to: $MENTIONS_WEBHOOK
        subject: Negative coverage
        body: |
          '\n'.join(f"{each['title']}: {each['link']}" for each in $.get('bad'))
