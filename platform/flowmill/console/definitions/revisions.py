"""A definition's revisions, and how any two differ."""

from functools import partial

from nicegui import ui

from flowmill.app.views import DefinitionView
from flowmill.console import kit
from flowmill.console.definitions.differences import side_by_side
from flowmill.console.definitions.header import roll_back
from flowmill.console.definitions.shown import Shown
from flowmill.console.visit import Visit

AROUND = 25
"""So many are listed on either side of the one that is shown."""


async def revisions(visit: Visit, shown: Shown, old: int | None, new: int | None) -> None:
    definitions = (await visit.ops()).definitions
    history = await definitions.revisions(shown.name, kind=shown.kind)
    diff = await definitions.diff(shown.name, kind=shown.kind, old=old, new=new)
    old, new = diff["old"], diff["new"]

    def number(each: DefinitionView) -> None:
        link = ui.link(f"Revision {each['revision']}", shown.url(tab="revisions", new=each["revision"]))
        if each["revision"] == new:
            link.props("aria-current=true")

    async def go_back() -> None:
        if await kit.confirm(
            f"Roll back to revision {new}?", "It is stored as a new revision. None is lost.", "Roll back"
        ):
            await roll_back(visit, shown, new)

    with ui.element().classes("history"):
        with kit.card(flush=True):
            near = [each for each in reversed(history) if abs(each["revision"] - new) <= AROUND]
            rows = [(partial(number, each), each["author"], partial(kit.when, each["saved"])) for each in near]
            kit.table(("Revision", "Author", "Saved"), rows)
        with kit.card(f"Revision {new}", flush=True) as beside:
            with beside:
                if others := {
                    each["revision"]: f"Against revision {each['revision']}"
                    for each in history[::-1]
                    if each["revision"] != new
                }:
                    against = ui.select(others, value=old if old in others else None).props('aria-label="Compare with"')
                    against.on_value_change(lambda e: ui.navigate.to(shown.url(tab="revisions", old=e.value, new=new)))
                if shown.may_change(visit) and new != history[-1]["revision"]:
                    kit.button("Roll back to this", go_back, icon="history")
            if old == new:
                kit.value((await definitions.get(shown.name, kind=shown.kind, revision=new))["source"]).classes("whole")
            else:
                side_by_side(diff["diff"], f"Revision {old}", f"Revision {new}")
