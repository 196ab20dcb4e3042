"""What a long-lived process does by itself: fires schedules, resumes runs, follows files, expires old runs."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial

from flowmill.app.installation import join
from flowmill.app.mill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.problem import Conflict, FlowmillError, Problem, Unavailable
from flowmill.core.run import LOCAL, Run
from flowmill.triggers.poller import Poller
from flowmill.triggers.relay import Relay
from flowmill.triggers.scheduler import Scheduler
from flowmill.triggers.streams import Streams

log = logging.getLogger("flowmill")


class Keeper:
    def __init__(self, mill: Flowmill) -> None:
        self._mill = mill
        self._problems: set[Problem] = set()
        self._found_at_start: set[str] = set()
        self._settings_files = self._read_settings_files()

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """On entry, what was left unfinished is in the queue ahead of any new run. On exit, runs are drained."""
        mill = self._mill
        if mill.cluster:
            await join(mill.store, mill.settings)
        await _check_bucket(mill)
        await mill.documents.check_index()
        mill.serving = True
        mill.notices.start()
        self._found_at_start = {run.id for run in await mill.runs.unfinished()}
        chores = [(self._follow_files, 0.5), (self._adopt, 2.0), (mill.secrets.guard_all, 2.0), (self._expire, 60.0)]
        chores.append((partial(_tidy_cache, mill), 60.0))
        await _safely(self._follow_files)
        await _safely(self._adopt)
        try:
            async with _repeating(*chores), self._leading():
                yield
        finally:
            await mill.engine.drain()
            await mill.engine.close()

    def _leading(self) -> AbstractAsyncContextManager[None]:
        if (cluster := self._mill.cluster) is None:
            return self._duties()
        from flowmill.cluster.lead import standing_for_lead

        return standing_for_lead(cluster.temporal, self._duties)

    @asynccontextmanager
    async def _duties(self) -> AsyncIterator[None]:
        mill = self._mill
        async with (
            Scheduler(mill.store, mill.engine, mill.settings, services=mill.services).working(),
            Relay(mill.services, mill.engine, mill.outbox).working(),
            Poller(mill.events).working(),
            Streams(mill.events).working(),
        ):
            yield

    async def _follow_files(self) -> None:
        problems = await self._mill.sync()
        for problem in problems:
            if problem not in self._problems:
                log.warning("%s", problem)
        self._problems = set(problems)
        if (files := self._read_settings_files()) != self._settings_files:
            self._settings_files = files
            log.warning("flowmill.yml or .env has changed. Restart the server for that to take effect")

    def _read_settings_files(self) -> list[bytes]:
        project = self._mill.settings.project
        files = [project / name for name in ("flowmill.yml", ".env")] if project else []
        return [file.read_bytes() for file in files if file.is_file()]

    async def _adopt(self) -> None:
        # A run that someone stops with Ctrl-C beside a running server is not to go on behind their back.
        runs = await self._mill.runs.unfinished()
        if ours := [run for run in runs if run.origin != LOCAL or run.id in self._found_at_start]:
            log.info("Resuming unfinished runs: %d", len(ours))
        # Those in a lane go one by one, to keep their order.
        for run in (run for run in ours if run.lane):
            await self._resume(run)
        await asyncio.gather(*(self._resume(run) for run in ours if not run.lane))

    async def _resume(self, run: Run) -> None:
        try:
            await self._mill.engine.resume(run.id, only_unfinished=True)
        except (Conflict, Unavailable):
            return  # another process was quicker, or the store is down for now
        except FlowmillError as error:
            await self._mill.engine.end_stranded(run, error.problem)
        self._found_at_start.discard(run.id)

    async def _expire(self) -> None:
        mill, keep = self._mill, self._mill.settings.keep_runs
        await mill.runs.prune(mill.settings.keep_days, keep)
        await Operations(mill).files.prune()
        await mill.services.kv.sweep()
        await mill.documents.sweep()
        if days := mill.settings.keep_audit_days:
            await mill.store.commit(mill.store.audit.expiring(time.time() - days * 86400))
        if keep:
            for shelf in ("replies", "threads"):
                await mill.store.commit(mill.store.shelf(shelf).trimming(keep))


@asynccontextmanager
async def working_for_cluster(mill: Flowmill, queues: Sequence[str] = ()) -> AsyncIterator[None]:
    """What `flowmill worker` does. It reads definitions from the store, where servers put the project's files."""
    if mill.cluster is None:
        cause = "a worker is part of a cluster, and FLOWMILL_TEMPORAL is not set"
        raise FlowmillError("no-cluster", cause, "on one machine, `flowmill serve` carries out runs itself")
    from flowmill.cluster.worker import Worker

    await join(mill.store, mill.settings)
    await _check_bucket(mill)
    await mill.documents.check_index()
    await mill.secrets.guard_all()
    mill.notices.start()
    async with (
        _repeating((mill.secrets.guard_all, 2.0), (mill.outbox.refresh, 2.0), (partial(_tidy_cache, mill), 60.0)),
        Worker(mill.cluster, mill.store.runs, mill.settings).working(queues),
    ):
        yield


async def _check_bucket(mill: Flowmill) -> None:
    if mirror := mill.services.mirror:
        await mirror.bucket.check()


async def _tidy_cache(mill: Flowmill) -> None:
    if mirror := mill.services.mirror:
        await mirror.tidy([active.walk.family.root for active in mill.engine.active.values()])


@asynccontextmanager
async def _repeating(*chores: tuple[Callable[[], Awaitable[None]], float]) -> AsyncIterator[None]:
    """Each chore comes with the seconds between its turns."""
    tasks = [asyncio.create_task(_repeat(*chore)) for chore in chores]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    failures = 0
    while True:
        failures = 0 if await _safely(chore) else min(failures + 1, 5)
        await asyncio.sleep(seconds * 2**failures)


async def _safely(chore: Callable[[], Awaitable[None]]) -> bool:
    try:
        await chore()
    except FlowmillError as error:
        log.error("%s", error)
    except Exception:
        log.exception("A background job failed, and will be tried again")
    else:
        return True
    return False
