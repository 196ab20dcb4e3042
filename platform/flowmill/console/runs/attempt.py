"""One attempt at a task: what went in, what was said, what came out, and what it took."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nicegui import ui

from flowmill.app.operations.steps import AttemptView
from flowmill.app.views import Json, UsageView
from flowmill.app.wording import duration
from flowmill.console import kit
from flowmill.console.runs.table import SHORT_ID, cost_of

SHOWN_APART = ("messages", "reply", "model", "run", "metrics", "items")
MOST_KEYS = 100


def attempt_view(attempt: AttemptView) -> None:
    details = attempt["details"]
    child = details.get("run")
    kit.facts(
        [
            ("State", partial(kit.state, attempt["state"])),
            ("Started", partial(kit.when, attempt["started"])),
            ("Took", duration(attempt["seconds"])),
            ("Child run", child and partial(ui.link, str(child)[:SHORT_ID], kit.run_url(str(child)))),
        ]
    )
    if attempt["error"]:
        kit.problem(attempt["error"])
    _section("Conversation", "messages" in details, lambda: _conversation(details["messages"], attempt["reply"]))
    _section("Inputs", attempt["inputs"], lambda: values(attempt["inputs"]))
    _section("Outputs", attempt["outputs"], lambda: values(attempt["outputs"]))
    _section("Model calls", attempt["usage"], lambda: usage_table(attempt["usage"]))
    _section("Metrics", details.get("metrics"), lambda: _metrics(details["metrics"]))
    rest = {key: value for key, value in details.items() if key not in SHOWN_APART and value is not None}
    _section("Details", rest, lambda: values(rest))


def values(named: Json) -> None:
    """Text is shown as it is, and anything else as JSON."""
    if len(named) > MOST_KEYS:
        kit.value(named)
        return
    with ui.element("dl").classes("values"):
        for key, value in named.items():
            kit.text("dt", key).classes("mono")
            with ui.element("dd"):
                kit.value(value if value != "" else '""')


def usage_table(usage: list[UsageView]) -> None:
    rows = [(u["model"], u["calls"], u["input_tokens"], u["output_tokens"], cost_of(u["cost"])) for u in usage]
    kit.table(["Model", ">Calls", ">Tokens in", ">Tokens out", ">Cost"], rows).classes("inset")


def _section(title: str, present: object, draw: Callable[[], object]) -> None:
    if present:
        with ui.element("section").classes("section") as section:
            section.props["aria-label"] = title
            kit.text("h3", title)
            draw()


def _conversation(messages: Any, reply: Any) -> None:
    if isinstance(messages, list):
        for message in messages:
            _message(str(message.get("role")), message.get("content"))
    else:
        _message("prompt", messages)  # the note of its size
    if reply is not None:
        _message("reply", reply)


def _message(role: str, content: Any) -> None:
    with ui.element().classes("turn") as turn:
        turn.props["data-role"] = role
        ui.label(role)
        kit.value(content)


def _metrics(metrics: Any) -> None:
    if isinstance(metrics, list):
        rows = [(str(each["name"]), str(each["type"]), str(each["value"])) for each in metrics[:MOST_KEYS]]
        kit.table(["Name", "Type", ">Value"], rows).classes("inset")
    else:
        kit.value(metrics)
