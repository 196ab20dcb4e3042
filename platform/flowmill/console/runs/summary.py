"""The top of a run's page: its facts, its error, and what it waits for."""

from collections.abc import Callable
from functools import partial

from nicegui import ui

from flowmill.app.views import RunDetail
from flowmill.app.waits import WaitView
from flowmill.app.wording import duration, state_of
from flowmill.console import kit
from flowmill.console.forms import answer_form
from flowmill.console.live import Redraw
from flowmill.console.runs.actions import go_to_line
from flowmill.console.runs.table import SHORT_ID, own_labels, spent
from flowmill.console.visit import Visit

MOST_WAITS = 5
REASONS = {"time": "sleeps", "retry": "will be tried again", "runs": "waits for", "answer": "waits for an answer"}


def facts(run: RunDetail) -> None:
    tokens, cost = spent(run["usage"])
    definition = f"{run['kind']}, revision {run['revision']}" if run["revision"] else f"built-in {run['kind']}"
    labels = own_labels(run)
    kit.facts(
        [
            ("State", partial(kit.state, state_of(run))),
            ("Definition", partial(ui.link, definition, kit.definition_url(run["kind"], run["name"]))),
            ("Started" if run["started"] else "Created", partial(kit.when, run["started"] or run["created"])),
            ("Took", duration(run["seconds"])),
            ("By", run["user"]),
            ("Project", run["project"]),
            ("Tokens", tokens),
            ("Cost", cost),
            ("Part of", _run_link(run["parent"])),
            ("Replay of", _run_link(run["labels"].get("system.replayOf"))),
            ("Retry of", _run_link(run["labels"].get("system.retryOf"))),
            ("Labels", partial(_labels, labels) if labels else None),
        ]
    )


def trouble(visit: Visit, run: RunDetail) -> None:
    if run["interrupted"]:
        ui.label("The process that had this run has stopped. Resume it: nothing that finished is lost.")
    if error := run["error"]:
        with ui.element().classes("trouble"):
            kit.problem({**error, "severity": "warning" if run["state"] == "warning" else error["severity"]})
            if error["line"]:
                kit.button(f"Go to line {error['line']}", partial(go_to_line, visit, run), icon="code")


def waiting(visit: Visit, run_id: str, waits: list[WaitView], answered: Redraw) -> dict[str, Callable[[], object]]:
    """For `Parts`, so that an answer which is being typed outlasts a change in the other waits."""
    shown = sorted(waits, key=lambda wait: wait["reason"] != "answer")[:MOST_WAITS]
    parts: dict[str, Callable[[], object]] = {
        repr(each): partial(_wait, visit, run_id, each, answered) for each in shown
    }
    if len(waits) > MOST_WAITS:
        more = f"And {len(waits) - MOST_WAITS:,} more."
        parts[more] = lambda: ui.label(more).classes("muted")
    return parts


def _wait(visit: Visit, run_id: str, wait: WaitView, answered: Redraw) -> None:
    with kit.card():
        with kit.line():
            kit.text("h2", f"{wait['task'] or 'The run'} {REASONS[wait['reason']]}")
            for awaited in wait["runs"][:MOST_WAITS]:
                ui.link(awaited[:SHORT_ID], kit.run_url(awaited)).classes("mono")
            if wait["until"]:
                ui.label("· goes on").classes("muted")
                kit.when(wait["until"]).classes("muted")
        if wait["reason"] == "answer":
            answer_form(visit, run_id, wait, answered)


def _run_link(run_id: str | None) -> kit.Cell:
    return run_id and (lambda: ui.link(run_id[:SHORT_ID], kit.run_url(run_id)).classes("mono"))


def _labels(labels: list[str]) -> None:
    with kit.line():
        for label in labels:
            ui.link(label, kit.url("runs", label=label)).classes("tag")
