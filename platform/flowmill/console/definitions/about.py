"""What a definition is for, and what it has been doing."""

from functools import partial
from typing import Any

from nicegui import ui

from flowmill.app.operations.schedules import ScheduleView
from flowmill.app.views import RunView
from flowmill.console import kit
from flowmill.console.definitions.shown import Shown
from flowmill.console.runs.table import runs_table
from flowmill.console.visit import Visit

RECENT = 8


async def about(visit: Visit, shown: Shown) -> None:
    detail, ops = shown.detail, await visit.ops()
    with kit.card():
        if description := detail["body"].get("description"):
            kit.markdown(str(description))
        else:
            ui.label("It has no description. Write one under description:, in Markdown.").classes("muted")
        kit.facts(
            [
                ("Namespace", detail["namespace"]),
                ("Labels", partial(labels, detail["labels"]) if detail["labels"] else None),
                ("Saved", partial(kit.when, detail["saved"]) if detail["revision"] else None),
                ("Author", detail["author"]),
                ("Template", detail["template"]),
                ("File", detail["file"] if detail["in_project"] else None),
            ]
        )
    if not shown.is_runnable:
        return
    with ui.element().classes("columns"):
        _runs(shown, (await ops.runs.list(name=shown.name, kind=shown.kind, children=True, limit=RECENT))["runs"])
        with kit.stack():
            schedules = (await ops.schedules.list())["schedules"]
            _triggers(shown, [each for each in schedules if _concerns(each, shown)])
            if shown.kind == "workflow" and detail["body"].get("keep"):
                await _kept(visit, shown)


def labels(given: dict[str, str]) -> None:
    with kit.line().classes("labels"):
        for key, value in given.items():
            with ui.link(target=kit.url("definitions", label=f"{key}={value}")):
                kit.tag(f"{key}={value}")


def _concerns(schedule: ScheduleView, shown: Shown) -> bool:
    is_own = schedule["kind"] == shown.kind and f"{schedule['name']}/".startswith(f"{shown.name}/")
    return is_own or schedule["target"] == shown.name


def _runs(shown: Shown, runs: list[RunView]) -> None:
    with kit.card("Latest runs", flush=True) as beside:
        if not runs:
            kit.empty("No runs yet", "Start one with **Run**, or give it a trigger.", "play_circle")
            return
        with beside:
            ui.link("All its runs", kit.url("runs", name=shown.name, kind=shown.kind))
        runs_table(runs, brief=True)


def _triggers(shown: Shown, schedules: list[ScheduleView]) -> None:
    with kit.card("Triggers", flush=True):
        if not schedules:
            key = "triggers" if shown.kind == "flow" else "jobs"
            kit.empty("Nothing starts it by itself", f"Add a schedule or an event under `{key}:`.", "schedule")
            return
        rows = [
            (
                partial(ui.link, each["name"], kit.url("schedules", name=each["name"])),
                each["when"],
                partial(kit.state, each["state"]),
                partial(kit.when, each["next"]),
            )
            for each in schedules
        ]
        kit.table(("Name", "When", "State", "Next"), rows)


async def _kept(visit: Visit, shown: Shown) -> None:
    async def reset(key: str) -> None:
        if await kit.confirm(f"Reset {key}?", "The next run finds its first value. The present one is lost.", "Reset"):
            show(await (await visit.ops()).runs.reset_kept(shown.name, keys=[key]))

    def action(key: str) -> None:
        if shown.is_mine and visit.actor.has("editor"):
            kit.icon_button("restart_alt", f"Reset {key}", partial(reset, key))

    def show(values: dict[str, Any]) -> None:
        with place.clear():
            rows = [(key, partial(kit.value, value), partial(action, key)) for key, value in values.items()]
            kit.table(("Key", "Value for the next run", ">"), rows)

    with kit.card("Kept values", flush=True):
        place = ui.element()
    show(await (await visit.ops()).runs.kept(shown.name))
