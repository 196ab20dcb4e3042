"""Connections that are kept for the next query, each with a thread of its own."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from flowmill.connectors.sql.connection import Connection

T = TypeVar("T")
PATIENCE = 5
"""Seconds for which a cancelled query is asked to stop, before its connection is left to close when it can."""


class Recipe(NamedTuple):
    """How to get a connection."""

    open: Callable[[], Connection]
    place: Hashable
    """At most `limit` connections with the same place are open at once."""
    variant: Hashable = None
    """A kept connection serves only its own place and variant."""
    limit: int = 16
    idle: float = 30
    """Seconds for which an unused one is kept."""
    prepare: Callable[[], Awaitable[None]] | None = None
    """Awaited before `open`, and so not for a kept connection."""


class Lease:
    connection: Connection
    timer: asyncio.TimerHandle

    def __init__(self, variant: Hashable) -> None:
        self.variant = variant
        self.is_clean = False
        """Set by its user, if it may be used again."""
        self._thread = ThreadPoolExecutor(1, "flowmill-sql")
        self._is_stuck = False

    async def call(self, work: Callable[[], T]) -> T:
        """Run `work` on the connection's thread. A cancel stops it in the database too."""
        job = asyncio.wrap_future(self._thread.submit(self._explained, work))
        try:
            return await asyncio.shield(job)
        except asyncio.CancelledError:
            job.add_done_callback(lambda done: done.exception())
            self._is_stuck = True
            with suppress(TimeoutError):
                async with asyncio.timeout(PATIENCE):
                    # Again and again, since an interrupt that comes between two statements stops neither.
                    while not job.done() and hasattr(self, "connection"):
                        self.connection.is_stopped = True
                        await asyncio.to_thread(self._quietly, self.connection.interrupt)
                        await asyncio.wait([job], timeout=0.1)
            self._is_stuck = not job.done()
            raise

    async def open(self, recipe: Recipe) -> None:
        if recipe.prepare:
            await recipe.prepare()
        await self.call(lambda: setattr(self, "connection", recipe.open()))

    def close(self) -> "asyncio.Future[None]":
        job = self._thread.submit(lambda: self._quietly(self.connection.close) if hasattr(self, "connection") else None)
        self._thread.shutdown(wait=False)
        return asyncio.ensure_future(asyncio.sleep(0)) if self._is_stuck else asyncio.shield(asyncio.wrap_future(job))

    def _explained(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except Exception as error:
            if hasattr(self, "connection") and isinstance(error, (*self.connection.faults, UnicodeError)):
                raise self.connection.explained(error) from None
            raise

    def _quietly(self, work: Callable[[], None]) -> None:
        with suppress(Exception):  # the connection is being given up anyway
            work()


@dataclass
class _Place:
    turns: asyncio.Semaphore
    idle: list[Lease] = field(default_factory=list)
    closing: set["asyncio.Future[None]"] = field(default_factory=set)
    users: int = 0


class Pool:
    def __init__(self) -> None:
        self._places: dict[Hashable, _Place] = {}

    @asynccontextmanager
    async def lease(self, recipe: Recipe, first: Callable[[Connection], None]) -> AsyncIterator[Lease]:
        """`first` must be harmless. If it fails on a kept connection, which the server may have dropped, another is
        tried."""
        place = self._places.setdefault(recipe.place, _Place(asyncio.Semaphore(recipe.limit)))
        place.users += 1
        try:
            async with place.turns:
                lease = await self._kept(place, recipe, first) or await _started(Lease(recipe.variant), first, recipe)
                try:
                    yield lease
                finally:
                    if lease.is_clean and recipe.idle:
                        lease.is_clean = False
                        lease.timer = asyncio.get_running_loop().call_later(recipe.idle, self._drop, place, lease)
                        place.idle.append(lease)
                    else:
                        await lease.close()
        finally:
            place.users -= 1
            self._forget_unused()

    async def close(self) -> None:
        for place in list(self._places.values()):
            for lease in list(place.idle):
                self._drop(place, lease)
            await asyncio.gather(*place.closing)

    async def _kept(self, place: _Place, recipe: Recipe, first: Callable[[Connection], None]) -> Lease | None:
        while place.idle:
            lease = place.idle[-1]
            if lease.variant != recipe.variant:
                self._drop(place, lease)
                continue
            place.idle.pop().timer.cancel()
            with suppress(Exception):
                return await _started(lease, first)
        if place.closing:  # a file may be open only once
            await asyncio.wait(place.closing)
        return None

    def _drop(self, place: _Place, lease: Lease) -> None:
        place.idle.remove(lease)
        lease.timer.cancel()
        place.closing.add(closed := lease.close())
        closed.add_done_callback(place.closing.discard)

    def _forget_unused(self) -> None:
        if len(self._places) > 256:
            self._places = {key: one for key, one in self._places.items() if one.users or one.idle or one.closing}


async def _started(lease: Lease, first: Callable[[Connection], None], recipe: Recipe | None = None) -> Lease:
    try:
        if recipe:
            await lease.open(recipe)
        await lease.call(lambda: first(lease.connection))
    except BaseException:
        await lease.close()
        raise
    return lease
