"""Lines of a log, and the log of one run or task."""

from collections.abc import Iterable

from nicegui import ui

from flowmill.app.operations.runs import FoundLogView
from flowmill.console import kit
from flowmill.console.controls import choice, text_filter
from flowmill.console.live import in_turn
from flowmill.console.signing import ROOT
from flowmill.console.visit import Visit

LEVELS = {
    "": "Any level",
    "debug": "Debug and up",
    "info": "Info and up",
    "warning": "Warning and up",
    "error": "Error",
}
LONGEST_LINE = 4000
PAGE = 200


class Lines(ui.element, component="lines.js"):
    def show(self, lines: Iterable[FoundLogView], within: str = "") -> None:
        """Each leads to its run and task. Those of the run `within` do not name it."""
        shown = [
            {
                "key": f"{line['time']} {line['run']} {line['path']} {hash(line['message'])}",
                "time": line["time"],
                "level": line["level"],
                "source": " · ".join(filter(None, [line["name"] * (line["run"] != within), line["path"]])),
                "href": ROOT + kit.run_url(line["run"], task=line["path"], tab="" if line["path"] else "log"),
                "message": kit.cut(line["message"], LONGEST_LINE),
            }
            for line in lines
        ]
        if shown != self.props.get("lines"):
            self.props["lines"] = shown


class RunLog:
    """Oldest first, a page at a time, starting with the last."""

    def __init__(self, visit: Visit, run_id: str) -> None:
        self._visit, self._run_id = visit, run_id
        self._pages: list[int | None] = [None]
        self._next: int | None = None
        with kit.line():
            self._words = text_filter("Words", "", self._restart, hint="Search for words", kind="search")
            self._words.classes("grow")
            self._level = choice("Level", LEVELS, "", self._restart)
            self._earlier = kit.button("Earlier", lambda: self._turn([*self._pages, self._next]), icon="expand_less")
            self._later = kit.button("Later", lambda: self._turn(self._pages[:-1] or [None]), icon="expand_more")
        with kit.card(flush=True):
            self._lines = Lines()
            with ui.element() as self._nothing:
                kit.empty("No lines", "A run logs its errors, its warnings, and what its scripts print.", "subject")

    @in_turn
    async def refresh(self) -> None:
        found = await (await self._visit.ops()).runs.search_logs(
            self._words.value[:1000],
            level=self._level.value or None,
            run=self._run_id,
            before=self._pages[-1],
            limit=PAGE,
        )
        self._next = found["next"]
        self._lines.show(reversed(found["lines"]), self._run_id)
        self._nothing.set_visibility(not found["lines"])
        self._earlier.set_visibility(self._next is not None)
        self._later.set_visibility(len(self._pages) > 1)

    async def _restart(self) -> None:
        await self._turn([None])

    async def _turn(self, pages: list[int | None]) -> None:
        self._pages = pages
        await self.refresh()
