"""Finds the jobs and triggers in stored definitions."""

import asyncio
from urllib.parse import quote

from flowmill.core.definition import Definition, Kind
from flowmill.core.ids import derived_id
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from flowmill.formats.cron import parse_cron
from flowmill.formats.times import parse_moment, parse_zone
from flowmill.formats.workflow import spec_of
from flowmill.formats.workflow.jobs import FREQUENCY, POLL_SECONDS, Job
from flowmill.formats.workflow.specs import Runnable
from flowmill.stores.definitions import DefinitionStore
from flowmill.triggers.clock import from_moment
from flowmill.triggers.outbox import OWNERS
from flowmill.triggers.schedule import FOR_EVER, Every, Off, Schedule, Timetable


class Sources:
    """Reads each revision once."""

    def __init__(self, definitions: DefinitionStore, settings: Settings) -> None:
        self._definitions, self._settings = definitions, settings
        self._known: dict[tuple[Kind, str, int], list[Schedule]] = {}

    async def schedules(self) -> list[Schedule]:
        known = {}
        for kind in OWNERS:
            for definition in await self._definitions.current(kind):
                key = (kind, definition.name, definition.revision)
                known[key] = self._known[key] if key in self._known else schedules_of(definition, self._settings)
                if known[key] and key not in self._known:
                    await asyncio.sleep(0)  # parsing a large catalog must not hold up requests
        self._known = known
        return [schedule for found in known.values() for schedule in found]


def schedules_of(definition: Definition, settings: Settings | None = None) -> list[Schedule]:
    """Never raises: a definition that no longer reads gives one schedule, with its `problem`."""
    kind, name, context = definition.kind, definition.name, definition.body.get("context")
    if kind == "flow" and definition.body.get("triggers"):
        from flowmill.triggers.flow_schedules import schedules_of_flow

        return schedules_of_flow(definition, settings)
    if kind not in OWNERS or not (definition.body.get("jobs") or (isinstance(context, dict) and FREQUENCY in context)):
        return []
    try:
        runnable = spec_of(definition)
        assert isinstance(runnable, Runnable)
        return [_from_job(job, runnable, definition) for job in runnable.all_jobs()]
    except FlowmillError as error:
        return [Schedule(kind, name, "jobs", kind, name, problem=error.problem)]


def _from_job(job: Job, runnable: Runnable, definition: Definition) -> Schedule:
    kind, name = definition.kind, definition.name
    if mistake := next(job.mistakes(lambda *_: job.at, runnable.timezone), None):
        return Schedule(kind, name, job.name, kind, name, problem=mistake)
    off: dict[Off, bool] = {"disabled": not job.enabled, "inactive": not runnable.is_active()}
    target = job.target or name
    return Schedule(
        kind,
        name,
        job.name,
        target_kind=job.type or (kind if target == name else None),
        target=target,
        timetable=_timetable(job, runnable),
        when=_when(job, name),
        inputs=job.context,
        overlap=job.source not in ("schedule", "poll") if job.overlap is None else job.overlap,
        missed=job.missed,
        off=tuple(reason for reason, holds in off.items() if holds),
        written=(runnable, job),
        source=job.source,
    )


def _when(job: Job, owner: str) -> str:
    """It holds no key and no password."""
    if job.webhook:
        return f"POST /hooks/{quote(owner)}/KEY"
    if job.after:
        after = job.upstream()
        return (" and " if after.window else " or ").join(after.workflows)
    if job.poll:
        return f"{job.poll.type} every {job.interval or POLL_SECONDS:.10g} s"
    if job.listen:
        return job.listen.partition("?")[0]
    return job.cron or (f"every {job.interval:.10g} s" if job.interval else "")


def _timetable(job: Job, runnable: Runnable) -> Timetable:
    zone = parse_zone(job.timezone or runnable.timezone)
    start = from_moment(parse_moment(job.start, zone)) if job.start else 0
    end = from_moment(parse_moment(job.end, zone, is_end=True)) if job.end else FOR_EVER
    if job.source != "schedule":
        return Timetable(None, zone, start, end)
    if job.interval is None:
        return Timetable(parse_cron(job.cron or "", job.dialect), zone, start, end)
    # Each has a phase of its own, or all jobs with one interval would start in the same instant.
    period, phase = round(job.interval * 1000), int(derived_id(runnable.name, job.name), 16)
    return Timetable(Every(period, start if job.start else phase % period), zone, start, end)
