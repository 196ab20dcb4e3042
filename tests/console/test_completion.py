"""What the editor offers at the cursor, which is `^` here."""

import pytest

from flowmill.app.completion import complete

NAMES = {"workflow": ["report"], "prompt": ["summary"], "connector": ["crm"], "secret": ["KEY"], "flow": ["a/x", "b/y"]}
TASKS = "workflow:\n  name: w\n  tasks:\n"
FLOW = "id: f\ntasks:\n  - id: first\n"


def offered(text):
    return {each["label"] for each in complete(*text.split("^"), NAMES, is_flow=text.startswith("id:"))["options"]}


@pytest.mark.parametrize(
    ("text", "wanted", "unwanted"),
    [
        ("^", "workflow", "tasks"),
        ("workflow:\n  ti^\n  name: w", "title", "name"),
        (TASKS + "    - type: ^", "http", "title"),
        (TASKS + "  - ^\n    type: group", "tasks", "jobs"),
        (TASKS + "  - type: group\n    tasks:\n    - type: log\n  - type: log\n    ^", "retry", "tasks"),
        (TASKS + "    - type: group\n      config:\n        ^", "concurrency", "wait"),
        (TASKS + "    - type: log\n      errors:\n        - type: ^", "fail", "name"),
        (TASKS + "    - type: prompt\n      name: s^", "summary", "report"),
        (TASKS + "    - type: workflow\n      workflow:\n        name: ^", "report", "summary"),
        (TASKS + "    - type: connector\n      connector:\n        name: ^", "crm", "report"),
        (TASKS + "    - name: one\n    - name: two\n      needs: [^", "one", "w"),
        ("workflow:\n  concurrency:\n    excess: ^", "queue", "true"),
        ("workflow:\n  context-variables:\n    crm:\n      key: $K^", "KEY", "crm"),
        (FLOW + "    type: io.kestra.plugin.core.l^", "core.log.Log", "core.trigger.Schedule"),
        (FLOW + "    type: io.kestra.plugin.core.log.Log\n    ^", "message", "id"),
        (FLOW + "    type: io.kestra.plugin.core.log.Log\n    level: ^", "WARN", "true"),
        (FLOW + "    type: io.kestra.plugin.core.flow.Switch\n    cases:\n      a:\n        - ^", "runIf", "cases"),
        (FLOW + "    type: io.kestra.plugin.core.flow.Subflow\n    namespace: a\n    flowId: ^", "x", "y"),
        (FLOW + "triggers:\n  - type: ^", "core.trigger.Schedule", "core.log.Log"),
        (FLOW + "    message: \"{{ secret('^", "KEY", "id"),
    ],
)
def test_it_offers_what_fits_the_place(text, wanted, unwanted):
    assert offered(text) & {wanted, unwanted} == {wanted}


@pytest.mark.parametrize(
    "text", ["workflow:\n  description: |\n    ti^", "workflow:\n  # ti^", "workflow:\n  x:\n    ^"]
)
def test_it_offers_nothing_in_text_or_under_an_unknown_key(text):
    assert offered(text) == set()
