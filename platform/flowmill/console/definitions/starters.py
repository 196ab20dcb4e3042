"""What a new definition starts as."""

from flowmill.core.definition import Kind

STARTERS: dict[Kind, str] = {
    "workflow": """\
workflow:
  name: my-workflow
  title: Greet someone
  inputs:
    name: {type: string, default: world}
  outputs:
    greeting: $.get('greeting')
    workflow-status: "'executed'"
  tasks:
    - type: expression
      name: greet
      outputs:
        greeting: "'Hello, ' + $.get('name')"
""",
    "flow": """\
id: my-flow
namespace: company.team
description: Greet someone

inputs:
  - id: name
    type: STRING
    defaults: world

tasks:
  - id: greet
    type: io.kestra.plugin.core.log.Log
    message: Hello, {{ inputs.name }}
""",
    "agent": """\
agent:
  name: my-agent
  title: Run workflows in order
  workflows:
    - name: my-workflow  # one that is stored
      inputs:
        name: $.get('name', 'world')
      outputs:
        greeting: $.get('greeting')
""",
    "eval": """\
evals:
  - name: my-eval
    from:
      - {text: Works a treat., label: positive}
      - {text: It broke in a day., label: negative}
    columns: [text]
    variants:
      - prompt: sentiment
    score: $['output']['sentiment'] == $['input']['label']
""",
    "skill": """\
skill:
  name: my-skill
  title: Offer workflows as a skill
  description: Say here what it is for.
  workflows:
    - name: my-workflow  # one that is stored
""",
    "prompt": """\
prompt:
  name: my-prompt
  title: Summarise a text
  instruction: Summarise the text in one sentence.
  schema:
    type: object
    required: [summary]
    properties:
      summary: {type: string}
""",
    "mapping": """\
mapping:
  name: my-mapping
  title: Add up an order
  outputs:
    total: sum(line['price'] for line in $.get('lines', []))
""",
    "connector": """\
connector:
  name: my-connector
  title: Call a REST API
  filetype: restapi
  filename: openapi.yml  # its text is under Attachment
""",
}

CONNECTOR_ATTACHMENT = """\
openapi: 3.0.3
info: {title: My API, version: "1"}
servers:
  - url: https://api.example.com
paths:
  /items:
    get:
      responses:
        "200": {description: The items}
"""

PURPOSES: dict[Kind, str] = {
    "workflow": "Tasks that run over one state",
    "flow": "Tasks in Kestra's and MyMagic's format",
    "agent": "Workflows that run in order",
    "skill": "Workflows and agents as entry points",
    "prompt": "Instructions for a model",
    "mapping": "Expressions that reshape data",
    "connector": "A REST API or a Python script",
    "eval": "Prompts and models, compared on labelled rows",
}
