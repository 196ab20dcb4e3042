"""Follows runs that other processes carry out. One look at the store serves them all."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import NamedTuple

from flowmill.core.problem import Unavailable
from flowmill.core.run import State
from flowmill.stores.handover import Handover

QUICKEST, SLOWEST, WHILE_PAUSED = 0.02, 0.25, 1.0
"""Seconds between looks. They grow further apart while nothing changes."""
IDLE_SHARE = 10
"""A pause is this many times as long as the last look, so that a busy store is asked less often."""


class Watch(NamedTuple):
    run_id: str
    state: State
    hear: Callable[[bytes], None] | None


class Watcher:
    def __init__(self, handover: Handover) -> None:
        self._handover = handover
        self._watches: dict[asyncio.Future[State | None], Watch] = {}
        self._looking: asyncio.Task[None] | None = None
        self._pause = QUICKEST

    async def change(self, run_id: str, state: State, hear: Callable[[bytes], None] | None = None) -> State | None:
        """The run's next state, or None if it is gone. Meanwhile `hear` gets what is announced under its id."""
        changed: asyncio.Future[State | None] = asyncio.Future()
        self._watches[changed], self._pause = Watch(run_id, state, hear), QUICKEST
        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(self._keep_looking(), context=Context())
        try:
            return await changed
        finally:
            del self._watches[changed]

    async def close(self) -> None:
        if self._looking:
            self._looking.cancel()
            await asyncio.wait([self._looking])

    async def _keep_looking(self) -> None:
        looked_at_all = took = 0.0
        while self._watches:
            await asyncio.sleep(max(self._pause, min(IDLE_SHARE * took, WHILE_PAUSED)))
            self._pause = min(self._pause * 1.2, SLOWEST)
            if at_all := time.monotonic() - looked_at_all > WHILE_PAUSED:
                looked_at_all = time.monotonic()
            due = {changed: watch for changed, watch in self._watches.items() if at_all or watch.state != State.PAUSED}
            start = time.monotonic()
            with suppress(Unavailable):
                await self._look(due)
            took = time.monotonic() - start

    async def _look(self, due: dict[asyncio.Future[State | None], Watch]) -> None:
        # The states first: all that was announced before a run's end is then there to take.
        states = await self._handover.states([watch.run_id for watch in due.values()]) if due else {}
        if hearers := {watch.run_id: watch.hear for watch in due.values() if watch.hear}:
            for channel, news in await self._handover.news(list(hearers)):
                hearers[channel](news)
                self._pause = QUICKEST
        for changed, watch in due.items():
            if states.get(watch.run_id) is not watch.state and not changed.done():
                changed.set_result(states.get(watch.run_id))
