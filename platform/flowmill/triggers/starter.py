"""Starts the runs that schedules are owed, each when its turn has come and there is room."""

import logging
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING

from flowmill.core.problem import Conflict, FlowmillError, NotFound, Problem, Unavailable
from flowmill.core.run import Origin, Run
from flowmill.engine.active import ActiveRun
from flowmill.engine.engine import Engine
from flowmill.formats.workflow.scope import TRIGGER
from flowmill.stores.runs import RunStore
from flowmill.triggers.clock import to_moment
from flowmill.triggers.ledger import Reason
from flowmill.triggers.track import Track

if TYPE_CHECKING:
    from flowmill.triggers.events import EventServices

SCHEDULER = Origin("scheduler")
AT_ONCE = 100
"""Runs that start between two looks at the clock."""

log = logging.getLogger("flowmill")


class Starter:
    def __init__(
        self,
        runs: RunStore,
        engine: Engine,
        most_queued: int,
        wake: Callable[[], None],
        services: "EventServices | None",
    ) -> None:
        self.ready: dict[Track, None] = {}
        """Those that may have something to start, the longest waiting first."""
        self.changed: set[Track] = set()
        self.backfilled: defaultdict[str, set[int]] = defaultdict(set)
        self.missing: set[Track] = set()
        """Those whose target was not found. It is not looked for again until the catalog changes."""
        self._runs = runs
        self._engine = engine
        self._most_queued = most_queued
        self._wake = wake
        self._services = services
        self._waiting: dict[Track, None] = {}
        self._behind: dict[str, Track] = {}

    @property
    def has_work(self) -> bool:
        return bool(self.ready) and not self._engine.gate.is_full(self._most_queued)

    def run_ended(self, run: Run) -> None:
        if track := self._behind.pop(run.id, None):
            self.ready[track] = None
            self._wake()

    def retry(self) -> None:
        """Look again at those that wait: nothing tells us when the store is back, or another process ends a run."""
        self.ready |= self._waiting
        self._waiting.clear()
        self._behind.clear()

    async def is_busy(self, track: Track) -> bool:
        """Whether its last run is unfinished. One that has ended is forgotten, and so not looked up again."""
        if not await self._is_unfinished(track.mark.run):
            track.mark.run = ""
        return bool(track.mark.run)

    async def _is_unfinished(self, run_id: str) -> bool:
        if (active := self._engine.active.get(run_id)) and not active.task.done():
            return True  # which only spares a read: the run may be anywhere
        run = await self._runs.get(run_id) if run_id else None
        return run is not None and not run.state.finished

    async def start_some(self, now: int) -> None:
        """A slot stays owed until its run is on disk."""
        started = []
        for track in list(islice(self.ready, AT_ONCE)):
            if not self.has_work:
                break
            del self.ready[track]
            self._waiting[track] = None  # until it is known to have nothing left
            if (slot := await self._turn(track)) is not None and (active := await self._start(track, slot, now)):
                started.append((track, slot, active))
        for track, slot, active in started:
            try:
                await active.saved()
            except (Unavailable, Conflict):
                continue
            track.mark.run, track.began = active.run.id, now
            self._settle(track, slot)

    async def _turn(self, track: Track) -> int | None:
        """The slot that may start now. Those that are due come before a backfill's."""
        ahead = [] if track.schedule.overlap else [track.mark.run]
        if not track.mark.owed:
            if not track.backfill:
                del self._waiting[track]
                return None
            ahead.append(track.backfill_run)
        for run_id in ahead:
            if await self._is_unfinished(run_id):
                self._behind[run_id] = track
                return None
        return (track.mark.owed or track.backfill)[0]

    async def _start(self, track: Track, slot: int, now: int) -> ActiveRun | None:
        schedule = track.schedule
        if run := await self._runs.get(run_id := schedule.run_id(slot)):
            track.mark.run = track.mark.run if run.state.finished else run_id
            self._settle(track, slot)
            return None
        if track in self.missing:
            self._broke(track, track.mark.problem)
            return None
        inherited = {TRIGGER: {"schedule": schedule.name, "slot": to_moment(slot, schedule.timetable.zone)}}
        try:
            origin = SCHEDULER
            if self._services:
                origin = await self._services.teams.trigger_origin(schedule.kind, schedule.owner, origin)
            if schedule.trigger:
                return await self._start_flow(track, slot, now, origin)
            return await self._engine.start(
                schedule.target_kind, schedule.target, schedule.inputs, origin, run_id, inherited
            )
        except FlowmillError as error:
            if isinstance(error, Unavailable) or error.code == "run-exists":
                return None
            if isinstance(error, NotFound):
                self.missing.add(track)
            self._broke(track, error.problem)
            return None

    async def _start_flow(self, track: Track, slot: int, now: int, origin: Origin) -> ActiveRun | None:
        from flowmill.triggers.flow_schedules import firing_of

        assert self._services
        schedule = track.schedule
        if slot in track.mark.owed and schedule.longest_delay is not None and now - slot > schedule.longest_delay:
            self._settle(track, slot, "missed")
        elif await (firing := firing_of(schedule, slot, self._services)).is_wanted():
            return await firing.start(self._engine, origin, schedule.run_id(slot))
        else:
            self._settle(track, slot, "unmet")
        return None

    def _settle(self, track: Track, slot: int, no_run: Reason | None = None) -> None:
        if no_run:
            track.passed_over(slot, no_run)
        else:
            track.ran(slot)
        if track.backfill and track.backfill[0] == slot:
            self.backfilled[track.schedule.key].add(track.backfill.popleft())
            track.backfill_run = track.schedule.run_id(slot)
        self.changed.add(track)
        self._waiting.pop(track, None)
        if track.mark.owed or track.backfill:
            self.ready[track] = None

    def _broke(self, track: Track, problem: Problem | None) -> None:
        """A backfill waits for the repair."""
        is_news = problem is not None and problem.plain() != (track.mark.problem and track.mark.problem.plain())
        if is_news:
            log.error("The schedule %s cannot start its run: %s", track.schedule.name, problem)
        if is_news or track.mark.owed:
            track.mark.problem = problem
            track.broke()
            self.changed.add(track)
