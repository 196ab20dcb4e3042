"""Starts, resumes and cancels runs, and sees that each has one owner."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from flowmill.core.codec import Values, encode
from flowmill.core.definition import Kind
from flowmill.core.ids import new_id
from flowmill.core.plan import Plan
from flowmill.core.problem import Conflict, FlowmillError, NotFound
from flowmill.core.run import ROOT, Record, Run, State
from flowmill.core.settings import Settings
from flowmill.core.usage import by_model
from flowmill.engine import records
from flowmill.engine.active import ActiveRun
from flowmill.engine.history import FRESH, INHERITED, LATEST, History
from flowmill.engine.journal import Journal
from flowmill.engine.walk import Walk
from flowmill.stores.runs import RunFilter
from flowmill.stores.store import Store

MAX_DEPTH = 32
INBOX_INTERVAL = 0.2
CANCEL_PATIENCE = 10.0


class Plans(Protocol):
    async def plan(self, kind: Kind | None, name: str, version: int | None = None) -> Plan:
        """As of that version of the catalog, by default the latest. With no kind, whatever runs under the name."""


class Engine:
    def __init__(self, store: Store, plans: Plans, sealer: records.Sealer, settings: Settings) -> None:
        self.active: dict[str, ActiveRun] = {}
        self._store = store
        self._plans = plans
        self._sealer = sealer
        self._settings = settings
        self._resuming: set[str] = set()
        self._inbox: asyncio.Task[None] | None = None

    async def start(self, kind: Kind | None, name: str, inputs: Values) -> ActiveRun:
        plan = await self._plans.plan(kind, name)
        return self._begin(Run(new_id(), plan.kind, name, plan.revision, plan.version, time.time()), plan, inputs)

    async def resume(self, run_id: str, *, latest: bool = False, fresh: bool = False) -> ActiveRun:
        """Go on with a run that was interrupted, or restart one that failed or was cancelled.

        `latest` moves what is left of it to today's definitions. `fresh` makes the failed tasks' calls again
        even if their results were kept.
        """
        run = await self._stored(run_id)
        if run.parent:
            raise Conflict("run-is-child", f"run {run.id} is part of another run", f"flowmill runs resume {run.parent}")
        if run.state.ok:
            raise _already_finished(run)
        plan = await self._plans.plan(run.kind, run.name, None if latest else run.version)
        restart = {LATEST: plan.version != run.version, FRESH: fresh} if run.state.finished or latest else None
        run.restarts += restart is not None
        return await self._take_over(run, plan, restart)

    async def cancel(self, run_id: str) -> Run:
        """Returns once the run has stopped, whichever process has it, or after `CANCEL_PATIENCE` if that one hangs."""
        run = await self._stored(run_id)
        if run.state.finished:
            raise _already_finished(run)
        await self._store.runs.request_cancel(run_id)
        deadline = time.monotonic() + CANCEL_PATIENCE
        while not run.state.finished and time.monotonic() < deadline:
            if active := self.active.get(run_id):
                active.cancel()
                await active.result()
            elif run_id in self._resuming or not await self._cancel_stranded(run):
                await asyncio.sleep(INBOX_INTERVAL / 4)
            run = await self._stored(run_id)
        if run.state.finished and run.state is not State.CANCELLED:
            raise _already_finished(run)
        await self._cancel_stranded_children(run)
        return run

    async def unfinished(self) -> list[Run]:
        """Runs that a crash or a shutdown left with nobody to carry them on."""
        runs = await self._store.runs.unowned()
        return [run for run in runs if run.id not in self.active and run.id not in self._resuming]

    async def with_values(self, run: Run, *, whole: bool = True) -> Run:
        """Fill in a stored run's inputs and outputs. Unless `whole`, each large value is left as a `Blob`."""
        runs = self._store.runs
        first, *last = await records.load(runs, self._sealer, run.id, await runs.ends(run.id), whole=whole)
        run.inputs = first.inputs or {}
        if last and last[0].path == ROOT:
            run.outputs = last[0].outputs or {}
        return run

    async def close(self) -> None:
        """Stop every run where it is, to be resumed later."""
        tasks = [active.task for active in self.active.values()] + ([self._inbox] if self._inbox else [])
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _begin(
        self, run: Run, plan: Plan, inputs: Values, inherited: Values | None = None, parent: Walk | None = None
    ) -> ActiveRun:
        first = Record(ROOT, State.QUEUED, 0, run.created, inputs=inputs, details=inherited and {INHERITED: inherited})
        journal = self._journal(run, new=True)
        journal.append(first)
        return self._activate(run, plan, History([first]), journal, parent)

    async def _take_over(
        self, run: Run, plan: Plan, restart: Values | None, parent: Walk | None = None, inputs: Values | None = None
    ) -> ActiveRun:
        """With `restart`, void the run's failures. With `inputs` that differ from its own, void all of it."""
        if run.id in self.active or run.id in self._resuming:
            raise _still_running(run)
        self._resuming.add(run.id)
        try:
            if not await self._store.runs.claim(run):
                raise _still_running(run)
            history = await self._history(run)
            journal = self._journal(run, new=False)
            cancelled = run.id in await self._store.runs.cancel_requests()
            if restart is not None:
                renewed = inputs if inputs is not None and encode(inputs) != encode(history.inputs) else None
                marker = Record(ROOT, State.QUEUED, 0, time.time(), inputs=renewed, details=restart)
                journal.append(marker)
                history.add(marker)
            run.version, run.revision = plan.version, plan.revision
            active = self._activate(run, plan, history, journal, parent)
            if cancelled:
                active.cancel()
            return active
        finally:
            self._resuming.discard(run.id)

    def _activate(self, run: Run, plan: Plan, history: History, journal: Journal, parent: Walk | None) -> ActiveRun:
        run.inputs = history.inputs
        spent = [usage for past in history.tasks.values() for usage in past.usage]
        folder: Callable[[], Path] = parent.folder if parent else lambda: self._settings.home / "runs" / run.id
        listeners = parent.listeners if parent else []
        walk = Walk(run, plan, history, journal, folder, self._sealer.mask, self._run_child, listeners, spent)
        active = self.active[run.id] = ActiveRun(walk)
        active.task.add_done_callback(lambda _: self._retire(active))
        if self._inbox is None or self._inbox.done():
            self._inbox = asyncio.create_task(self._read_inbox())
        return active

    def _retire(self, active: ActiveRun) -> None:
        del self.active[active.run.id]
        if not active.task.cancelled():
            active.task.exception()  # a store fault, which leaves the run among `unfinished`; its waiters get it

    async def _run_child(
        self, parent: Walk, run_id: str, kind: Kind, name: str, inputs: Values, inherited: Values, may_exist: bool
    ) -> Run:
        above = parent.run
        if above.depth >= MAX_DEPTH:
            cause = f"workflows call each other more than {MAX_DEPTH} deep"
            raise FlowmillError("too-deep", cause, "give the task that calls back a `condition` that ends it")
        plan = await self._plans.plan(kind, name, above.version)
        run = await self._store.runs.get(run_id) if may_exist else None
        if run is None:
            run = Run(run_id, kind, name, plan.revision, plan.version, time.time(), parent=above.id)
            run.depth, run.restarts = above.depth + 1, above.restarts
            active = self._begin(run, plan, inputs, inherited, parent)
        elif run.restarts >= above.restarts:
            if run.state.finished:
                return await self.with_values(run)
            active = await self._take_over(run, plan, None, parent)
        elif run.state.ok and encode(inputs) == encode((await self._history(run)).inputs):
            return await self.with_values(run)
        else:
            restart = {LATEST: plan.version != run.version, FRESH: parent.history.fresh, INHERITED: inherited}
            run.restarts = above.restarts
            active = await self._take_over(run, plan, restart, parent, inputs)
        try:
            return await active.result()
        except asyncio.CancelledError:
            if not parent.cancelled:
                raise
            active.cancel()
            return await active.result()

    async def _cancel_stranded(self, run: Run) -> bool:
        if not await self._store.runs.claim(run):
            return False
        spent = [usage for past in (await self._history(run, whole=False)).tasks.values() for usage in past.usage]
        run.state, run.finished, run.usage = State.CANCELLED, time.time(), by_model(spent)
        journal = self._journal(run, new=False)
        journal.run_changed()
        await journal.flush()
        return True

    async def _cancel_stranded_children(self, run: Run) -> None:
        for state in (State.QUEUED, State.RUNNING):
            for child in await self._store.runs.find(RunFilter(parent=run.id, state=state), limit=2**31):
                if child.id not in self.active and await self._cancel_stranded(child):
                    await self._cancel_stranded_children(child)

    async def _read_inbox(self) -> None:
        while self.active:
            await asyncio.sleep(INBOX_INTERVAL)
            for run_id in await self._store.runs.cancel_requests():
                if active := self.active.get(run_id):
                    active.cancel()

    def _journal(self, run: Run, *, new: bool) -> Journal:
        return Journal(self._store, run, records.Encoder(self._sealer, self._settings.max_result_mb), new=new)

    async def _history(self, run: Run, *, whole: bool = True) -> History:
        runs = self._store.runs
        return History(await records.load(runs, self._sealer, run.id, await runs.entries(run.id), whole=whole))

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


def _still_running(run: Run) -> Conflict:
    return Conflict("run-running", f"run {run.id} is still running", f"wait, or `flowmill runs cancel {run.id}`")
