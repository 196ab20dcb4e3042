"""Definitions whose runs have a little of everything, with markup wherever there is text."""

from tests.support.definitions import agent, ask, compute, task, workflow

MARKUP = "<img src=x onerror=\"document.title='broken'\"><b>bold</b>"
KEY = "sk-very-secret-value"

TRIAGE = workflow(
    "triage",
    compute("load", {"reviews": "$.get('reviews')", "key": "$API_KEY"}),
    ask(
        "label",
        {"review": "$.get('review')"},
        {"labels": "$.get('result')"},
        foreach={"name": "review", "value": "$.get('reviews')", "expr": "$", "concurrent": 2},
    ),
    compute("share", {"share": "1 / $.get('divisor')"}),
    outputs=["labels", "share"],
    labels={"team": MARKUP},
)
MANY = workflow(
    "many",
    compute(
        "invert",
        {"inverses": "1 / $.get('n')"},
        foreach={"name": "n", "value": "list(range($.get('from'), $.get('to')))", "expr": "$"},
        continue_on_error=True,
    ),
    compute("count", {"count": "len($.get('inverses'))"}),
    outputs=["count"],
)
APPROVAL = workflow(
    "approval",
    task("wait", "approve", config={"resume": {"required": ["ok"], "properties": {"ok": {"type": "boolean"}}}}),
    compute("publish", {"done": "True"}),
)
OUTER = agent("outer", {"name": "triage"})
FLOW = """
id: greet
namespace: demo
inputs: [{id: who, type: STRING, defaults: Ada}]
tasks:
  - {id: first, type: io.kestra.plugin.core.debug.Return, format: "Hello {{ inputs.who }}"}
  - id: each
    type: io.kestra.plugin.core.flow.ForEach
    values: [a, b]
    tasks:
      - {id: say, type: io.kestra.plugin.core.log.Log, message: "{{ taskrun.value }} for {{ inputs.who }}"}
  - {id: warn, type: io.kestra.plugin.core.log.Log, level: WARN, message: running low}
"""
