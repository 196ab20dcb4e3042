"""The tabs of a run's page that show its tasks, its values and its children."""

from datetime import datetime
from typing import TYPE_CHECKING, cast

from nicegui import ui

from flowmill.app.ledger import step_of
from flowmill.app.operations.runs import RunPage
from flowmill.app.operations.steps import StepView
from flowmill.app.outline import node_path
from flowmill.app.views import RunDetail, problem_view
from flowmill.app.wording import duration
from flowmill.console import kit
from flowmill.console.graph import Graph
from flowmill.console.live import Part
from flowmill.console.runs.attempt import usage_table, values
from flowmill.console.runs.gantt import Gantt, is_repeated, progress
from flowmill.console.runs.panel import Panel, has_size_note
from flowmill.console.runs.table import runs_table
from flowmill.core.definition import Kind
from flowmill.core.problem import NotFound

if TYPE_CHECKING:
    from flowmill.console.runs.run import RunScreen

MOST_CHILDREN = 30


class Timeline:
    def __init__(self, screen: "RunScreen") -> None:
        self._screen = screen
        with ui.element().classes("beside"):
            with kit.card(flush=True):
                self._chart = Gantt("Task", screen.pick)
                with ui.element() as self._nothing:
                    kit.empty("No task has started", "Tasks appear here as they start.", "hourglass_empty")
            self._panel = Panel(screen)

    async def refresh(self) -> None:
        steps = self._screen.steps
        self._chart.show_steps(steps)
        self._chart.select(step_of(self._screen.task))
        self._chart.set_visibility(bool(steps))
        self._nothing.set_visibility(not steps)
        await self._panel.refresh()


class Picture:
    def __init__(self, screen: "RunScreen") -> None:
        self._screen = screen
        self._revision: int | None = None
        with ui.element().classes("beside"):
            with ui.element("section").classes("card flush drawn") as self._card:
                self._graph = Graph(on_click=self._pick)
            self._panel = Panel(screen)

    async def refresh(self) -> None:
        screen, run = self._screen, self._screen.run
        if self._revision != run["revision"]:
            self._revision, definitions = run["revision"], (await screen.visit.ops()).definitions
            try:
                outline = await definitions.outline(run["name"], kind=cast(Kind, run["kind"]), revision=run["revision"])
                self._graph.show(outline)
            except NotFound as error:
                self._graph.set_visibility(False)
                with self._card:
                    kit.problem(problem_view(error.problem))
        self._graph.colour(_marks(screen.steps))
        self._graph.select(_node_of(screen.task) or None)
        await self._panel.refresh()

    async def _pick(self, node: str) -> None:
        paths = [step["path"] for step in self._screen.steps if _node_of(step["path"]) == node]
        await self._screen.pick(paths[-1] if paths else node)


def _node_of(path: str) -> str:
    return node_path(path.replace("*", "0"))


def _marks(steps: list[StepView]) -> dict[str, tuple[str, str]]:
    """A loop and its items share a node, which has the loop's state and the items' count."""
    marks: dict[str, tuple[str, str]] = {}
    for step in steps:
        node = _node_of(step["path"])
        state = marks[node][0] if node in marks and step["path"].endswith(("[*]", "{*}")) else step["state"]
        marks[node] = state, progress(step, steps) if is_repeated(step) else _took(step) or state
    return marks


def _took(step: StepView) -> str:
    if step["state"] != "success" or not step["finished"]:
        return ""
    return duration(
        (datetime.fromisoformat(step["finished"]) - datetime.fromisoformat(step["started"])).total_seconds()
    )


class Data:
    def __init__(self, screen: "RunScreen") -> None:
        self._screen, self._whole = screen, False
        with ui.element().classes("columns"):
            self._inputs, self._outputs = Part(), Part()
        self._usage = Part()

    async def refresh(self) -> None:
        run: RunDetail = self._screen.run
        if self._whole:
            run = await (await self._screen.visit.ops()).runs.get(run["id"], whole=True)
        self._inputs.show(self._values, "Inputs", run["inputs"], "It was given none.")
        self._outputs.show(self._values, "Outputs", run["outputs"], "None." if run["finished"] else "None yet.")
        self._usage.show(usage_table if run["usage"] else list, run["usage"])

    def _values(self, title: str, named: dict[str, object], nothing: str) -> None:
        with kit.card(title) as header:
            if named:
                values(named)
            else:
                ui.label(nothing).classes("muted")
            if not self._whole and has_size_note(named):
                with header:
                    kit.button("Load large values", self._load, icon="unfold_more")

    async def _load(self) -> None:
        self._whole = True
        await self.refresh()


class Children:
    def __init__(self, screen: "RunScreen") -> None:
        self._screen, self._list = screen, Part()

    async def refresh(self) -> None:
        runs = (await self._screen.visit.ops()).runs
        self._list.show(self._listing, await runs.list(parent=self._screen.run["id"], limit=MOST_CHILDREN))

    def _listing(self, found: RunPage) -> None:
        with kit.card(flush=True):
            if found["runs"]:
                runs_table(found["runs"])
            else:
                kit.empty("No child runs", "A task that runs a workflow, an agent or a flow starts one.", "lan")
        if found["next"]:
            with kit.line().classes("end"):
                kit.link_button("All child runs", kit.url("runs", parent=self._screen.run["id"]))
