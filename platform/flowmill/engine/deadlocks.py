"""Finds child runs that wait for a turn which can never come, because its holders wait for their parents' turns."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import Context

from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.core.run import UNFINISHED, Run, State
from flowmill.stores.runs import RunFilter, RunStore

LOOK_EVERY = 1.0
"""Seconds."""


class Deadlock(FlowmillError):
    """Ends a run's wait for its turn."""


class Deadlocks:
    """It goes by the store, so every process picks the same run to give way."""

    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._waits: dict[str, asyncio.Timeout] = {}
        self._doomed: dict[str, list[str]] = {}
        self._watch: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def watching(self, run: Run) -> AsyncIterator[None]:
        """Ends the run's wait for its turn, with an error, if it is the one to give way."""
        try:
            async with asyncio.timeout(None) as self._waits[run.id]:
                self._watch = self._watch or asyncio.create_task(self._look(), context=Context())
                yield
        except TimeoutError:
            names = " and ".join(map(repr, self._doomed[run.id]))
            cause = f"{run.name!r} could never get its turn: the runs of {names} hold every turn, and wait for one"
            fix = "start one of them without waiting for it, or lift its `concurrency` limit"
            raise Deadlock("deadlock", cause, fix) from None
        finally:
            del self._waits[run.id]
            self._doomed.pop(run.id, None)
            if self._watch and not self._waits:
                self._watch.cancel()
                self._watch = None

    async def _look(self) -> None:
        seen: dict[str, list[str]] = {}
        while True:
            await asyncio.sleep(LOOK_EVERY)
            with suppress(Unavailable):
                found = [await self._store.find(RunFilter(state=each, children=True), 2**31) for each in UNFINISHED]
                before, seen = seen, giving_way({run.id: run for runs in found for run in runs})
                # Seen once, it may be a free turn that its run has yet to take.
                for run_id in (before.keys() & seen.keys() & self._waits.keys()) - self._doomed.keys():
                    self._doomed[run_id] = seen[run_id]
                    self._waits[run_id].reschedule(0)


def giving_way(unfinished: Mapping[str, Run]) -> dict[str, list[str]]:
    """The queued runs that are to fail, by id, each with the names of the runs that wait for each other."""
    holders = [run for run in unfinished.values() if run.lane and run.state is not State.QUEUED]
    below: dict[str, list[Run]] = {run.id: [] for run in holders}
    for run in unfinished.values():
        if run.lane and run.state is State.QUEUED:
            for above in below.keys() & _ancestors(run, unfinished):
                below[above].append(run)
    stuck = {run.lane for run in holders}
    while True:
        waits = {run: [each for each in below[run] if each.lane in stuck] for run in below}
        moving = {run.lane for run in holders if not waits[run.id]}
        awaited = {each.lane for run in holders if run.lane in stuck for each in waits[run.id]}
        if stuck == (stuck := (stuck - moving) & awaited):
            break
    if not (ring := [run for run in holders if run.lane in stuck]):
        return {}
    youngest = max(ring, key=lambda run: (run.created, run.id))
    return {run.id: sorted({each.name for each in ring}) for run in waits[youngest.id]}


def _ancestors(run: Run, unfinished: Mapping[str, Run]) -> Iterator[str]:
    while run.parent and run.parent in unfinished:
        run = unfinished[run.parent]
        yield run.id
