"""The first page."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from nicegui import ui

from flowmill.app.operations.schedules import ScheduleView
from flowmill.app.views import RunView
from flowmill.console import controls, kit
from flowmill.console.frame import Entry, page
from flowmill.console.live import watched
from flowmill.console.overview import sums
from flowmill.console.overview.figures import PERIODS, Figures, figures_of
from flowmill.console.overview.first_steps import first_steps
from flowmill.console.runs.table import runs_table
from flowmill.console.visit import Visit
from flowmill.core.run import State

LISTED = 5
QUESTIONS = 20
"""More are not counted."""


class Overview(NamedTuple):
    figures: Figures
    unfinished: dict[str, int]
    running: list[RunView]
    questions: str
    failed: list[RunView]
    firings: list[ScheduleView]


@page("/", "Overview", Entry(0, "space_dashboard"))
async def overview(visit: Visit, period: str = "24h") -> None:
    chosen = PERIODS.get(period, PERIODS["24h"])

    async def load() -> Overview:
        ops, since = await visit.ops(), datetime.fromtimestamp(chosen.starts()[0], UTC)
        asked = await ops.runs.questions(limit=QUESTIONS)
        due = [each for each in (await ops.schedules.list())["schedules"] if each["next"]]
        return Overview(
            figures=await figures_of(ops, chosen),
            unfinished=await ops.runs.unfinished(),
            running=(await ops.runs.list(state=State.RUNNING, limit=LISTED))["runs"],
            questions=f"{len(asked['questions'])}{'+' * asked['more']}",
            failed=(await ops.runs.list(state=State.FAILED, since=since, limit=LISTED))["runs"],
            firings=sorted(due, key=lambda each: each["next"] or "")[:LISTED],
        )

    def summing(title: str, draw: Callable[[Figures], None], *, flush: bool = False) -> None:
        with kit.card(title, flush=flush):
            live.part(lambda now: draw(now.figures), lambda now: now.figures)

    ops = await visit.ops()
    if not (await ops.runs.list(limit=1))["runs"] and not await ops.teams.totals():
        await first_steps(visit)
        return
    with kit.heading("Overview"):
        controls.switch("Period", {each.title: kit.url(period=key) for key, each in PERIODS.items()}, chosen.title)
        if visit.actor.has("runner"):
            kit.link_button("New run", kit.url("runs", "new"), icon="play_arrow", tone="primary")
    live = await watched(visit, load, 5)
    live.part(lambda now: sums.headlines(now.figures), lambda now: now.figures.by_name)
    with ui.element().classes("charts"):
        summing("Runs", sums.runs_chart)
        summing("Mean duration", sums.duration_chart)
        summing("Cost", sums.cost_chart)
    with ui.element().classes("halves"):
        with kit.card("Right now", flush=True) as header:
            live.part(lambda now: _runs(now.running, "Nothing is running."), lambda now: now.running)
            with header:
                live.part(_counts, lambda now: (now.unfinished, now.questions))
        with kit.card("Next firings", flush=True):
            live.part(lambda now: _firings(now.firings), lambda now: now.firings)
        with kit.card("Latest failures", flush=True) as header:
            live.part(lambda now: _runs(now.failed, "No run has failed in this period."), lambda now: now.failed)
            with header:
                ui.link("All failures", kit.url("runs", state="failed")).classes("small")
        summing("By workflow", sums.by_workflow, flush=True)
        summing("By model", sums.by_model, flush=True)
        summing("By project", sums.by_project, flush=True)


def _counts(now: Overview) -> None:
    for state, count in now.unfinished.items():
        if count:
            ui.link(f"{count:,} {state}", kit.url("runs", state=state)).classes("state").props["data-state"] = state
    if now.questions != "0":
        ui.link(f"{now.questions} to answer", kit.url("approvals")).props("data-state=warning").classes("state")


def _runs(runs: list[RunView], otherwise: str) -> None:
    if runs:
        runs_table(runs, brief=True)
    else:
        ui.label(otherwise).classes("muted aside")


def _firings(due: list[ScheduleView]) -> None:
    def row(each: ScheduleView) -> list[kit.Cell]:
        link = partial(ui.link, each["name"], kit.url("schedules", name=f"{each['kind']}:{each['name']}"))
        return [link, partial(kit.text, "code", each["when"]), partial(kit.when, each["next"])]

    if due:
        kit.table(["Schedule", "When", "Next"], map(row, due))
    else:
        ui.label("Nothing is scheduled. A workflow's jobs, or a flow's triggers, appear here.").classes("muted aside")
