"""What can be done to a run."""

from functools import partial
from typing import Any, cast

from nicegui import ui

from flowmill.app.views import RunDetail
from flowmill.console import kit
from flowmill.console.live import Redraw
from flowmill.console.visit import Visit
from flowmill.core.definition import Kind
from flowmill.core.problem import NotFound
from flowmill.core.run import ROWS_FAILED, State


def buttons(visit: Visit, run: RunDetail, has_batch: bool, refresh: Redraw) -> None:
    if has_batch:
        kit.link_button("Batch", kit.url("batches", run["id"]), icon="table_rows")
    if not visit.actor.has("runner"):
        return
    if State(run["state"]).finished:
        kit.link_button("Run again", kit.launch_url(run["kind"], run["name"], like=run["id"]), icon="play_arrow")
    else:
        kit.button("Cancel", partial(_cancel, visit, run, refresh), icon="stop_circle", tone="danger")
    if can_go_on(run) and not run["parent"]:
        label = "Resume" if run["interrupted"] else "Restart"
        kit.button(label, partial(_restart, visit, run, label, refresh), icon="restart_alt", tone="primary")


def can_go_on(run: RunDetail) -> bool:
    code = run["error"] and run["error"]["code"]
    return run["interrupted"] or run["state"] in ("failed", "cancelled") or code == ROWS_FAILED


async def replay(visit: Visit, run: RunDetail, task: str) -> None:
    consequence = f"A new run takes over what came before {task}. That task and all after it run, and cost, again."
    if (options := await _ask("Replay", consequence, run, fresh=False)) is not None:
        new = await (await visit.ops()).runs.replay(run["id"], task=task, wait=False, **options)
        ui.navigate.to(kit.run_url(new["id"]))


async def go_to_line(visit: Visit, run: RunDetail) -> None:
    """The error's line may be in a child's definition, or in a prompt or a mapping that a task uses."""
    ops, error = await visit.ops(), run["error"]
    assert error
    place, source = (error["file"], error["line"]), cast(Any, run)
    while children := [
        child
        for child in (await ops.runs.list(parent=source["id"], state=State.FAILED))["runs"]
        if child["error"] and (child["error"]["file"], child["error"]["line"]) == place
    ]:
        source = children[0]
    holders = [d for d in await ops.definitions.list() if d["file"] == error["file"] and d["line"] <= (place[1] or 0)]
    if not holders:
        raise NotFound("unknown-definition", f"no definition that you can see comes from {error['file']} now")
    holder = max(holders, key=lambda d: (d["line"], (d["kind"], d["name"]) == (source["kind"], source["name"])))
    ui.navigate.to(kit.definition_url(cast(Kind, holder["kind"]), holder["name"], line=error["line"]))


async def _cancel(visit: Visit, run: RunDetail, refresh: Redraw) -> None:
    consequence = "Its tasks stop where they are. What has finished is kept, and a restart goes on from there."
    if await kit.confirm("Cancel this run?", consequence, "Cancel the run"):
        await (await visit.ops()).runs.cancel(run["id"])
        await refresh()


async def _restart(visit: Visit, run: RunDetail, action: str, refresh: Redraw) -> None:
    consequence = "It goes on from where it stopped. Tasks that finished are not run again."
    if (options := await _ask(action, consequence, run, fresh=run["state"] == "failed")) is not None:
        await (await visit.ops()).runs.resume(run["id"], wait=False, **options)
        await refresh()


async def _ask(action: str, consequence: str, run: RunDetail, *, fresh: bool) -> dict[str, bool] | None:
    with kit.dialog(f"{action} this run?") as asking:
        ui.label(consequence)
        boxes = {"latest": ui.checkbox("Use the definitions as they are now", value=bool(run["edited"]))}
        if run["edited"]:
            ui.label(f"Edited since it ran: {', '.join(run['edited'])}").classes("muted small")
        if fresh:
            boxes["fresh"] = ui.checkbox("Make the failed tasks' calls again, even where a result was kept")
        with kit.line().classes("end"):
            kit.button("Not now", asking.close)
            kit.button(action, lambda: asking.submit(True), tone="primary").props("autofocus")
    return {name: bool(box.value) for name, box in boxes.items()} if await asking else None
