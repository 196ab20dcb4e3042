"""Takes runs from Temporal, and drives each until it ends or only waits."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import compress

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from flowmill.cluster.engine import CHILDREN, LONG, SHARDS, SHORT, USUAL_QUEUE, ClusterEngine, Drive
from flowmill.cluster.workflows import DRIVE
from flowmill.core.plan import check_queue
from flowmill.core.problem import Conflict, Unavailable
from flowmill.core.settings import Settings
from flowmill.engine.active import ActiveRun
from flowmill.engine.lines import LOOK_AGAIN, STAY
from flowmill.stores.runs import RunStore

TICK = 0.5
LINGER = 2.0
"""Seconds for which an idle run stays in memory, and the shortest wait that is worth leaving it for."""
LOOK_EVERY = 10.0
"""Seconds that a run which must look for what it awaits spends in memory, and then as many out of it."""
LONGEST_REST = 86400.0
UNTOLD_AFTER, TOLD_AT_ONCE = 15.0, 16
SHARDS_AT_ONCE, CHILDREN_AT_ONCE = 3, 10_000

log = logging.getLogger("flowmill")


class Worker:
    def __init__(self, engine: ClusterEngine, runs: RunStore, settings: Settings) -> None:
        self._engine, self._runs, self._settings = engine, runs, settings
        self._drives: dict[str, Drive] = {}

    @asynccontextmanager
    async def working(self, queues: Sequence[str]) -> AsyncIterator[None]:
        """On exit it takes no more, lets calls in flight finish, and leaves its runs to the other workers at once."""
        for queue in queues:
            check_queue(queue)
        engine, most = self._engine, max(self._settings.max_runs, 1)
        slots = {LONG: most, SHORT: most, CHILDREN: CHILDREN_AT_ONCE, SHARDS: SHARDS_AT_ONCE}
        places = {(queue or USUAL_QUEUE) + kind: slots[kind] for queue in queues or [""] for kind in slots}

        async def drain() -> None:
            await engine.gate.drain(self._settings.drain_seconds, finish=0, also=lambda: bool(engine.active))
            await engine.close()

        async with engine.temporal.working(self.drive, places, drain):
            telling = asyncio.create_task(self._tell_the_untold())
            try:
                yield
            finally:
                telling.cancel()

    @activity.defn(name=DRIVE)
    async def drive(self, run_id: str) -> float | None:
        """Gives None once the run has ended, and otherwise the seconds until it is to be driven again."""
        beating = asyncio.create_task(_beat())
        try:
            return await self._drive(run_id, activity.info().current_attempt_scheduled_time.timestamp())
        except asyncio.CancelledError:
            log.warning("Temporal gave this worker up for dead, and run %s goes to another", run_id)
            return 0
        except Conflict:
            return TICK  # it changed hands, or changed as it was read
        except Unavailable as error:
            if self._engine.gate.draining:
                return 0
            log.warning("%s", error.problem.cause)
            raise ApplicationError(error.code, category=ApplicationErrorCategory.BENIGN) from None
        finally:
            beating.cancel()

    async def _drive(self, run_id: str, lease: float) -> float | None:
        engine = self._engine
        if earlier := self._drives.get(run_id):  # Temporal gave it up for dead, and chose us again
            await _stop(earlier)
        run, ticket = await asyncio.gather(self._runs.get(run_id), engine.handover.ticket(run_id))
        if run is None or ticket is None:
            return None
        if not run.state.finished:
            if engine.gate.draining:
                return TICK
            drive = self._drives[run_id] = await engine.take_up(run, ticket, lease)
            try:
                wake = await _until_idle(drive.walked[0]) if drive.walked else None
            finally:
                await _stop(drive)
                if self._drives.get(run_id) is drive:
                    del self._drives[run_id]
            if wake is not None:
                return 0 if await engine.handover.park(run) else min(max(wake - time.time(), 0), LONGEST_REST)
        await engine.after_end(run)
        return None

    async def _tell_the_untold(self) -> None:
        """Whoever made these due could not tell Temporal, or may not have."""
        while True:
            await asyncio.sleep(UNTOLD_AFTER / 3)
            with suppress(Unavailable):
                while await self._tell_some():
                    pass

    async def _tell_some(self) -> bool:
        """A few, by chance, since every worker is at it and a Temporal that is slow must not be given more to do."""
        handover, temporal = self._engine.handover, self._engine.temporal
        due = await handover.untold(UNTOLD_AFTER, 500)
        some, start = random.sample(list(due), min(len(due), TOLD_AT_ONCE)), time.monotonic()
        told = await asyncio.gather(*(temporal.wake(run_id, due[run_id].queue) for run_id in some))
        await handover.told(list(compress(some, told)), UNTOLD_AFTER + time.monotonic() - start)
        return all(told) and len(due) > len(some)


async def _until_idle(active: ActiveRun) -> float | None:
    """Gives None once the run has ended, or else when it next has something to do."""
    lines, idle = active.walk.lines, 0.0
    while not (await asyncio.wait([active.task], timeout=TICK))[0]:
        idle, alarms = (idle + TICK) * lines.is_idle, lines.alarms.values()
        if idle >= (LOOK_EVERY if LOOK_AGAIN in alarms else LINGER) and STAY not in alarms:
            wake = min(time.time() + LOOK_EVERY if alarm == LOOK_AGAIN else alarm for alarm in alarms)
            if wake > time.time() + LINGER and active.task.cancel():
                return wake
    if active.task.cancelled():
        return 0
    active.task.result()
    return None


async def _stop(drive: Drive) -> None:
    if tasks := [active.task for active in drive.walked if not active.task.done()]:
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.wait(tasks)


async def _beat() -> None:
    while True:
        await asyncio.sleep(TICK)  # first, so that a short run costs no heartbeat
        activity.heartbeat()
