"""Schedules and event triggers: all of them, or with `name` one with its history."""

from functools import partial
from typing import Any

from nicegui import ui

from flowmill.app.operations.schedules import ScheduleDetail, ScheduleList, ScheduleView, SlotsView
from flowmill.app.views import Json
from flowmill.app.wording import counted
from flowmill.console import controls, kit
from flowmill.console.forms import Form
from flowmill.console.frame import Entry, page
from flowmill.console.live import Live, watched
from flowmill.console.visit import Visit

MOST_LISTED = 100
EVENTS = {"webhook": "Webhook", "after": "After a run", "poll": "Poll", "listen": "Message"}
ADVICE = 'Add `jobs: [{name: daily, cron: "0 6 * * *"}]` to a workflow, or `triggers` to a flow.'


@page("/schedules", "Schedules", Entry(103, "schedule"))
async def schedules(visit: Visit, name: str = "", q: str = "") -> None:
    await (_one(visit, name) if name else _all(visit, q))


async def _all(visit: Visit, words: str) -> None:
    async def load() -> ScheduleList:
        return await (await visit.ops()).schedules.list()

    def matching(listing: ScheduleList) -> list[ScheduleView]:
        found = [s for s in listing["schedules"] if controls.matches(words, s["name"], s["state"], s["trigger"])]
        return sorted(found, key=lambda each: each["problem"] is None)

    def draw(listing: ScheduleList) -> None:
        found = matching(listing)
        if not listing["schedules"]:
            with kit.empty("No schedules yet", ADVICE, "schedule"):
                kit.link_button("Open the definitions", kit.url("definitions"))
        elif not found:
            kit.empty("Nothing matches", "Try part of a name, or a state such as `paused`.", "search")
        else:
            rows = (_row(visit, live, shown, each) for each in found[:MOST_LISTED])
            kit.table(["Schedule", "When", "State", "Next", "Last", "Action"], rows)
            if len(found) > MOST_LISTED:
                ui.label(f"Search to find the other {len(found) - MOST_LISTED:,}.").classes("muted aside")

    def outline(listing: ScheduleList) -> object:
        """Firings change often, and are redrawn by themselves."""
        shown.update({_key(each): each for each in listing["schedules"]})
        found = matching(listing)
        return len(found), bool(shown), [{**each, "next": None, "last": None} for each in found[:MOST_LISTED]]

    def narrow(typed: str) -> None:
        nonlocal words
        words = typed
        live.redraw()

    shown: dict[str, ScheduleView] = {}
    with kit.heading("Schedules", "What starts runs: times, webhooks, other runs, polls and messages."):
        controls.search("Search", words, lambda words: kit.url("schedules", q=words), narrow)
    live = await watched(visit, load, 5)
    with kit.card(flush=True):
        live.part(draw, outline)


def _row(visit: Visit, live: Live[Any], latest: dict[str, ScheduleView], schedule: ScheduleView) -> list[kit.Cell]:
    key = _key(schedule)

    def name() -> None:
        ui.link(schedule["name"], kit.url("schedules", name=key))
        if schedule["problem"]:
            ui.label(kit.sentence(schedule["problem"]["cause"][:300])).classes("small failing")

    def state() -> None:
        kit.state(schedule["state"])
        if schedule["backfill"]:
            ui.label(f"{schedule['backfill']:,} to backfill").classes("muted small")

    return [
        name,
        partial(_when, schedule),
        state,
        lambda: live.part(lambda _: kit.when(latest[key]["next"]), lambda _: latest[key]["next"]),
        lambda: live.part(lambda _: _last(latest[key]["last"]), lambda _: latest[key]["last"]),
        partial(_switch, visit, live, schedule),
    ]


async def _one(visit: Visit, name: str) -> None:
    async def load() -> ScheduleDetail:
        return await (await visit.ops()).schedules.get(name)

    def buttons(schedule: ScheduleDetail) -> None:
        owner = schedule["name"].rpartition("/")[0]
        kit.link_button("Definition", kit.definition_url(schedule["kind"], owner), icon="code")
        if schedule["trigger"] == "schedule" and visit.actor.has("runner"):
            kit.button("Backfill", partial(_backfill, visit, live), icon="history")
        _switch(visit, live, schedule)

    live = await watched(visit, load, 3)
    with kit.heading(live.data["name"], above=("Schedules", kit.url("schedules"))):
        live.part(buttons, lambda schedule: schedule["state"])
    live.part(_summary, lambda schedule: {**schedule, "history": None, "upcoming": None})
    with ui.element().classes("split"):
        with kit.card("History", flush=True):
            live.part(_history, lambda schedule: schedule["history"])
        if live.data["trigger"] == "schedule":
            with kit.card("Next firings", flush=True):
                live.part(_upcoming, lambda schedule: schedule["upcoming"])


def _summary(schedule: ScheduleDetail) -> None:
    if schedule["problem"]:
        kit.problem(schedule["problem"])
    with kit.card():
        kit.facts(
            [
                ("State", partial(kit.state, schedule["state"])),
                ("When", partial(_when, schedule)),
                ("Runs", schedule["target"]),
                ("May overlap", "Yes" if schedule["overlap"] else "No"),
                ("Missed slots", schedule["missed"] if schedule["trigger"] == "schedule" else None),
                ("Left to backfill", schedule["backfill"] or None),
            ]
        )


def _history(schedule: ScheduleDetail) -> None:
    def slot(slots: SlotsView) -> None:
        with kit.line():
            kit.when(slots["first"])
            if slots["last"] != slots["first"]:
                ui.label("to").classes("muted")
                kit.when(slots["last"])

    def row(slots: SlotsView) -> list[kit.Cell]:
        run = slots["run"]
        link = partial(ui.link, run[:12], kit.run_url(run)) if run else None
        return [partial(slot, slots), slots["slots"] or "over 1,000", partial(kit.state, slots["state"]), link]

    if schedule["history"]:
        kit.table(["Time", ">Slots", "State", "Run"], map(row, schedule["history"]))
    else:
        kit.empty("It has not fired yet", "Each firing appears here, with its run.", "history")


def _upcoming(schedule: ScheduleDetail) -> None:
    if schedule["upcoming"]:
        kit.table(["Time"], ([partial(kit.when, each)] for each in schedule["upcoming"]))
    else:
        kit.empty("None", f"It is {schedule['state']}.", "event_busy")


def _when(schedule: ScheduleView) -> None:
    with kit.line():
        kit.tag(EVENTS.get(schedule["trigger"], schedule["timezone"]))
        kit.text("code", schedule["when"])


def _last(slots: SlotsView | None) -> None:
    if slots:
        with ui.link(target=kit.run_url(slots["run"])) if slots["run"] else ui.element(), kit.line():
            kit.state(slots["state"])
            kit.when(slots["last"])


def _switch(visit: Visit, live: Live[Any], schedule: ScheduleView) -> None:
    async def pause() -> None:
        lost = f"This calls off its backfill, which has {counted(schedule['backfill'], 'slot')} left."
        if not schedule["backfill"] or await kit.confirm(f"Pause {schedule['name']}?", lost, "Pause"):
            await (await visit.ops()).schedules.pause(_key(schedule))
            kit.tell(f"Paused {schedule['name']}", "Runs under way go on")

    async def resume() -> None:
        await (await visit.ops()).schedules.resume(_key(schedule))
        kit.tell(f"Resumed {schedule['name']}")

    if visit.actor.has("editor") and schedule["state"] != "ended":
        is_on = schedule["state"] in ("active", "broken")
        label, act, icon = ("Pause", pause, "pause") if is_on else ("Resume", resume, "play_arrow")
        kit.button(label, live.handler(act), icon=icon).props["aria-label"] = f"{label} {schedule['name']}"


def _backfill(visit: Visit, live: Live[ScheduleDetail]) -> None:
    schedule = live.data

    async def send(days: Json) -> None:
        ops = await visit.ops()
        done = await ops.schedules.backfill(_key(schedule), str(days.get("from", "")), str(days.get("to", "")) or None)
        had = f"{done['slots'] - done['new']:,} of {counted(done['slots'], 'slot')} had a run already"
        kit.tell(f"Backfilling {counted(done['new'], 'slot')}", had if done["slots"] > done["new"] else "")
        dialog.close()
        await live.refresh()

    day = {"type": "string", "format": "date"}
    fields = {
        "from": day | {"title": "First day"},
        "to": day | {"title": "Last day", "description": "By default, now."},
    }
    with kit.dialog(f"Backfill {schedule['name']}") as dialog:
        ui.label(f"Each slot of these days, in {schedule['timezone']}, that has no run gets one, oldest first.")
        form = Form(visit, {"properties": fields, "required": ["from"]}, raw=False)
        form.action("Start the backfill", send)
        with form.buttons:
            kit.button("Not now", dialog.close)


def _key(schedule: ScheduleView) -> str:
    return f"{schedule['kind']}:{schedule['name']}"
