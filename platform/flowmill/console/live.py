"""A page that keeps itself up to date, and redraws only the parts that have changed."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from nicegui import ui

from flowmill.console.visit import Visit

T = TypeVar("T")
MOST_BUSY = 0.05
"""The share of the time that loading may take. A slow page is loaded less often."""


@dataclass(slots=True)
class Part(Generic[T]):
    box: ui.element
    draw: Callable[[T], object]
    key: Callable[[T], object]
    drawn: object


class Live(Generic[T]):
    """`data` is what `load` first gave."""

    def __init__(self, visit: Visit, data: T, load: Callable[[], Awaitable[T]], seconds: float) -> None:
        self.data, self._load, self._seconds = data, load, seconds
        self._parts: list[Part[T]] = []
        self._page = ui.context.slot.parent
        self._timer = visit.every(seconds, self.refresh)

    def part(self, draw: Callable[[T], object], key: Callable[[T], object] = lambda data: data) -> None:
        """Draw now, and again whenever `key` gives something else. A part within it is redrawn by itself."""
        with ui.element().classes("part") as box:
            self._parts.append(Part(box, draw, key, key(self.data)))
            draw(self.data)

    def handler(self, act: Callable[[], Awaitable[object]]) -> Callable[[], Awaitable[None]]:
        """For a button, which may be redrawn while it acts. What it changes is shown at once."""

        async def handle() -> None:
            with self._page:
                await act()
                await self.refresh()

        return handle

    async def refresh(self) -> None:
        began = time.monotonic()
        self.data = await self._load()
        self._timer.interval = max(self._seconds, (time.monotonic() - began) / MOST_BUSY)
        self.redraw()

    def redraw(self) -> None:
        for part in self._parts.copy():
            if not part.box.is_deleted and (key := part.key(self.data)) != part.drawn:
                part.drawn = key
                with part.box.clear():
                    part.draw(self.data)
        self._parts = [part for part in self._parts if not part.box.is_deleted]


async def watched(visit: Visit, load: Callable[[], Awaitable[T]], seconds: float) -> Live[T]:
    return Live(visit, await load(), load, seconds)
