"""A run's steps, or a step's items, on an axis of time."""

import time
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from nicegui import ui

from flowmill.app.operations.steps import ItemView, StepView
from flowmill.app.wording import counted

REPEATS = {"[*]": "items", "{*}": "rounds", "@*": "later visits"}
TOLD = ("failed", "warning", "retrying", "paused")
UNDER_WAY = ("running", "retrying", "paused")


class Gantt(ui.element, component="gantt.js"):
    def __init__(self, title: str, pick: Callable[[str], Any]) -> None:
        super().__init__()
        self.props.update(title=title, rows=[], selected="", now=0)
        self.on("pick", lambda event: pick(str(event.args)))

    def show_steps(self, steps: Sequence[StepView]) -> None:
        self._show([_row(step, _name(step), len(step["within"]), _note(step, steps)) for step in steps])

    def show_items(self, items: Sequence[ItemView]) -> None:
        self._show([_row(item, item["path"], 0, _tries(item)) for item in items])

    def select(self, path: str) -> None:
        if self.props["selected"] != path:
            self.props["selected"] = path

    def _show(self, rows: list[dict[str, Any]]) -> None:
        if rows != self.props["rows"]:
            self.props.update(rows=rows, now=time.time())


def is_repeated(step: StepView) -> bool:
    return any(mark in step["path"] for mark in REPEATS)


def progress(step: StepView, steps: Sequence[StepView]) -> str:
    """Of a repeated step: how many have ended, and of how many if more are to come."""
    ended = sum(count for state, count in step["states"].items() if state not in UNDER_WAY)
    loop = step["within"][-1] if step["within"] and step["path"].endswith("[*]") else None
    wanted = next((each["items"] for each in steps if each["path"] == loop), None) if loop else None
    return f"{ended:,} of {wanted:,}" if wanted and wanted > ended else f"\N{MULTIPLICATION SIGN}{ended:,}"


def _name(step: StepView) -> str:
    rest = step["path"].removeprefix(step["within"][-1] if step["within"] else "")
    return REPEATS.get(rest) or rest.removeprefix("[*]").removeprefix("{*}").lstrip("/")


def _note(step: StepView, steps: Sequence[StepView]) -> str:
    if not is_repeated(step):
        return _tries(step)
    troubles = [f"{step['states'][state]:,} {state}" for state in TOLD if state in step["states"]]
    return ", ".join([progress(step, steps), *troubles])


def _tries(item: ItemView) -> str:
    return counted(item["attempts"], "attempt") if item["attempts"] > 1 else ""


def _row(item: ItemView, name: str, depth: int, note: str) -> dict[str, Any]:
    start, end = (iso and datetime.fromisoformat(iso).timestamp() for iso in (item["started"], item["finished"]))
    told = {"path": item["path"], "state": item["state"], "cause": item["cause"]}
    return told | {"name": name, "depth": depth, "note": note, "start": start, "end": end}
