"""Search in what all runs have logged."""

from typing import Any

from flowmill.app.operations.runs import LogPage
from flowmill.console import kit
from flowmill.console.controls import choice, remember, text_filter
from flowmill.console.frame import Entry, page
from flowmill.console.listing import pager
from flowmill.console.live import Part
from flowmill.console.runs.log import LEVELS, Lines
from flowmill.console.visit import Visit

LARGEST_NUMBER = 2**63 - 1


@page("/logs", "Logs", Entry(105, "subject"))
async def logs(visit: Visit, words: str = "", level: str = "", name: str = "", before: int | None = None) -> None:
    def given() -> dict[str, Any]:
        return {key: field.value for key, field in fields.items()}

    async def refresh() -> None:
        asked = given()
        found = await (await visit.ops()).runs.search_logs(
            asked["words"][:1000],
            level=asked["level"] or None,
            name=asked["name"].strip() or None,
            before=before and min(abs(before), LARGEST_NUMBER),
        )
        if asked == given():
            listing.show(_listing, found, asked, before)

    async def changed() -> None:
        nonlocal before
        before = None
        remember(kit.url("logs", **given()))
        await refresh()

    with kit.heading("Logs", "What every run has logged, newest first."):
        kit.button("Refresh", refresh, icon="refresh")
    with kit.line():
        fields: dict[str, Any] = {
            "words": text_filter("Words", words, changed, hint="Search for words", kind="search").classes("grow"),
            "level": choice("Level", LEVELS, level, changed),
            "name": text_filter("Name", name, changed, hint="Definition's name"),
        }
    listing = Part()
    await refresh()


def _listing(found: LogPage, asked: dict[str, Any], before: int | None) -> None:
    with kit.card(flush=True):
        if found["lines"]:
            Lines().show(found["lines"])
        elif before or any(asked.values()):
            with kit.empty("No line matches", "A line must hold all of the words, each one whole.", "search_off"):
                kit.link_button("Show all lines", kit.url("logs"))
        else:
            with kit.empty("Nothing is logged yet", "What runs log appears here, with their errors.", "subject"):
                kit.link_button("Go to the runs", kit.url("runs"))
        older = kit.url("logs", **asked, before=found["next"]) if found["next"] else None
        pager(kit.url("logs", **asked) if before else None, older)
