"""What can be asked of the engine: to start, replay, resume, answer and cancel runs."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.plan import Plan
from flowmill.core.problem import Conflict, FlowmillError, NotFound, Problem
from flowmill.core.run import LOCAL, ROOT, UNFINISHED, Origin, Record, Run, State
from flowmill.core.usage import by_model
from flowmill.engine.active import ActiveRun
from flowmill.engine.carrier import Carrier
from flowmill.engine.history import FRESH, INHERITED, History
from flowmill.engine.inbox import CANCEL
from flowmill.engine.replay import records_before
from flowmill.stores.runs import RunFilter

REPLAY_OF = "system.replayOf"
CANCEL_PATIENCE = 10.0


class Engine(Carrier):
    async def start(
        self,
        kind: Kind | None,
        name: str,
        inputs: Values,
        origin: Origin = LOCAL,
        run_id: str | None = None,
        inherited: Values | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        version: int | None = None,
        lane: str | None = None,
        plan: Plan | None = None,
    ) -> ActiveRun:
        """If `run_id` is taken, nothing happens: this or the wait for the run raises a `Conflict`, `run-exists`.

        Runs with the same `lane` take turns, unless their plan gives them a lane of its own.
        `plan` is that of `name`, if the caller has just looked it up.
        """
        plan = plan or await self._plans.plan(kind, name, version)
        standing = await self._warden.admit(plan, origin)
        if files := self._ports.files:
            await files.fetch_named(inputs)
            if run_id:  # a trigger may have put the event's files in its folder
                await files.save(run_id)
        inputs = plan.admit(inputs) if plan.admit else inputs
        run = self._new_run(plan, inputs, origin, standing, run_id, labels or {})
        run.lane = run.lane or lane
        return self._begin(run, plan, inputs, {INHERITED: inherited} if inherited else None)

    async def refuse(self, run: Run, inputs: Values, inherited: Values, problem: Problem) -> None:
        """Store a new run as one that failed before its first task. Raises a `Conflict` if its id is taken."""
        first = Record(ROOT, State.QUEUED, 0, run.created, inputs=inputs, details={INHERITED: inherited})
        try:
            entry = self._encoder().entry(first)
        except FlowmillError:  # what it inherits is what cannot be stored
            entry = self._encoder().entry(Record(ROOT, State.QUEUED, 0, run.created, inputs=inputs))
        run.state, run.finished, run.error = State.FAILED, run.created, problem
        creating = self._store.runs.creating(run, [entry], ())
        await self._store.commit(self._store.together(creating, *filter(None, [self.witness(run)])))

    async def start_over(self, run_id: str, inputs: Values, inherited: Values | None = None) -> ActiveRun:
        """Walk a run again, in whatever state, on new inputs and today's definitions. Equal calls are not repeated."""
        run = await self._stored(run_id)
        plan = await self._plans.plan(run.kind, run.name)
        await self._warden.admit(plan, run.origin)
        run.restarts += 1
        return await self._take_over(run, plan, {INHERITED: inherited or {}}, inputs=inputs)

    async def replay(self, run_id: str, task: str | None, origin: Origin = LOCAL, *, latest: bool = False) -> ActiveRun:
        """A new run on the same inputs. With `task`, it takes over what the old one did before that task."""
        old = await self._stored(run_id)
        plan = await self._plans.plan(old.kind, old.name, None if latest else old.version)
        journal = await self._records(old)
        history = History(journal)
        copied = records_before(task, journal, history) if task else []
        first = History(journal[:1]) if task else history
        standing = await self._warden.admit(plan, origin)
        if old.audience:  # it holds what the old run did
            standing = standing._replace(audience=old.audience, guard=old.guard)
        run = self._new_run(plan, first.inputs, origin, standing, None, {**old.labels, REPLAY_OF: old.id})
        return self._begin(run, plan, first.inputs, {INHERITED: first.inherited}, copied=copied)

    async def answer(self, run_id: str, key: str, answer: Any) -> None:
        """Give a waiting task its answer, by the `key` of its question, whichever process has the run."""
        if not await self._inbox.post(run_id, key, answer):
            raise Conflict("already-answered", "the question has had its answer", f"flowmill runs show {run_id}")

    async def resume(
        self, run_id: str, *, latest: bool = False, fresh: bool = False, only_unfinished: bool = False
    ) -> ActiveRun:
        """Go on with a run that was interrupted, or restart one that failed or was cancelled.

        `latest` moves what is left of it to today's definitions. `fresh` makes the failed tasks' calls again
        even if their results were kept.
        """
        run = await self._stored(run_id)
        if run.parent:
            raise Conflict("run-is-child", f"run {run.id} is part of another run", f"flowmill runs resume {run.parent}")
        if run.is_settled or (only_unfinished and run.state.finished):
            raise _already_finished(run)
        plan = await self._plans.plan(run.kind, run.name, None if latest else run.version)
        if latest:
            await self._warden.admit(plan, run.origin)
        restart = {FRESH: fresh} if run.state.finished or latest else None
        run.restarts += restart is not None
        if self._ports.files and not self._store.handover:
            await self._ports.files.fetch(run.id)
        return await self._take_over(run, plan, restart)

    async def cancel(self, run_id: str) -> Run:
        """Returns once the run has stopped, whichever process has it, or after `CANCEL_PATIENCE` if that one hangs."""
        run = await self._stored(run_id)
        if run.state.finished:
            raise _already_finished(run)
        await self._inbox.post(run_id, CANCEL)
        deadline = time.monotonic() + CANCEL_PATIENCE
        while not run.state.finished and time.monotonic() < deadline:
            if active := self.active.get(run_id):
                active.cancel()
                await active.result()
            elif not await self.end_stranded(run):
                await self._leave_to_owner(run)
            run = await self._stored(run_id)
        if run.state.finished and run.state is not State.CANCELLED:
            raise _already_finished(run)
        await self._cancel_stranded_children(run)
        return run

    async def unfinished(self, among: Sequence[str] | None = None) -> list[Run]:
        """Runs that a crash or a shutdown left with nobody to carry them on."""
        return [run for run in await self._store.runs.unowned(among) if not self._has(run)]

    async def end_stranded(self, run: Run, problem: Problem | None = None) -> bool:
        """Fail with `problem`, or else cancel, a run that nobody is carrying on. False if somebody is."""
        if self._has(run):
            return False
        with self._holding(run):
            history = History(await self._records(run, whole=False))
            if not await self._claim(run, history.length):
                return False
            run.state, run.error = State.FAILED if problem else State.CANCELLED, problem
            run.finished, run.usage = time.time(), by_model(history.spent())
            ending = self._store.runs.appending(run, (), (), update=True)
            await self._store.commit(self._store.together(ending, *filter(None, [self.witness(run)])))
            return True

    async def _leave_to_owner(self, run: Run) -> None:
        await asyncio.sleep(0.05)

    async def _cancel_stranded_children(self, run: Run) -> None:
        for child in await self._unfinished_children(run):
            if await self.end_stranded(child):
                await self._cancel_stranded_children(child)

    async def _unfinished_children(self, run: Run) -> list[Run]:
        found = [await self._store.runs.find(RunFilter(parent=run.id, state=each), 2**31) for each in UNFINISHED]
        return list({child.id: child for children in found for child in children}.values())

    async def _stored(self, run_id: str) -> Run:
        if active := self.active.get(run_id):
            await active.saved()
        if run := await self._store.runs.get(run_id):
            return run
        raise unknown_run(run_id)


def unknown_run(run_id: str) -> NotFound:
    return NotFound("unknown-run", f"there is no run {run_id!r}", "`flowmill runs list` shows the runs")


def _already_finished(run: Run) -> Conflict:
    cause = f"run {run.id} had already finished, as {run.state}"
    return Conflict("run-finished", cause, f"flowmill runs show {run.id}")
