"""One message and its answer, on the screen."""

import asyncio

from nicegui import ui

from flowmill.app.conversation import Exchange
from flowmill.app.wording import duration, spending, state_of
from flowmill.console import kit
from flowmill.core.run import State

FRAME_SECONDS = 0.05
CHARACTERS_A_SECOND = 50_000
"""Each frame renders the whole text, so a long one is drawn less often."""


class Reply:
    def __init__(self, said: str) -> None:
        ui.label(said).classes("said")
        with ui.element("article").props("aria-label=Answer aria-busy=true").classes("reply") as self._article:
            self._prose = kit.markdown("")
            self._foot = kit.line().classes("muted small")
        self._pieces: list[str] = []
        self._frame: asyncio.TimerHandle | None = None

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        if not self._frame:
            wait = max(FRAME_SECONDS, len(self._prose.content) / CHARACTERS_A_SECOND)
            self._frame = asyncio.get_running_loop().call_later(wait, self._draw)

    def link(self, run_id: str) -> None:
        with self._foot:
            ui.link("See the run", kit.run_url(run_id))

    def end(self, exchange: Exchange) -> None:
        """What was streamed gives way to the answer. If there is none, it stays."""
        run, answer = exchange.run, exchange.answer
        if answer is not None:
            self._pieces = [answer or "*The answer is empty.*"]
        self._draw()
        self._article.props(remove="aria-busy")
        if run["error"] and run["state"] != State.CANCELLED.value:
            with self._article, kit.stack() as place:
                kit.problem(run["error"])
            place.move(self._article, 1)
        with self._foot:
            if answer is None:
                kit.state(state_of(run))
            cut = "The run has the rest of this answer" * (len(answer or "") > kit.LONGEST_SHOWN)
            ui.label(" · ".join(filter(None, [duration(run["seconds"]), spending(run["usage"]), cut])))

    def _draw(self) -> None:
        if self._frame:
            self._frame.cancel()
        self._frame = None
        self._prose.content = kit.rendered("".join(self._pieces))
