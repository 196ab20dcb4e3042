"""Decides when a run may begin, and brings all runs to rest for a shutdown."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

from flowmill.core.run import Run
from flowmill.engine.journal import Journal
from flowmill.stores.runs import RunStore

LANE_POLL = 0.1
"""Seconds between looks at a lane that another process holds."""


@dataclass(slots=True)
class Lane:
    members: int = 0
    head: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Only the run that has waited longest asks the store."""
    freed: asyncio.Event = field(default_factory=asyncio.Event)


class Gate:
    """Child runs pass freely: their parent holds a place, and would wait for them for ever."""

    def __init__(self, store: RunStore, most: int) -> None:
        self.calls = 0
        """Calls in flight whose results would be kept."""
        self.draining = False
        self.holding = False
        """No new call may leave the process."""
        self._store = store
        self._most = max(most, 1)
        self._places = asyncio.Semaphore(self._most)
        self._joined = 0
        self._inside: set[str] = set()
        self._lanes: dict[str, Lane] = {}

    @property
    def running(self) -> int:
        return len(self._inside)

    @property
    def queued(self) -> int:
        return self._joined - len(self._inside)

    def is_full(self, most_queued: int) -> bool:
        return self._joined >= self._most + most_queued

    def join(self, run: Run) -> None:
        """Count the run from now until `leave`, whether or not it gets in."""
        if run.parent is None:
            self._joined += 1
            if run.lane:
                self._lanes.setdefault(run.lane, Lane()).members += 1

    async def enter(self, run: Run, journal: Journal) -> None:
        if run.parent is not None:
            return
        # The lane first, so that a long queue on one conversation holds no places.
        if run.lane:
            lane = self._lanes[run.lane]
            async with lane.head:
                await journal.flush()
                while not await self._store.take_turn(run):
                    with suppress(TimeoutError):
                        async with asyncio.timeout(LANE_POLL):
                            await lane.freed.wait()
                    lane.freed.clear()
        await self._places.acquire()
        if self.draining:
            await asyncio.Future()  # it stays queued for the next start
        self._inside.add(run.id)

    def leave(self, run: Run) -> None:
        if run.parent is not None:
            return
        self._joined -= 1
        if run.id in self._inside:
            self._inside.remove(run.id)
            self._places.release()
        if run.lane:
            lane = self._lanes[run.lane]
            lane.members -= 1
            lane.freed.set()
            if not lane.members:
                del self._lanes[run.lane]

    async def drain(self, seconds: float, *, finish: float = 0.5) -> None:
        """Start no more runs. For the share `finish` of the time let runs end; then only the calls in flight."""
        start = time.monotonic()
        self.draining = True
        while self._inside and (passed := time.monotonic() - start) < seconds:
            self.holding = passed >= seconds * finish
            if self.holding and not self.calls:
                break
            await asyncio.sleep(0.02)
