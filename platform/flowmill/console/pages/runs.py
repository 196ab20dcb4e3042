"""The list of runs, a run's own page, and its files."""

from datetime import UTC, datetime, timedelta
from typing import Any

from nicegui import app, ui
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response

from flowmill.app.catalog import RUNNABLE
from flowmill.app.operations.runs import RunPage
from flowmill.app.previews import IMAGES
from flowmill.console import kit
from flowmill.console.controls import choice, remember, text_filter
from flowmill.console.frame import Entry, page
from flowmill.console.listing import pager
from flowmill.console.live import Part
from flowmill.console.runs.run import RunScreen
from flowmill.console.runs.table import runs_table
from flowmill.console.visit import Visit, operations_for
from flowmill.core.problem import FlowmillError
from flowmill.core.run import State

STATES = {"": "Any state"} | {s.value: s.value.title() for s in State if s not in (State.SKIPPED, State.RETRYING)}
KINDS = {"": "Any kind"} | {kind: kind.title() for kind in RUNNABLE}
HOURS = {"1h": 1, "24h": 24, "7d": 7 * 24, "30d": 30 * 24}
TIMES = {"": "Any time", "1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days"}
PAGE = 30
# A run's file may hold anything. As an attachment it still shows in an `img`, where no script runs.
INERT = {"Content-Security-Policy": "sandbox; default-src 'none'", "Cache-Control": "private, no-cache"}


@page("/runs", "Runs", Entry(101, "play_circle"))
async def runs(
    visit: Visit,
    name: str = "",
    state: str = "",
    kind: str = "",
    user: str = "",
    label: str = "",
    since: str = "",
    parent: str = "",
    children: bool = False,
    before: str = "",
) -> None:
    def given() -> dict[str, Any]:
        return {key: field.value for key, field in fields.items()} | {"parent": parent}

    async def refresh() -> None:
        asked = given()
        found = await (await visit.ops()).runs.list(**_wanted(asked), before=before or None, limit=PAGE)
        if asked == given():
            listing.show(_listing, found, asked, before)

    async def changed() -> None:
        nonlocal before
        before = ""
        remember(kit.url("runs", **given()))
        await refresh()

    above = (f"Started by run {parent[:24]}", kit.run_url(parent)) if parent else None
    with kit.heading("Runs", "As they happen, newest first.", above=above):
        if visit.actor.has("runner"):
            kit.link_button("New run", kit.url("runs", "new"), icon="play_arrow", tone="primary")
    with kit.line():
        fields: dict[str, Any] = {
            "name": text_filter("Name", name, changed, hint="Exact name", kind="search"),
            "state": choice("State", STATES, state, changed),
            "kind": choice("Kind", KINDS, kind, changed),
            "since": choice("Time", TIMES, since, changed),
            "user": text_filter("User", user, changed),
            "label": text_filter("Labels", label, changed, hint="label=value, …"),
            "children": ui.checkbox("Child runs", value=children, on_change=changed),
        }
    listing = Part()
    await refresh()
    visit.every(2, refresh)


def _wanted(asked: dict[str, Any]) -> dict[str, Any]:
    pairs = [each.partition("=") for each in asked["label"].split(",") if each.strip()]
    return {key: asked[key].strip() or None for key in ("name", "kind", "user", "parent")} | {
        "state": State(asked["state"]) if asked["state"] else None,
        "children": asked["children"],
        "labels": {key.strip(): value.strip() for key, _, value in pairs},
        "since": datetime.now(UTC) - timedelta(hours=HOURS[asked["since"]]) if asked["since"] else None,
    }


def _listing(found: RunPage, asked: dict[str, Any], before: str) -> None:
    with kit.card(flush=True):
        if found["runs"]:
            runs_table(found["runs"])
        elif before or any(asked.values()):
            with kit.empty("No run matches", "A name, a user and a label must be given whole.", "filter_alt_off"):
                kit.link_button("Show all runs", kit.url("runs"))
        else:
            with kit.empty("Nothing has run yet", "Pick a definition and press **Run**.", "play_circle"):
                kit.link_button("Go to the definitions", kit.url("definitions"), tone="primary")
        older = found["next"] and kit.url("runs", **asked, before=found["next"])
        pager(kit.url("runs", **asked) if before else None, older)


@page("/runs/{run_id}", "Run")
async def run(visit: Visit, run_id: str, tab: str = "", task: str = "") -> None:
    await RunScreen(visit, await (await visit.ops()).runs.get(run_id), tab, task).open()


@app.get("/runs/{run_id}/file")
async def download(request: Request, run_id: str, path: str) -> Response:
    try:
        file = await (await operations_for(request)).files.locate(run_id, path)
    except FlowmillError as error:
        return PlainTextResponse(str(error), 404)
    media_type = IMAGES.get(file.suffix.lower(), "application/octet-stream")
    return FileResponse(file, media_type=media_type, filename=file.name, headers=INERT)
