"""A page that keeps itself up to date, and redraws only the parts that have changed."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Mapping
from functools import partial, wraps
from typing import Any, Generic, TypeVar, cast

from nicegui import ui

from flowmill.console.visit import Visit

T = TypeVar("T")
Redraw = Callable[[], Awaitable[None]]
Method = TypeVar("Method", bound=Callable[..., Awaitable[None]])


def in_turn(method: Method) -> Method:
    """For a method that loads and then draws. Calls take turns, or a slow one would draw over a later one's news."""

    @wraps(method)
    async def taking_turns(self: object, *arguments: object) -> None:
        async with vars(self).setdefault(f"_turn of {method.__name__}", asyncio.Lock()):
            await method(self, *arguments)

    return cast(Method, taking_turns)


class Part(ui.element):
    """Redrawn only when what it shows has changed. It takes no box of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.classes("part")
        self._shown: object = self

    def show(self, draw: Callable[..., object], *data: object) -> None:
        self.show_as((draw, data), partial(draw, *data))

    def show_as(self, key: object, draw: Callable[[], object]) -> None:
        if key != self._shown:
            self._shown = key
            with self.clear():
                draw()


class Parts(ui.element):
    """One part for each key. It stays as it is while its key is there, with whatever has been typed into it."""

    def __init__(self) -> None:
        super().__init__()
        self.classes("part")
        self._parts: dict[Hashable, Part] = {}

    def show(self, wanted: Mapping[Any, Callable[[], object]]) -> None:
        for key in self._parts.keys() - wanted.keys():
            self._parts.pop(key).delete()
        for key, draw in wanted.items():
            if key not in self._parts:
                with self:
                    self._parts[key] = Part()
                self._parts[key].show(draw)


class Live(Generic[T]):
    """`data` is what `load` first gave."""

    def __init__(self, visit: Visit, data: T, load: Callable[[], Awaitable[T]], seconds: float) -> None:
        self.data, self._load = data, load
        self._parts: dict[Part, Callable[[], None]] = {}
        self._page = ui.context.slot.parent
        visit.every(seconds, self.refresh)

    def part(self, draw: Callable[[T], object], key: Callable[[T], object] = lambda data: data) -> None:
        """Draw now, and again whenever `key` gives something else. A part within it is redrawn by itself."""
        part = Part()
        self._parts[part] = lambda: part.show_as(key(self.data), partial(draw, self.data))
        self._parts[part]()

    def handler(self, act: Callable[[], Awaitable[object]]) -> Redraw:
        """For a button, which may be redrawn while it acts. What it changes is shown at once."""

        async def handle() -> None:
            with self._page:
                await act()
                await self.refresh()

        return handle

    @in_turn
    async def refresh(self) -> None:
        self.data = await self._load()
        self.redraw()

    def redraw(self) -> None:
        for part, show in self._parts.copy().items():
            if not part.is_deleted:
                show()
        self._parts = {part: show for part, show in self._parts.items() if not part.is_deleted}


async def watched(visit: Visit, load: Callable[[], Awaitable[T]], seconds: float) -> Live[T]:
    return Live(visit, await load(), load, seconds)
