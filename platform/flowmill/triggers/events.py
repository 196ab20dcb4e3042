"""Event triggers of both formats: which are on, what is wrong with one, and the run for one event."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from flowmill.access.teams import OWN_RUNS
from flowmill.core.codec import Values
from flowmill.core.ids import derived_id, new_id
from flowmill.core.plan import Plan
from flowmill.core.problem import Conflict, FlowmillError, Problem, Unavailable
from flowmill.core.run import Origin, Run
from flowmill.engine.carrier import Plans
from flowmill.engine.engine import Engine
from flowmill.formats.workflow.jobs import Source
from flowmill.formats.workflow.scope import WorkflowScope
from flowmill.triggers.clock import Clock
from flowmill.triggers.job_firing import JobFiring
from flowmill.triggers.ledger import Ledger, switch_of
from flowmill.triggers.schedule import Schedule
from flowmill.triggers.sources import Sources

if TYPE_CHECKING:
    from typing import Protocol

    from flowmill.formats.flow.base import Context
    from flowmill.formats.flow.services import FlowServices
    from flowmill.triggers.firing import Firing

    class EventServices(FlowServices, Protocol):
        @property
        def catalog(self) -> Plans: ...


ORIGINS = {"webhook": "webhook", "after": "flow trigger", "poll": "poll trigger", "listen": "broker trigger"}
"""Whose the runs of a definition without an owner are."""

COMMIT_PATIENCE = 30.0
"""Seconds for which an event waits for the run that an equal one is starting."""

log = logging.getLogger("flowmill")


class Started(NamedTuple):
    run: str
    is_new: bool = True
    """False if the event had its run already."""
    refusal: Problem | None = None
    """Why the run failed before its first task."""


class Held(Unavailable):
    """The trigger cannot start any run until its definition is put right. The event is not at fault."""


class Events:
    """A trigger is a `Schedule`: a job has `written`, a flow's has `trigger`. It is one object until it is edited."""

    def __init__(self, services: "EventServices", engine: Engine) -> None:
        self.services, self.engine, self.ledger = services, engine, Ledger(services.store)
        self._store = services.store
        self._sources = Sources(self._store.definitions, services.settings)
        self._versions: tuple[int, bytes | None] | None = None
        self._on: list[Schedule] = []

    async def declared(self) -> list[Schedule]:
        """Every job and trigger, also those that are off or follow a timetable."""
        return await self._sources.schedules()

    async def current(self, source: Source, moment: int | None = None) -> list[Schedule]:
        """Those that are on, and within their `start` and `end` at `moment` or now. Cheap unless they have changed."""
        versions = await self._store.definitions.version(), await self.ledger.version()
        if versions != self._versions:
            found, switches = await self.declared(), await self.ledger.switches()
            found = [each for each in found if not (each.trigger and each.trigger[0].disabled)]
            self._on = [
                one for one in found if one.source != "schedule" and not switch_of(one, switches).holds_back(one)
            ]
            self._versions = versions
        now = moment or Clock().now()
        return [
            each for each in self._on if each.source == source and each.timetable.start <= now <= each.timetable.end
        ]

    def room(self) -> int:
        """For new runs. Half of the queue is left to callers, who would be turned away: an event can wait."""
        gate, settings = self.engine.gate, self.services.settings
        if gate.draining or gate.is_full(most_queued := settings.max_queued // 2):
            return 0
        return max(1, settings.max_runs + most_queued - gate.running - gate.queued)

    async def await_turn(self, trigger: Schedule, interval: float, *, overlap: bool) -> None:
        """Until a trigger that polls may look. A restart, an edit or another server does not shorten the wait."""
        if fired := await self.ledger.fired(trigger.key):
            await asyncio.sleep(min(interval, interval - (Clock().now() - fired.time) / 1000))
        while not self.room() or (fired and not overlap and await self._is_unfinished(fired.run)):
            await asyncio.sleep(min(interval, 1))

    async def note_last(self, trigger: Schedule, group: Sequence[Started | None]) -> None:
        """Show the last of these runs as the trigger's. Whoever fires calls it, once for all that it has started."""
        if last := next((each for each in reversed(group) if each and each.is_new), None):
            await self.ledger.note_fired(trigger.key, last.run, is_well=last.refusal is None)

    async def note(self, trigger: Schedule, problem: Problem | None) -> None:
        """Show this as the trigger's error, or with None that it works. Only news is logged and stored."""
        problem = problem and self._masked(problem)
        if problem != await self.ledger.fault(trigger.key):
            if problem:
                log.error("The trigger %s is held up: %s", trigger.name, problem)
            await self.ledger.note_fault(trigger.key, problem)

    async def variables(self, trigger: Schedule, name: str) -> Values:
        """A job's `context-variables` entry of this name, such as `redis://host`, with secrets resolved."""
        run, plan = await self.draft(trigger, "")
        scope = plan.open(run, {}, {})
        assert isinstance(scope, WorkflowScope)
        return scope.variables(name)

    def context(self, trigger: Schedule) -> "Context":
        """For the templates among the properties of a flow's trigger."""
        return self._flow_firing(trigger, {}, None).context

    def run_id(self, trigger: Schedule, event_id: str | None) -> str:
        return new_id() if event_id is None else derived_id("event", trigger.key, event_id)

    def firing(self, trigger: Schedule, event: Values, more: Values | None = None) -> "Firing | JobFiring":
        """`more` is further names for a flow's templates, or further things that a job's run inherits."""
        return self._flow_firing(trigger, event, more) if trigger.trigger else JobFiring(trigger, event, more or {})

    async def fire(
        self,
        trigger: Schedule,
        event: Values,
        event_id: str | None = None,
        *,
        refusal: Problem | None = None,
        more: Values | None = None,
        checked: bool = False,
    ) -> Started | None:
        """Returns once the event's run is committed, or with None if a condition turns the event away.

        `event` is plain values: a job's `$.run['event']`, a flow's `trigger`. One `event_id` has one run. An event
        that cannot be run, or that comes with a `refusal`, leaves one failed run. With `checked`, conditions are
        known to hold. Raises only `Unavailable`, and then the event is to be offered again. Calls may overlap, and
        then share commits.
        """
        if refusal is None:
            try:
                return await self.start(trigger, event, event_id, more=more, checked=checked)
            except Unavailable:
                raise
            except FlowmillError as error:
                refusal = error.problem
        run = await self._refused_run(trigger, self.run_id(trigger, event_id))
        inherited = self.firing(trigger, event, more).inherited
        try:
            await self.engine.refuse(run, trigger.inputs, inherited, self._masked(refusal))
        except Conflict:
            return Started(run.id, is_new=False)
        return Started(run.id, refusal=refusal)

    async def start(
        self,
        trigger: Schedule,
        event: Values,
        event_id: str | None = None,
        *,
        more: Values | None = None,
        checked: bool = False,
    ) -> Started | None:
        """As `fire`, but what is wrong with the event is raised, and leaves no run."""
        run_id, firing = self.run_id(trigger, event_id), self.firing(trigger, event, more)
        if event_id is not None and await self._exists(run_id):
            return Started(run_id, is_new=False)
        draft, _ = await self.draft(trigger, run_id, of_target=True)
        if not (checked or await firing.is_wanted()):
            return None
        lane = None if trigger.overlap or trigger.source == "poll" else derived_id("trigger", trigger.key)
        try:
            await (await firing.start(self.engine, draft.origin, run_id, lane)).saved()
        except Conflict as conflict:
            if conflict.code != "run-exists":
                raise
            await self._await_commit(run_id)
            return Started(run_id, is_new=False)
        return Started(run_id)

    async def draft(self, trigger: Schedule, run_id: str, *, of_target: bool = False) -> tuple[Run, Plan]:
        """A run of the definition that has the trigger, with the rights that the trigger gives. It is not stored."""
        kind, name = (trigger.target_kind, trigger.target) if of_target else (trigger.kind, trigger.owner)
        try:
            plan, origin = await self.services.catalog.plan(kind, name), await self._origin(trigger)
            standing = await self.services.teams.admit(plan, origin)
        except Unavailable:
            raise
        except FlowmillError as error:
            await self.note(trigger, problem := error.problem)
            raise Held(problem.code, problem.cause, problem.fix, problem.at) from None
        run = Run(run_id, plan.kind, plan.name, plan.revision, plan.version, time.time(), origin=origin)
        run.account, run.project, run.audience, run.guard, _ = standing
        run.labels = dict(plan.labels)
        return run, plan

    async def _origin(self, trigger: Schedule) -> Origin:
        return await self.services.teams.trigger_origin(trigger.kind, trigger.owner, Origin(ORIGINS[trigger.source]))

    async def _refused_run(self, trigger: Schedule, run_id: str) -> Run:
        """Also of a target that cannot be started. Only the trigger's owner, if it has one, sees such a run."""
        try:
            return (await self.draft(trigger, run_id, of_target=True))[0]
        except Held:
            owner = await self.services.teams.owner_of(trigger.kind, trigger.owner)
            kind, version = trigger.target_kind or "workflow", await self._store.definitions.version()
            run = Run(run_id, kind, trigger.target, 0, version, time.time(), account=owner)
            run.origin, run.audience = Origin(owner or ORIGINS[trigger.source]), owner and OWN_RUNS
            return run

    async def _exists(self, run_id: str) -> bool:
        return await self._store.runs.get(run_id) is not None

    async def _is_unfinished(self, run_id: str) -> bool:
        run = await self._store.runs.get(run_id)
        return run is not None and not run.state.finished

    async def _await_commit(self, run_id: str) -> None:
        """An id is taken a moment before its run is stored, and that run's commit may yet fail."""
        deadline = time.monotonic() + COMMIT_PATIENCE
        while not await self._exists(run_id):
            if time.monotonic() > deadline:
                raise Unavailable("store-unavailable", f"run {run_id} has not been stored", "send the event again")
            await asyncio.sleep(0.01)

    def _masked(self, problem: Problem) -> Problem:
        mask = self.services.secrets.redactor.mask
        return replace(problem, cause=mask(problem.cause), fix=mask(problem.fix))

    def _flow_firing(self, trigger: Schedule, event: Values, more: Values | None) -> "Firing":
        from flowmill.triggers.firing import Firing

        assert trigger.trigger
        return Firing(*trigger.trigger, self.services, event, more)
