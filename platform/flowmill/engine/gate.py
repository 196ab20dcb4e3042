"""Decides when a run may begin, and brings all runs to rest for a shutdown."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from flowmill.core.plan import Lane
from flowmill.core.run import Run
from flowmill.engine.deadlocks import Deadlocks
from flowmill.engine.journal import Journal
from flowmill.stores.runs import RunStore

MOST_HELD = 2**30
LANE_POLL = 0.1
"""Seconds between looks at a lane that another process holds."""


@dataclass(slots=True)
class Queue:
    """This process's runs in one lane."""

    members: int = 0
    head: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Only the run that has waited longest asks the store."""
    by_age: list[tuple[float, str]] = field(default_factory=list)
    """In place of `head`, where runs do not arrive in order."""
    freed: asyncio.Event = field(default_factory=asyncio.Event)

    async def pause(self) -> None:
        """Until it is worth asking for a turn again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(LANE_POLL):
                await self.freed.wait()
        self.freed.clear()


class Gate:
    """Child runs need no place: their parent holds a place, and would wait for them for ever."""

    def __init__(self, store: RunStore, most: int) -> None:
        self.calls = 0
        """Calls in flight whose results would be kept."""
        self.draining = False
        self.holding = False
        """No new call may leave the process."""
        self.deadlocks = Deadlocks(store)
        self._paused: set[str] = set()
        self._store = store
        self._most = max(most, 1)
        self._places = {is_short: asyncio.Semaphore(self._most) for is_short in (False, True)}
        self._joined = self._held = 0
        self._inside: set[str] = set()
        self._queues: dict[str, Queue] = {}

    @property
    def running(self) -> int:
        return len(self._inside)

    @property
    def queued(self) -> int:
        return self._joined - len(self._inside) - len(self._paused)

    def is_full(self, most_queued: int, lane: Lane | None = None) -> bool:
        """One lane may take a tenth of the queue, so that a busy conversation does not shut out the others."""
        if lane and lane.key in self._queues and self._queues[lane.key].members - lane.limit >= most_queued / 10:
            return True
        return self._joined - len(self._paused) >= self._most + most_queued or self._held > MOST_HELD

    def join(self, run: Run, size: int) -> None:
        """Count the run, and the bytes of its inputs, from now until `leave`, whether or not it gets in."""
        self._held += size
        self._joined += run.parent is None
        if run.lane:
            self._queues.setdefault(run.lane, Queue()).members += 1

    async def take_turn(self, run: Run, lane: Lane, journal: Journal, *, wait: bool) -> bool:
        queue = self._queues[lane.key]
        async with queue.head:
            await journal.flush()
            while not await self._store.take_turn(run, lane.limit):
                if not wait:
                    return False
                await queue.pause()
        return True

    async def occupy(self, run: Run) -> None:
        await self._places[run.is_short].acquire()
        if self.draining:
            await asyncio.Future()  # it stays as it is for the next start
        self._inside.add(run.id)

    def pause(self, run: Run) -> None:
        self._vacate(run)
        self._paused.add(run.id)

    def unpause(self, run: Run) -> None:
        self._paused.discard(run.id)

    def leave(self, run: Run, size: int) -> None:
        self._held -= size
        self._joined -= run.parent is None
        self.unpause(run)
        self._vacate(run)
        if run.lane:
            queue = self._queues[run.lane]
            queue.members -= 1
            queue.freed.set()
            if not queue.members:
                del self._queues[run.lane]

    def _vacate(self, run: Run) -> None:
        if run.id in self._inside:
            self._inside.remove(run.id)
            self._places[run.is_short].release()

    async def drain(self, seconds: float, *, finish: float = 0.5, also: Callable[[], bool] = bool) -> None:
        """Start no more runs. For the share `finish` of the time let runs end; then only the calls in flight.

        `also` says whether there are runs that hold no place here, as children whose parents are elsewhere.
        """
        start = time.monotonic()
        self.draining = True
        while (self._inside or also()) and (passed := time.monotonic() - start) < seconds:
            self.holding = passed >= seconds * finish
            if self.holding and not self.calls:
                break
            await asyncio.sleep(0.02)
