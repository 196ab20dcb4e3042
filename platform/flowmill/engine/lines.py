"""Counts a run's lines of execution that are at work. With none, the run is paused and holds no place."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from flowmill.core.run import Run, State
from flowmill.engine.gate import Gate
from flowmill.engine.journal import Journaling

Spawn = Callable[[Coroutine[Any, Any, None]], None]

# What ends a wait is a moment, or one of these. A cluster reads them to decide whether the run may leave memory.
STAY = 0.0
"""Something that only the waiting task can see."""
LOOK_AGAIN = -1.0
"""Something that the task would see as well if the run were resumed now and then."""
WHEN_TOLD = math.inf
"""A letter, or a child's end."""


class Lines:
    """A child run stands for the line of its parent that waits for it."""

    __slots__ = ("_busy", "_gate", "_journal", "_parent", "_resting", "_run", "_waking", "alarms")

    def __init__(self, gate: Gate, run: Run, journal: Journaling, parent: "Lines | None") -> None:
        self._gate, self._run, self._journal, self._parent = gate, run, journal, parent
        self._busy = 1
        self._resting = False
        self._waking: asyncio.Lock | None = None
        self.alarms: dict[object, float] = parent.alarms if parent else {}

    @property
    def is_idle(self) -> bool:
        return self._resting or (self._run.state is State.QUEUED and bool(self.alarms))

    @contextmanager
    def alarm(self, when: float) -> Iterator[None]:
        self.alarms[key := object()] = when
        try:
            yield
        finally:
            del self.alarms[key]

    @property
    def is_within_turn(self) -> bool:
        """Whether a run that waits for this one may hold a turn in a lane."""
        if self._parent is None:
            return self._run.parent is not None  # it is on another worker
        return self._parent._run.lane is not None or self._parent.is_within_turn

    def stand_for(self, parent: "Lines | None") -> None:
        """For a child that outlives a walk of its parent."""
        if parent is not self._parent:
            self._parent = parent
            if parent and self._resting:
                parent._rest()

    async def branch_out(self, begin: Callable[[Spawn], None]) -> None:
        """Wait for all that `begin` spawns, and all that those spawn. The first exception stops them all."""
        live = 0
        unstarted: set[Coroutine[Any, Any, None]] = set()

        def spawn(work: Coroutine[Any, Any, None]) -> None:
            nonlocal live
            self._busy += live > 0  # the first takes over the caller's line, and the last hands it back
            live += 1
            unstarted.add(work)
            group.create_task(line(work))

        async def line(work: Coroutine[Any, Any, None]) -> None:
            nonlocal live
            unstarted.remove(work)
            await work
            if live := live - 1:
                self._rest()

        try:
            async with asyncio.TaskGroup() as group:
                begin(spawn)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            self._busy -= max(live - 1, 0)
            for work in unstarted:
                work.close()

    async def fan_out(self, work: Callable[[], Coroutine[Any, Any, None]], count: int) -> None:
        """Do `work` on `count` lines at once."""

        def begin(spawn: Spawn) -> None:
            for _ in range(count):
                spawn(work())

        await (self.branch_out(begin) if count > 1 else work())

    @asynccontextmanager
    async def resting(self, until: float = STAY) -> AsyncIterator[None]:
        self._rest()
        try:
            with self.alarm(until):
                yield
        except asyncio.CancelledError:
            self._wake()  # it may be on its way out; if not, it calls `placed`
            raise
        except Exception:
            self._wake()
            await self.placed()
            raise
        self._wake()
        await self.placed()

    async def placed(self) -> None:
        """Wait until a run that was paused has a place again."""
        if self._parent:
            await self._parent.placed()
        if self._run.state is State.PAUSED:
            self._waking = self._waking or asyncio.Lock()
            async with self._waking:
                if self._run.state is State.PAUSED:
                    if self._run.parent is None:
                        await self._gate.occupy(self._run)
                    self._become(State.RUNNING)

    def _rest(self) -> None:
        self._busy -= 1
        if self._busy:
            return
        self._resting = True
        if self._run.state is State.RUNNING:
            self._become(State.PAUSED)
        if self._parent:
            self._parent._rest()
        elif self._run.parent is None:
            self._gate.pause(self._run)

    def _wake(self) -> None:
        self._busy += 1
        if self._resting:
            self._resting = False
            if self._parent:
                self._parent._wake()
            else:
                self._gate.unpause(self._run)

    def _become(self, state: State) -> None:
        self._run.state = state
        self._journal.run_changed()
