"""A project with something for each form and list of the console. Every text in it holds markup."""

from tests.support.definitions import ask, compute, task, workflow, write

MARKUP = "<img src=x onerror=alert(1)>"
ORDER = {
    "required": ["customer"],
    "properties": {
        "customer": {"type": "string", "description": f"Who **pays**. {MARKUP}"},
        "count": {"type": "integer", "minimum": 1, "default": 3},
        "size": {"enum": ["small", MARKUP]},
        "gift": {"type": "boolean", "default": False},
        "day": {"type": "string", "format": "date"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "address": {"type": "object"},
        "pin": {"type": "string", "format": "secret"},
    },
}
SIGN_OFF = """
id: sign-off
namespace: shop
description: Counts a delivery, then waits for a name.
inputs:
  - {id: rows, type: FILE}
  - {id: code, type: STRING, validator: "[A-Z]+"}
  - {id: limits.most, type: INT, defaults: 5}
  - {id: at, type: DATETIME, defaults: "2030-01-01T09:00:00+02:00"}
  - {id: shops, type: MULTISELECT, values: [north, south], defaults: [north]}
tasks:
  - id: check
    type: io.kestra.plugin.core.flow.Pause
    description: Who checked it?
    onResume: [{id: email, type: EMAIL}]
outputs:
  - {id: said, type: STRING, value: "{{ read(inputs.rows) }} {{ outputs.check.onResume.email }}"}
"""


def asking(name, **config):
    resume = {"required": ["ok"], "properties": {"ok": {"type": "boolean"}}}
    wait = task("wait", "approve", config={"message": f"Refund? {MARKUP}", "resume": resume, **config})
    return workflow(name, wait | {"outputs": {"ok": "$['ok']"}}, outputs=["ok"])


def write_project(folder):
    done = compute("done", {"done": "True"})
    rows = task(
        "batch",
        "rows",
        connector={"name": "openai", "model": "gpt-4o-mini"},
        config={"from": "rows.csv", "prompt": {"instruction": "Label it."}, "only-new": True},
    )
    for definition in (
        workflow("order", done, schema={"inputs": ORDER}, context_variables={"shop": {"key": "$SHOP_KEY"}}),
        workflow("summary", ask("say", {"text": "$.get('topic')"}), inputs={"topic": "$.get('topic', 'tea')"}),
        workflow("broken", task("fail", "stop", config={"message": f"Out of stock {MARKUP}"})),
        asking("refund"),
        asking("payout", approvers=["finance"]),
        workflow("returns", task("workflow", "refund", outputs={"ok": "$.get('ok')"}), outputs=["ok"]),
        workflow("nightly", done, jobs=[{"name": "at-six", "cron": "0 6 * * *"}]),
        workflow("labels", rows),
        SIGN_OFF,
    ):
        write(folder / "workflows", definition)
    (folder / "rows.csv").write_text("text\ngood one\ngood two\n")
