"""A run's live events, for a reader that takes them at its own pace."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager

from flowmill.core.run import Event
from flowmill.engine.active import ActiveRun


@contextmanager
def feed(active: ActiveRun, wanted: Callable[[Event], bool]) -> Iterator[AsyncIterator[list[Event]]]:
    """Gives the events since the last look, until the run ends. Enter it before any `await` to miss none."""
    events: list[Event] = []
    news = asyncio.Event()

    def hear(event: Event) -> None:
        if wanted(event):
            events.append(event)
            news.set()

    def ended(_: object) -> None:
        news.set()

    async def read() -> AsyncIterator[list[Event]]:
        while events or not active.task.done():
            await news.wait()
            if not active.task.done():
                news.clear()
            if taken := events[:]:
                events.clear()
                yield taken

    active.listen(hear)
    active.task.add_done_callback(ended)
    try:
        yield read()
    finally:
        active.walk.family.listeners.remove(hear)
        active.task.remove_done_callback(ended)
