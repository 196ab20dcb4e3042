"""What stands beside the chart and the graph: the task that is picked, or the items of a step."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

import orjson
from nicegui import ui

from flowmill.app.ledger import step_of
from flowmill.app.operations.steps import AttemptView, StepView
from flowmill.console import kit
from flowmill.console.controls import choice
from flowmill.console.live import Part, in_turn
from flowmill.console.runs.actions import replay
from flowmill.console.runs.attempt import attempt_view
from flowmill.console.runs.gantt import Gantt, is_repeated
from flowmill.console.runs.log import Lines
from flowmill.console.runs.table import cost_of
from flowmill.core.problem import NotFound
from flowmill.core.run import State

if TYPE_CHECKING:
    from flowmill.console.runs.run import RunScreen

PAGE = 25
LOG_LINES = 50
SIZE_NOTE = re.compile(r'"<[\d,]+ bytes>"')


class Panel:
    def __init__(self, screen: "RunScreen") -> None:
        self._screen = screen
        self._shown: tuple[str, bool] | None = None
        self._refresh: Callable[[], Awaitable[None]] | None = None
        self._box = ui.element("section").props("aria-label=Task").classes("card panel")

    async def refresh(self) -> None:
        if (screen := self._screen).is_partial:
            return
        path, step = screen.task, screen.step(step_of(screen.task))
        if self._shown != (path, step is None):
            self._shown, self._refresh = (path, step is None), None
            with self._box.clear():
                if path and step is None:
                    kit.empty(f"{path[:200]} has not run", "Pick a task that the run has reached.", "hourglass_empty")
                elif step is None:
                    kit.empty("Pick a task", "Its inputs, outputs, prompt and log appear here.", "ads_click")
                elif is_repeated(step) and path == step["path"]:
                    self._refresh = Items(screen, path).refresh
                else:
                    self._refresh = Task(screen, step, path).refresh
        if self._refresh:
            await self._refresh()


class Items:
    def __init__(self, screen: "RunScreen", path: str) -> None:
        self._screen, self._path, self._start = screen, path, 0
        with ui.element("header"):
            kit.text("h2", path).classes("grow")
            self._state = choice("Items' state", {"": "Any state"}, "", partial(self._turn, None))
        self._sums = Part()
        self._chart = Gantt("Item", screen.pick).classes("inset")
        with kit.line():
            self._range = ui.label().classes("muted small grow")
            self._back = kit.icon_button("chevron_left", "Previous items", partial(self._turn, -PAGE))
            self._on = kit.icon_button("chevron_right", "Next items", partial(self._turn, PAGE))

    @in_turn
    async def refresh(self) -> None:
        screen, chosen = self._screen, self._state.value
        step = screen.step(self._path)
        assert step
        found = await (await screen.visit.ops()).steps.items(
            screen.run["id"], self._path, state=State(chosen) if chosen else None, start=self._start, limit=PAGE
        )
        options = {"": "Any state"} | {state: state.title() for state in sorted({*step["states"], chosen} - {""})}
        if options != self._state.options:
            self._state.set_options(options)
        sums = [(state.title(), count) for state, count in sorted(step["states"].items())]
        self._sums.show(kit.facts, [*sums, ("Tokens", step["tokens"] or None), ("Cost", cost_of(step["cost"]))])
        self._chart.show_items(found["items"])
        end = self._start + len(found["items"])
        self._range.text = f"{min(self._start + 1, end):,} to {end:,} of {found['total']:,}, troubles first"
        self._back.set_enabled(self._start > 0)
        self._on.set_enabled(end < found["total"])

    async def _turn(self, by: int | None) -> None:
        self._start = 0 if by is None else max(self._start + by, 0)
        await self.refresh()


class Task:
    def __init__(self, screen: "RunScreen", step: StepView, path: str) -> None:
        self._screen, self._step, self._path = screen, step["path"], path
        self._whole = False
        self._number: int | None = None
        """Of the attempt that was picked. Otherwise the last is shown."""
        with ui.element("header"):
            if is_repeated(step):
                kit.icon_button("arrow_back", "All items", partial(screen.pick, step["path"]))
            kit.text("h2", path).classes("grow")
            if screen.visit.actor.has("runner"):
                kit.icon_button("data_object", "Try an expression here", partial(screen.go_to, "expressions"))
                kit.button("Replay from here", lambda: replay(screen.visit, screen.run, path), icon="redo")
        self._parts, self._body = Part(), Part()
        with ui.element("section").props("aria-label=Log").classes("section") as self._log:
            kit.text("h3", "Log")
            self._lines = Lines().classes("inset")

    @in_turn
    async def refresh(self) -> None:
        ops, run_id = await self._screen.visit.ops(), self._screen.run["id"]
        try:
            attempts = await ops.steps.attempts(run_id, self._path, whole=self._whole)
        except NotFound:
            attempts = []
        log = await ops.runs.search_logs(run=run_id, task=self._path, limit=LOG_LINES)
        inner = [step["path"] for step in self._screen.steps if step["within"][-1:] == [self._step]]
        self._parts.show(self._links, [self._path + each.removeprefix(self._step) for each in inner])
        self._body.show(self._attempts, attempts, self._number)
        self._lines.show(reversed(log["lines"]), run_id)
        self._log.set_visibility(bool(log["lines"]))

    def _links(self, paths: list[str]) -> None:
        # The items of a loop within a loop are listed together, whichever outer item they belong to.
        for_all = [step_of(path) if path.endswith(("[*]", "{*}", "@*")) else path for path in paths]
        if for_all:
            with kit.line():
                for path in for_all:
                    kit.button(path, partial(self._screen.pick, path), icon="subdirectory_arrow_right")

    def _attempts(self, attempts: list[AttemptView], number: int | None) -> None:
        if not attempts:
            ui.label("It has not run.").classes("muted")
            return
        shown = next((each for each in attempts if each["attempt"] == number), attempts[-1])
        if len(attempts) > 1:
            options = {str(each["attempt"]): f"Attempt {each['attempt']}: {each['state']}" for each in attempts}
            picked = choice("Attempt", options, str(shown["attempt"]), lambda: self._turn(int(picked.value)))
        attempt_view(shown)
        if not self._whole and has_size_note(shown):
            with kit.line():
                kit.button("Load large values", self._load, icon="unfold_more")

    async def _turn(self, number: int) -> None:
        self._number = number
        await self.refresh()

    async def _load(self) -> None:
        self._whole = True
        await self.refresh()


def has_size_note(view: object) -> bool:
    return bool(SIZE_NOTE.search(orjson.dumps(view, default=str).decode()))
