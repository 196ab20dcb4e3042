"""The timer: keeps every schedule's next slot in a heap, and sleeps until the first."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from heapq import heapify, heappop, heappush
from typing import TYPE_CHECKING

from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from flowmill.engine.engine import Engine
from flowmill.stores.store import Store
from flowmill.triggers.clock import Clock
from flowmill.triggers.lead import Lead
from flowmill.triggers.ledger import Ledger, Mark, Switch, switch_of
from flowmill.triggers.schedule import Schedule
from flowmill.triggers.sources import Sources
from flowmill.triggers.starter import Starter
from flowmill.triggers.track import GRACE, Track

if TYPE_CHECKING:
    from flowmill.triggers.events import EventServices

BEAT = 200
"""The longest sleep, and so how soon an edit is seen. Marks are saved together, once a beat."""
SHORTEST_SLEEP = 10
"""Slots this close together start together, and their runs share commits."""
AFTER_FAULT = 1000
LAST_SAVE_SECONDS = 2

log = logging.getLogger("flowmill")


class Scheduler:
    """Fires the schedules of a home, unless another process does. Then it stands by to take over.

    A mark is saved after the runs that it speaks of. One that a crash left behind is put right from their ids.
    """

    def __init__(
        self,
        store: Store,
        engine: Engine,
        settings: Settings,
        clock: Clock | None = None,
        services: "EventServices | None" = None,
    ) -> None:
        """`services` are for flows' templates, and to run as a definition's owner."""
        self._store = store
        self._engine = engine
        self._clock = clock or Clock()
        self._lead = Lead(settings)
        self._ledger = Ledger(store)
        self._sources = Sources(store.definitions, settings)
        self._alarm = asyncio.Event()
        # Half of the queue is left to callers, who would be turned away. A slot can wait.
        self._new_starter = partial(Starter, store.runs, engine, settings.max_queued // 2, self._alarm.set, services)
        self._forget()

    def _forget(self) -> None:
        """Another server may move the marks on before this one has the duty again."""
        self._starter = self._new_starter()
        self._tracks: dict[str, Track] = {}
        self._followed: dict[str, tuple[Schedule, Switch]] = {}
        self._heap: list[tuple[int, str]] = []
        self._versions: tuple[int, bytes | None] | None = None
        self._awake = 0
        """Since when slots have been watched without a break."""
        self._looked = 0
        self._offset: int | None = None
        self._next_beat = 0

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        self._lead.take()
        self._engine.observers.append(self._starter.run_ended)
        task = asyncio.create_task(self._work())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            self._engine.observers.remove(self._starter.run_ended)
            try:
                with suppress(FlowmillError, TimeoutError):
                    await asyncio.wait_for(self._save(), LAST_SAVE_SECONDS)
            finally:
                self._forget()
                self._lead.give_up()

    async def _work(self) -> None:
        fault = ""
        while True:
            self._alarm.clear()
            try:
                span, fault = await self._step() if self._lead.take() else BEAT, ""
            except Exception as error:
                if str(error) != fault:
                    log.error("Schedules are held up: %s", error, exc_info=not isinstance(error, FlowmillError))
                span, fault, self._versions = AFTER_FAULT, str(error), None
            await (self._clock.wait(span, self._alarm) if span else asyncio.sleep(0))

    async def _step(self) -> int:
        """Does what is due, and gives how long there is nothing to do."""
        clock, starter = self._clock, self._starter
        now = self._look_at_clock()
        versions = await self._store.definitions.version(), await self._ledger.version()
        if versions != self._versions:
            await self._reload(now)
            self._versions = versions
        await self._advance(now)
        self._looked = now
        await starter.start_some(now)
        if clock.steady() >= self._next_beat:
            self._next_beat = clock.steady() + BEAT
            starter.retry()
            await self._save()
        if starter.has_work:
            return 0
        return min(max(self._heap[0][0] - clock.now(), SHORTEST_SLEEP), BEAT) if self._heap else BEAT

    def _look_at_clock(self) -> int:
        """A jump forward, or a machine's sleep, counts as time in which no server ran."""
        now = self._clock.now()
        offset = now - self._clock.steady()
        if self._offset is None or abs(offset - self._offset) > GRACE:
            self._awake, self._looked, self._versions = now, now, None
            self._followed.clear()
        self._offset = offset
        return now

    async def _reload(self, now: int) -> None:
        starter, tracks = self._starter, self._tracks
        schedules = {each.key: each for each in await self._sources.schedules() if each.source == "schedule"}
        switches, backfills = await self._ledger.switches(), await self._ledger.backfills()
        marks = await self._ledger.marks() if schedules.keys() - tracks.keys() else {}
        for key in tracks.keys() - schedules.keys():
            if self._followed.pop(key, None) or tracks[key].mark.timetable:
                tracks[key].stop()
                tracks[key].backfill.clear()
                starter.backfilled[key].update(backfills.get(key, ()))
                starter.changed.add(tracks[key])
        for key, schedule in schedules.items():
            track = tracks[key] = tracks.get(key) or Track(schedule, marks.get(key) or Mark())
            if self._followed.get(key) != (current := (schedule, switch_of(schedule, switches))):
                if schedule.problem:
                    log.error("The schedule %s cannot be read: %s", schedule.name, schedule.problem)
                track.follow(*current, now, self._looked)
                await self._recover(track, now)
                self._followed[key] = current
                starter.changed.add(track)
            track.backfill = deque(backfills.get(key, ()))
            if track.backfill or track.mark.owed:
                starter.ready[track] = None
        starter.missing.clear()
        self._heap = [(track.due, key) for key, track in tracks.items() if track.due is not None]
        heapify(self._heap)

    async def _recover(self, track: Track, now: int) -> None:
        """Move a mark past the runs that were started after it was last saved."""
        schedule, mark = track.schedule, track.mark
        while track.due is not None and track.due <= now and await self._store.runs.get(schedule.run_id(track.due)):
            track.ran(track.due)
            mark.cursor, mark.run = track.due, schedule.run_id(track.due)
            track.due = schedule.timetable.next(track.due)

    async def _advance(self, now: int) -> None:
        heap, starter = self._heap, self._starter
        while heap and heap[0][0] <= now:
            due, key = heappop(heap)
            track = self._tracks[key]
            track.advance(now, self._awake, busy=await starter.is_busy(track))
            if track.due is not None:
                heappush(heap, (track.due, key))
            starter.changed.add(track)
            if track.mark.owed:
                starter.ready[track] = None
            if due < self._awake:
                await asyncio.sleep(0)  # counting what many schedules missed must not hold up requests

    async def _save(self) -> None:
        starter = self._starter
        if starter.changed:
            await self._ledger.save({track.schedule.key: track.mark for track in starter.changed}, starter.backfilled)
            starter.changed.clear()
            starter.backfilled.clear()
