"""Jobs that are started once, however often their task is."""

import asyncio
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from flowmill.connectors.sql.bigquery.connection import Connection, refusal
from flowmill.core.caller import Level
from flowmill.core.codec import Values, encode
from flowmill.core.ids import derived_id, digest
from flowmill.core.problem import Conflict, FlowmillError
from flowmill.core.run import Run

Job = Any
"""A `QueryJob`, `LoadJob`, `ExtractJob` or `CopyJob`."""

FIRST_LOOK, SLOWEST_LOOK = 0.1, 10.0
SHORT_JOB = 1.0
"""Seconds that are not worth pausing the run for."""
CANCEL_SECONDS = 10
RESULTS_LAST = timedelta(hours=23)
ROUND = "flowmill-round"


class Task(Protocol):
    """What a job needs of the engine's `Attempt`."""

    @property
    def run(self) -> Run: ...

    @property
    def idempotency_key(self) -> str: ...

    @property
    def round(self) -> int: ...

    @property
    def is_stopped(self) -> bool: ...

    def folder(self) -> Path: ...

    def note(self, name: str, value: Any) -> None: ...

    def log(self, level: Level, message: str) -> None: ...

    def announce(self) -> None: ...

    async def settle(self) -> None: ...

    def waiting(self) -> AbstractAsyncContextManager[None]: ...


class Jobs:
    def __init__(self, connection: Connection, task: Task, location: str | None, labels: Values, *, wait: bool) -> None:
        self._wait = wait
        self._connection, self._client, self._task, self._location = connection, connection.client, task, location
        ours = {"flowmill-run": task.run.id, "flowmill-workflow": task.run.name, ROUND: str(task.round)}
        if project := task.run.labels.get("system.project"):
            ours["flowmill-project"] = project
        self._labels = labels | {key: re.sub(r"[^a-z0-9_-]", "_", text.lower())[:63] for key, text in ours.items()}

    async def run(self, start: Callable[..., Job], config: Any, *what: Any, name: Any = None) -> Job:
        """Start a job with the client's method `start(*what)`, or find the one that an earlier attempt started.

        The job is known by `name`, or else by all that it is given. A cancel or a timeout of the task cancels it; a
        shutdown leaves it running.
        """
        known_by = digest(encode(name or [repr(what), config.to_api_repr()]))
        config.labels = self._labels
        for number in count():
            job_id = f"flowmill_{derived_id(self._task.idempotency_key, known_by)}_{number}"
            # The inputs are on disk first, so a resumed task comes to the same id.
            self._task.note("job", job_id)
            self._task.announce()
            await self._task.settle()
            found: list[Job] = []
            try:
                await self._start(found, start, what, config, job_id)
                if self._wait:
                    found[:] = await self._ended(found)
            except asyncio.CancelledError:
                if self._task.is_stopped:
                    await self._cancel(found)
                raise
            if not self._is_spent(found[0]):
                break
        return _unless_failed(found[0])

    async def wait_for(self, names: list[str]) -> list[Job]:
        """Jobs that others started, as `[project:][location.]id`. They run on if this wait is given up."""
        jobs = []
        for name in names:
            if not (parts := re.fullmatch(r"(?:([a-z][\w.:-]*):)?(?:([\w-]+)\.)?([\w-]+)", name, re.ASCII)):
                raise FlowmillError("bad-value", f"{name[:100]!r} is not a job's id", "write project:location.id")
            project, location, job_id = parts.groups()
            jobs.append(await self._connection.call(self._client.get_job, job_id, project, location or self._location))
        return [_unless_failed(job) for job in await self._ended(jobs)]

    async def _start(self, found: list[Job], start: Callable[..., Job], what: Any, config: Any, job_id: str) -> None:
        """Leaves the job in `found`, even if the caller is cancelled meanwhile."""

        def begin(**retry: Any) -> None:
            found.append(start(*what, job_config=config, job_id=job_id, location=self._location, **retry))

        try:
            await self._connection.call(begin)
        except Conflict as error:
            # Outside the US and the EU a job is found only by its location, which the refusal names.
            place = re.search(rf":([\w-]+)\.{job_id}", error.problem.cause)
            location = place[1] if place else self._location
            found.append(await self._connection.call(self._client.get_job, job_id, location=location))

    async def _ended(self, jobs: list[Job]) -> list[Job]:
        """Once all are done, or one has failed."""
        jobs, pause = list(jobs), FIRST_LOOK

        async def look(until: Callable[[], bool]) -> bool:
            nonlocal pause
            while any(job.state != "DONE" for job in jobs) and not any(map(_has_failed, jobs)):
                if until():
                    return False
                await asyncio.sleep(pause := min(pause * 1.3, SLOWEST_LOOK))
                for index, job in enumerate(jobs):
                    if job.state != "DONE":
                        jobs[index] = await self._connection.call(self._client.get_job, job)
            return True

        clock = asyncio.get_running_loop().time
        patience = clock() + SHORT_JOB
        if not await look(lambda: clock() >= patience):
            async with self._task.waiting():
                await look(lambda: False)
        return jobs

    async def _cancel(self, found: list[Job]) -> None:
        def cancel(**retry: Any) -> None:
            for job in found:
                self._client.cancel_job(job, **retry)

        try:
            await asyncio.wait_for(self._connection.call(cancel), CANCEL_SECONDS)
        except (FlowmillError, TimeoutError):
            self._task.log("warning", "BigQuery did not confirm the cancel, so the job may still be running")

    def _is_spent(self, job: Job) -> bool:
        """Whether it is of no more use: it failed in an earlier try, or BigQuery has dropped its rows."""
        if _has_failed(job):
            return bool(job.labels.get(ROUND) != self._labels[ROUND])
        is_read = job.job_type == "query" and job.statement_type == "SELECT" and job.ended and job.destination
        return bool(is_read and job.destination.dataset_id[0] == "_" and datetime.now(UTC) - job.ended > RESULTS_LAST)


def facts(job: Job) -> Values:
    """What a task's result tells of a job."""
    known: Values = {"job": f"{job.project}:{job.location}.{job.job_id}"}
    if job.job_type == "query":
        known |= {"bytes": job.total_bytes_processed, "bytes-billed": job.total_bytes_billed, "cached": job.cache_hit}
        known["affected"] = job.num_dml_affected_rows
    elif job.job_type == "load":
        known["count"] = job.output_rows
    return known


def _has_failed(job: Job) -> bool:
    return bool(job.state == "DONE" and job.error_result)


def _unless_failed(job: Job) -> Job:
    if _has_failed(job):
        raise refusal(job.error_result.get("reason"), f"{job.error_result.get('message')} (job {facts(job)['job']})")
    return job
