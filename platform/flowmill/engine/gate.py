"""Decides when a run may begin, and brings all runs to rest for a shutdown."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from flowmill.core.run import Run, State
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
        self.paused: set[str] = set()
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
        return self._joined - len(self._inside) - len(self.paused)

    def is_full(self, most_queued: int) -> bool:
        return self._joined - len(self.paused) >= self._most + most_queued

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
        await self.occupy(run)

    async def occupy(self, run: Run) -> None:
        await self._places.acquire()
        if self.draining:
            await asyncio.Future()  # it stays as it is for the next start
        self._inside.add(run.id)

    def vacate(self, run: Run) -> None:
        if run.id in self._inside:
            self._inside.remove(run.id)
            self._places.release()

    def leave(self, run: Run) -> None:
        if run.parent is not None:
            return
        self._joined -= 1
        self.paused.discard(run.id)
        self.vacate(run)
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


class Lines:
    """Counts the lines of execution of a run and its children that are at work. With none, the run is paused."""

    __slots__ = ("_busy", "_gate", "_journal", "_run", "_waking")

    def __init__(self, gate: Gate, run: Run, journal: Journal) -> None:
        self._gate, self._run, self._journal = gate, run, journal
        self._busy = 1
        self._waking: asyncio.Lock | None = None

    async def fan_out(self, work: Callable[[], Awaitable[None]], count: int) -> None:
        """Do `work` on `count` lines at once. The first exception stops them all."""
        if count <= 1:
            return await work()
        left = count
        self._busy += count - 1

        async def line() -> None:
            nonlocal left
            await work()
            if left := left - 1:
                self.rest()

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(count):
                    group.create_task(line())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            self._busy -= max(left - 1, 0)

    def rest(self) -> None:
        self._busy -= 1
        if not self._busy:
            self._gate.vacate(self._run)
            self._gate.paused.add(self._run.id)
            self._become(State.PAUSED)

    async def wake(self, *, wait: bool) -> None:
        """Unless `wait`, the line is only passing through on its way out, and takes no place."""
        self._busy += 1
        self._waking = self._waking or asyncio.Lock()
        if wait:
            async with self._waking:
                if self._run.state is State.PAUSED:
                    self._gate.paused.discard(self._run.id)
                    await self._gate.occupy(self._run)
                    self._become(State.RUNNING)

    def _become(self, state: State) -> None:
        self._run.state = state
        self._journal.run_changed()
