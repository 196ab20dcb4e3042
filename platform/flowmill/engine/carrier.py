"""Carries out this process's runs and those that they start, and sees that each has one owner."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import Context
from dataclasses import replace
from typing import Protocol

from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.ids import derived_id, new_id
from flowmill.core.plan import Plan, Standing
from flowmill.core.problem import Conflict, FlowmillError, Unavailable
from flowmill.core.run import ROOT, SAMPLES, Origin, Record, Run, State
from flowmill.core.settings import Settings
from flowmill.engine import records
from flowmill.engine.active import ActiveRun
from flowmill.engine.attempt import ChildCall
from flowmill.engine.encoder import Encoder
from flowmill.engine.gate import Gate
from flowmill.engine.history import FRESH, INHERITED, SCHEDULE, History
from flowmill.engine.inbox import CANCEL, Inbox
from flowmill.engine.journal import Journal, Witness
from flowmill.engine.lines import Lines
from flowmill.engine.ports import Family, Perform, Ports, SharedFiles
from flowmill.engine.walk import Walk
from flowmill.engine.warden import Warden
from flowmill.stores.runs import LostRun
from flowmill.stores.store import Store

MAX_DEPTH = 32
RETRY_OF = "system.retryOf"


class Plans(Protocol):
    async def plan(self, kind: Kind | None, name: str, version: int | None = None) -> Plan:
        """As of that version of the catalog, by default the latest. With no kind, whatever runs under the name."""


class Carrier:
    _gate_type = Gate

    def __init__(self, store: Store, plans: Plans, warden: Warden, sealer: records.Sealer, settings: Settings) -> None:
        self.active: dict[str, ActiveRun] = {}
        self.gate = self._gate_type(store.runs, settings.max_runs)
        self.observers: list[Callable[[Run], None]] = []
        """Each is called when a run's end has been committed, and must not raise or block."""
        self.witness: Witness = lambda run: None
        self._inbox = Inbox(store.runs, sealer)
        self._ports = Ports(
            settings.home, self.gate, self._inbox, sealer, warden, plans.plan, self._run_child, self._start_apart
        )
        self._store = store
        self._plans = plans
        self._warden = warden
        self._sealer = sealer
        self._settings = settings
        self._claiming: set[str] = set()
        self._watching: asyncio.Task[None] | None = None
        self._closed = False

    def share_files(self, files: SharedFiles) -> None:
        self._ports = replace(self._ports, files=files)

    def rewire(self, perform: Perform, inbox: Inbox) -> None:
        """From the next run on, tasks' work goes through `perform`, and their answers come from `inbox`."""
        self._inbox, self._ports = inbox, replace(self._ports, perform=perform, inbox=inbox)

    async def with_values(self, run: Run, *, whole: bool = True) -> Run:
        """Fill in a stored run's inputs and outputs. Unless `whole`, each large value is left as a `Blob`."""
        runs = self._store.runs
        first, *last = await records.load(runs, self._sealer, run.id, await runs.ends(run.id), whole=whole)
        run.inputs = first.inputs or {}
        if last and last[0].path == ROOT:
            run.outputs = last[0].outputs or {}
        return run

    def following(self, run_id: str) -> ActiveRun | None:
        """The run, if this process will hear of its end without asking."""
        return self.active.get(run_id)

    async def drain(self) -> None:
        """For a server that is stopping."""
        await self.gate.drain(self._settings.drain_seconds)

    async def close(self) -> None:
        """Stop every run where it is, to be resumed later."""
        self._closed = True
        while self.active or self._claiming or (self._watching and not self._watching.done()):
            tasks = [active.task for active in self.active.values()] + ([self._watching] if self._watching else [])
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, asyncio.sleep(0.001 if self._claiming else 0), return_exceptions=True)

    def _new_run(
        self,
        plan: Plan,
        inputs: Values,
        origin: Origin,
        standing: Standing,
        run_id: str | None,
        labels: Mapping[str, str],
    ) -> Run:
        self._check_open()
        if run_id in self.active:
            raise Conflict("run-exists", f"run {run_id} already exists", f"flowmill runs show {run_id}")
        run = Run(run_id or new_id(), plan.kind, plan.name, plan.revision, plan.version, time.time(), origin=origin)
        run.account, run.project, run.audience, run.guard, _ = standing
        run.lane, run.labels = (lane := plan.lane(inputs)) and lane.key, {**plan.labels, **labels}
        return run

    def _begin(
        self,
        run: Run,
        plan: Plan,
        inputs: Values,
        details: Values | None,
        call: ChildCall | None = None,
        copied: Sequence[Record] = (),
    ) -> ActiveRun:
        first = Record(ROOT, State.QUEUED, 0, run.created, inputs=inputs, details=details)
        journal = Journal(self._store, run, (call and call.encoder) or self._encoder(), self.witness, new=True)
        with nullcontext() if call else self._sealer.holding():
            for record in (first, *copied):
                journal.append(record)
            return self._activate(run, plan, History([first, *copied]), journal, call.attempt.walk if call else None)

    async def _take_over(
        self, run: Run, plan: Plan, restart: Values | None, parent: Walk | None = None, inputs: Values | None = None
    ) -> ActiveRun:
        """With `restart`, void the run's failures. With `inputs` too, start it over on those."""
        if self._has(run):
            raise _still_running(run)
        with self._holding(run), nullcontext() if parent else self._sealer.holding():
            # Read first, so that a journal which cannot be read is left as it was.
            history = History(await self._records(run))
            if not await self._claim(run, history.length):
                raise _still_running(run)
            history.was_paused = run.state is State.PAUSED and restart is None
            journal = Journal(self._store, run, self._encoder(), self.witness, new=False)
            cancelled = await self._inbox.has(run.id, CANCEL)
            if restart is not None:
                marker = Record(ROOT, State.QUEUED, 0, time.time(), inputs=inputs, details=restart)
                journal.append(marker)
                history.add(marker)
            run.version, run.revision = plan.version, plan.revision
            run.state, run.finished, run.error = State.QUEUED, None, None
            journal.run_changed()
            active = self._activate(run, plan, history, journal, parent)
            if cancelled:
                active.cancel()
            return active

    async def _claim(self, run: Run, length: int) -> bool:
        return await self._store.runs.claim(run, length)

    def _walk(self, run: Run, plan: Plan, history: History, journal: Journal, parent: Walk | None) -> Walk:
        run.inputs, run.is_short = history.inputs, plan.is_short
        family = parent.family if parent else Family(run.id, [])
        lines, budget = (
            Lines(self.gate, run, journal, parent.lines if parent else None),
            parent.budget if parent else None,
        )
        return Walk(run, plan, history, journal, lines, family, self._ports, history.spent(), budget)

    def _activate(self, run: Run, plan: Plan, history: History, journal: Journal, parent: Walk | None) -> ActiveRun:
        walk = self._walk(run, plan, history, journal, parent)
        active = self.active[run.id] = ActiveRun(walk, journal, self._reschedule)
        active.task.add_done_callback(lambda _: self._retire(active))
        if self._watching is None or self._watching.done():
            watch = self._inbox.watch(lambda: bool(self.active), self._cancel_if_active)
            self._watching = asyncio.create_task(watch, context=Context())  # or it would hold this run's secrets
        return active

    def _retire(self, active: ActiveRun) -> None:
        if self.active.get(active.run.id) is active:
            del self.active[active.run.id]
        self.gate.leave(active.run, active.size)
        # An exception is a store fault, which leaves the run among `unfinished`. Whoever waits for it hears of it.
        if not active.task.cancelled() and active.task.exception() is None:
            for observer in self.observers:
                observer(active.run)

    async def _run_child(self, parent: Walk, call: ChildCall) -> Run:
        _check_depth(parent.run.depth + 1)
        try:
            # It may have outlived a store fault that stopped its parent.
            child = self.active.get(call.id) or await self._child(parent, call)
            if isinstance(child, Run):
                return child
            child.walk.budget = call.attempt.budget  # a task may have a narrower one than its run
            return await child.result_for(call.attempt)
        except (Unavailable, LostRun) as fault:
            parent.journal.fail(fault)  # not the task's failure: the child is unfinished, and so is its parent
            raise

    async def _child(self, parent: Walk, call: ChildCall) -> ActiveRun | Run:
        above = parent.run
        plan = await self._plans.plan(call.kind, call.name, call.version or above.version)
        run = await self._store.runs.get(call.id) if call.may_exist else None
        standing = await self._warden.admit_call(plan, parent.plan, above)
        call = call._replace(inherited=standing.handed_down(call.inherited))
        if run is None:
            inputs = plan.admit(call.inputs) if plan.admit else call.inputs
            run = self._new_run(plan, inputs, above.origin, standing, call.id, call.labels)
            run.parent, run.depth, run.restarts = above.id, above.depth + 1, above.restarts
            if not plan.revision and call.attempt.samples:  # a built-in workflow reads what its caller names
                run.labels[SAMPLES] = call.attempt.samples
            run.lane = run.lane if (lane := plan.lane(inputs)) and lane.for_children else None
            return self._begin(run, plan, inputs, {INHERITED: call.inherited} if call.inherited else None, call)
        if run.restarts >= above.restarts:
            return await (self.with_values(run) if run.state.finished else self._take_over(run, plan, None, parent))
        if run.is_settled and not call.renewed:
            return await self.with_values(run)
        restart = {FRESH: parent.history.fresh, INHERITED: call.inherited}
        run.restarts = above.restarts
        return await self._take_over(run, plan, restart, parent, call.inputs if call.renewed else None)

    async def _start_apart(self, starter: Walk, call: ChildCall) -> None:
        plan = await self._plans.plan(call.kind, call.name, call.version or starter.run.version)
        standing = await self._warden.admit_call(plan, starter.plan, starter.run)
        inputs = plan.admit(call.inputs) if plan.admit else call.inputs
        details = {INHERITED: standing.handed_down(call.inherited)}
        await self._begin_once(starter, plan, standing, call.id, inputs, call.labels, details)

    async def _reschedule(self, walk: Walk) -> bool:
        """Start the run that takes a failed one's place, if it may have one."""
        run, retry, history = walk.run, walk.reschedule, walk.history
        if retry is None or run.parent or history.generation >= retry.max_runs:
            return False
        schedule = [time.time() + (retry.reschedule or 0), history.generation + 1]
        details = {INHERITED: history.inherited, SCHEDULE: schedule}
        successor = derived_id(run.id, RETRY_OF, str(run.restarts))
        standing, labels = Standing(run.account, run.project, run.audience, run.guard), {**run.labels, RETRY_OF: run.id}
        await self._begin_once(walk, walk.plan, standing, successor, history.inputs, labels, details)
        return True

    async def _begin_once(
        self,
        starter: Walk,
        plan: Plan,
        standing: Standing,
        run_id: str,
        inputs: Values,
        labels: Mapping[str, str],
        details: Values,
    ) -> None:
        if run_id not in self.active and await self._store.runs.get(run_id) is None:
            run = self._new_run(plan, inputs, starter.run.origin, standing, run_id, labels)
            run.depth = starter.run.depth + (SCHEDULE not in details)
            _check_depth(run.depth)
            await self._begin(run, plan, inputs, details).saved()

    def _cancel_if_active(self, run_id: str) -> None:
        if active := self.active.get(run_id):
            active.cancel()

    def _has(self, run: Run) -> bool:
        return run.id in self.active or run.id in self._claiming

    @contextmanager
    def _holding(self, run: Run) -> Iterator[None]:
        """The store cannot tell two claims of one process apart, so this keeps them one at a time."""
        self._check_open()
        self._claiming.add(run.id)
        try:
            yield
        finally:
            self._claiming.discard(run.id)

    def _check_open(self) -> None:
        if self._closed:
            raise Unavailable("shutting-down", "Flowmill is shutting down", "try again once it has restarted")

    def _encoder(self) -> Encoder:
        return Encoder(self._sealer, self._settings.max_result_mb)

    async def _records(self, run: Run, *, whole: bool = True) -> list[Record]:
        runs = self._store.runs
        return await records.load(runs, self._sealer, run.id, await runs.entries(run.id), whole=whole)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        cause = f"workflows call each other more than {MAX_DEPTH} deep"
        raise FlowmillError("too-deep", cause, "give the task that calls back a `condition` that ends it")


def _still_running(run: Run) -> Conflict:
    return Conflict("run-running", f"run {run.id} is still running", f"wait, or `flowmill runs cancel {run.id}`")
