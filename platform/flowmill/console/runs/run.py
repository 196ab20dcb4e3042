"""A run's page: it holds what is known of the run, and keeps the parts that are in view up to date."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol

from nicegui import ui

from flowmill.app.operations import Operations
from flowmill.app.operations.steps import StepView
from flowmill.app.views import RunDetail
from flowmill.console import kit
from flowmill.console.controls import on_step, remember
from flowmill.console.live import Part, Parts, in_turn
from flowmill.console.runs import actions, summary, tabs
from flowmill.console.runs.files import Files
from flowmill.console.runs.gantt import is_repeated
from flowmill.console.runs.log import RunLog
from flowmill.console.runs.tester import Tester
from flowmill.console.visit import Visit
from flowmill.core.run import State

TICK = 0.5
IDLE = 3.0
"""Seconds between looks at a run that has stopped, but may be restarted from elsewhere."""


class Tab(Protocol):
    async def refresh(self) -> None: ...


TABS: dict[str, tuple[str, Callable[["RunScreen"], Tab]]] = {
    "tasks": ("Tasks", tabs.Timeline),
    "graph": ("Graph", tabs.Picture),
    "data": ("Inputs and outputs", tabs.Data),
    "log": ("Log", lambda screen: RunLog(screen.visit, screen.run["id"])),
    "files": ("Files", lambda screen: Files(screen.visit, screen.run["id"])),
    "children": ("Child runs", tabs.Children),
    "expressions": ("Expressions", Tester),
}


class RunScreen:
    visit: Visit
    run: RunDetail

    def __init__(self, visit: Visit, run: RunDetail, tab: str, task: str) -> None:
        self.visit, self.run, self.task = visit, run, task
        self.steps: list[StepView] = []
        self.is_partial = True
        """A large run opens without its items, and without whatever takes reading them."""
        self._last_look = 0.0
        self._drawing = asyncio.Lock()
        ui.page_title(f"{run['name']} · Flowmill")
        with kit.heading(run["name"], run["id"], above=("Runs", kit.url("runs"))):
            self._buttons = Part()
        with kit.card():
            self._facts, self._trouble = Part(), Part()
        self._waits = Parts()
        self._names = [name for name in TABS if name != "expressions" or visit.actor.has("runner")]
        self._in_address = self._known(tab)
        with ui.tabs(value=self._in_address, on_change=self._turn) as self._tabs:  # type: ignore[arg-type]
            for name in self._names:
                ui.tab(name, TABS[name][0])
        self._body = kit.stack()
        self._tab: Tab | None = None
        on_step(self._step_to)

    async def open(self) -> None:
        await self._show(await self.visit.ops(), quick=True)
        self.visit.every(TICK, self._tick)

    def step(self, path: str) -> StepView | None:
        return next((step for step in self.steps if step["path"] == path), None)

    async def pick(self, path: str) -> None:
        self.task = path
        self._remember()
        await self._draw_tab()

    def go_to(self, tab: str) -> None:
        self._tabs.value = tab

    @in_turn
    async def refresh(self) -> None:
        ops, before = await self.visit.ops(), self.run
        self.run = await ops.runs.get(before["id"])
        if self.run != before or self.is_partial or not State(self.run["state"]).finished:
            await self._show(ops)

    async def _tick(self) -> None:
        has_ended = State(self.run["state"]).finished and not self.is_partial
        if time.monotonic() >= self._last_look + IDLE * has_ended:
            await self.refresh()
            self._last_look = time.monotonic()

    async def _show(self, ops: Operations, *, quick: bool = False) -> None:
        run = self.run
        found = await ops.steps.list(run["id"], quick=quick)
        self.steps, self.is_partial = found["steps"], found["partial"]
        if not self.task and not self.is_partial:
            telling = await self._most_telling(ops)
            self.task = self.task or telling  # one may have been picked meanwhile
        self._facts.show(summary.facts, run)
        # What changes while it runs is left out, so that these are not redrawn under the pointer.
        steady: RunDetail = {**run, "usage": []}
        self._buttons.show(actions.buttons, self.visit, steady, found["has_batch"], self.refresh)
        self._trouble.show(summary.trouble, self.visit, steady)
        if not self.is_partial:
            await self._show_waits(ops)
        await self._draw_tab()

    async def _most_telling(self, ops: Operations) -> str:
        """The first innermost task that failed or, once the run has ended, its last."""
        failed = [step for step in self.steps if step["state"] == "failed"]
        if not self.steps or not (failed or self.run["finished"]):
            return ""
        step = next((s for s in failed if not any(s["path"] in other["within"] for other in failed)), self.steps[-1])
        if failed and is_repeated(step):
            return (await ops.steps.items(self.run["id"], step["path"], limit=1))["items"][0]["path"]
        return step["path"]

    async def _show_waits(self, ops: Operations) -> None:
        # A child's question leaves no trace in this run's own journal.
        may_wait = self.run["state"] in ("paused", "queued") or any(
            step["states"].keys() & {"paused", "retrying"} or (step["child"] and not step["finished"])
            for step in self.steps
        )
        waits = await ops.runs.waits(self.run["id"]) if may_wait else []
        self._waits.show(summary.waiting(self.visit, self.run["id"], waits, self.refresh))

    def _known(self, tab: str) -> str:
        return tab if tab in self._names else self._names[0]

    async def _step_to(self, address: dict[str, str]) -> None:
        self.task, self._in_address = address.get("task", self.task), self._known(address.get("tab", ""))
        if self._tabs.value == self._in_address:
            await self._draw_tab()
        self.go_to(self._in_address)

    async def _turn(self) -> None:
        self._remember()
        async with self._drawing:
            self._tab = None
        await self._draw_tab()

    async def _draw_tab(self) -> None:
        async with self._drawing:
            if self._tab is None:
                with self._body.clear():
                    self._tab = TABS.get(str(self._tabs.value), TABS["tasks"])[1](self)
            await self._tab.refresh()

    def _remember(self) -> None:
        tab = self._known(str(self._tabs.value))
        address = kit.run_url(self.run["id"], tab=tab != "tasks" and tab, task=self.task)
        remember(address, as_step=tab != self._in_address)
        self._in_address = tab
