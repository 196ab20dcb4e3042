tests:
  - name: the first question loads the samples, and is answered from the best passage
    workflow: ask
    embeddings: words
    inputs: {question: "How much does a guided tour cost?", limit: 1}
    mocks:
      answer-question: 12 euros.
    expect:
      - {task: answer-question, with: costs 12 euros}
      - "[passage['source'] for passage in $['passages']] == ['visiting']"
      - {outputs: {answer: 12 euros.}}

  - name: a file in the folder can be asked about
    workflow: ask
    embeddings: words
    files:
      handbook/parking.html: {text: <h1>Parking</h1><p>Coaches park behind the granary.</p>}
    before: [{workflow: load-folder}]
    inputs: {question: "Where do coaches park?"}
    mocks:
      answer-question: Behind the granary.
    expect:
      - $['passages'][0]['source'] == 'parking.html'

  - name: loading a source again replaces its passages
    workflow: load-text
    embeddings: words
    before: [{inputs: {source: notes, text: "One.\n\nTwo."}}]
    inputs: {source: notes, text: Three.}
    expect:
      - "[each['value']['text'] for each in $.run['documents'] if each['name'] == 'knowledge-passage'] == ['Three.']"
