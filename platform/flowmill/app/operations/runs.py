"""Starting, steering and looking at runs."""

import asyncio
import builtins
from collections.abc import AsyncIterator
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from typing import Literal, NotRequired, TypedDict, cast

from flowmill.app.audit import audited
from flowmill.app.feed import feed
from flowmill.app.inbox import QuestionPage, questions_for
from flowmill.app.operations.keep import KeepOperations
from flowmill.app.reports import describe_run, list_runs
from flowmill.app.views import Json, LogView, RunDetail, RunView, TaskView, epoch, log_view, task_view
from flowmill.app.waits import WaitView, give_answer, waits_of
from flowmill.core.caller import Level
from flowmill.core.definition import Kind
from flowmill.core.ids import derived_id
from flowmill.core.plan import Lane, Plan
from flowmill.core.problem import Conflict, FlowmillError, Overloaded, Unavailable
from flowmill.core.run import Event, Record, Run, State
from flowmill.engine.active import ActiveRun
from flowmill.engine.engine import unknown_run
from flowmill.formats.workflow.compiler import NAMESPACE
from flowmill.stores.runs import LogFilter, RunFilter

POLL = 0.2


class RunPage(TypedDict):
    runs: list[RunView]
    next: str | None
    """Pass it as `before` for the next page."""


class FoundLogView(LogView):
    run: str
    name: str


class LogPage(TypedDict):
    lines: list[FoundLogView]
    next: int | None


class ProgressView(TypedDict):
    label: str
    done: int
    total: int | None
    unit: Literal["items", "bytes", "rows"]
    failed: int
    cost: float | None


class EventView(TypedDict):
    """One of the keys other than `type` is present: the one that `type` names."""

    type: Literal["task", "log", "text", "progress", "run"]
    task: NotRequired[TaskView]
    log: NotRequired[LogView]
    text: NotRequired[str]
    progress: NotRequired[ProgressView]
    run: NotRequired[RunDetail]


class RunOperations(KeepOperations):
    """The outputs in a run's result are whole and unmasked for the token that started it, and masked for others."""

    async def start(
        self,
        name: str,
        inputs: Json | None = None,
        *,
        kind: Kind | None = None,
        wait: bool = True,
        idempotency_key: str | None = None,
    ) -> RunDetail:
        """With an `idempotency_key` that this user has sent before, gives the run that it started then."""
        if idempotency_key is None:
            return await self._answer(await self.begin(name, inputs or {}, kind=kind), wait)
        self._actor.require_run(name)
        user, token = self._actor.origin
        run_id = derived_id(user, "" if self._actor.workflows is None else token, idempotency_key)
        if run_id not in self._mill.engine.active and not await self._mill.store.runs.get(run_id):
            try:
                return await self._answer(await self.begin(name, inputs or {}, kind=kind, run_id=run_id), wait)
            except Conflict as conflict:
                if conflict.code != "run-exists":
                    raise
        run = await self._mill.engine.with_values(await self._mill.runs.locate(run_id))
        if not (run.name == name and self._actor.may_see(run) and await self._was_given(run, inputs or {})):
            raise Conflict("key-reused", "this idempotency key was sent with another request", "use a new key")
        return await (self.result(run_id) if wait else self.get(run_id))

    async def begin(
        self, name: str, inputs: Json, *, kind: Kind | None = None, run_id: str | None = None, plan: Plan | None = None
    ) -> ActiveRun:
        """For a door that follows the run itself. It takes its first step at the caller's next `await`.

        Hand out its id only after `saved()`. `plan` is that of `name`, if the door has just looked it up.
        """
        self._actor.require_run(name)
        if plan is None:
            await self._mill.refresh()
            plan = await self._mill.catalog.plan(kind, name)
        self.check_room(plan.lane(inputs) if self._mill.serving and self._mill.engine.gate.queued else None)
        return await self._mill.engine.start(kind, name, inputs, self._actor.origin, run_id, plan=plan)

    async def result(self, run_id: str) -> RunDetail:
        """Wait for the run's end."""
        run = await self.locate(run_id)
        while not run.state.finished:
            if active := self._mill.engine.following(run.id):
                await active.result()
            else:
                await self._pause()
            run = await self.locate(run.id)
        return await self.get(run.id, whole=True)

    async def get(self, run_id: str, *, whole: bool = False) -> RunDetail:
        """Unless `whole`, a value of 32 KB or more is shown as a note of its size, and secrets are always masked."""
        found = await self.locate(run_id)
        run = await self._mill.runs.get(found.id, whole=whole)
        if whole and run.origin.token and run.origin == self._actor.origin and not run.depth:
            run.outputs = (await self._mill.engine.with_values(found)).outputs
        return await describe_run(self._mill, run)

    async def list(
        self,
        *,
        name: str | None = None,
        kind: Kind | None = None,
        state: State | None = None,
        user: str | None = None,
        parent: str | None = None,
        children: bool = False,
        labels: dict[str, str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        before: str | None = None,
        limit: int = 50,
    ) -> RunPage:
        """Newest first."""
        where = RunFilter(name, kind, state, parent, children, user, None, epoch(since), epoch(until), before, labels)
        runs = await list_runs(self._mill, self.visible(where), limit + 1)
        return RunPage(runs=runs[:limit], next=runs[limit - 1]["id"] if len(runs) > limit else None)

    async def tasks(self, run_id: str, *, whole: bool = False) -> builtins.list[TaskView]:
        run = await self.locate(run_id)
        return [self._task_view(record) for record in await self._mill.runs.tasks(run.id, whole=whole)]

    async def logs(self, run_id: str) -> builtins.list[LogView]:
        return [
            log_view(line) for line in await self._mill.runs.logs((await self.locate(run_id)).id, self._actor.sight)
        ]

    async def search_logs(
        self,
        words: str = "",
        *,
        level: Level | None = None,
        name: str | None = None,
        run: str | None = None,
        task: str | None = None,
        before: int | None = None,
        limit: int = 100,
    ) -> LogPage:
        """Lines that hold all of `words`, newest first: of any run, of a `run` and its children, or of its `task`."""
        self._actor.require("viewer")
        runs = [(await self.locate(run)).id] if run else None
        if runs and not task:
            runs = await self._mill.runs.family(runs[0], self._actor.sight)
        where = LogFilter(words, level, name, before, self._actor.sight, runs, task or None)
        found = await self._mill.store.runs.search_logs(where, limit + 1)
        lines = [FoundLogView(**log_view(each.line), run=each.run, name=each.name) for each in found[:limit]]
        return LogPage(lines=lines, next=found[limit - 1].number if len(found) > limit else None)

    async def follow(self, run_id: str) -> AsyncIterator[EventView]:
        """The run's tasks and log from its start, as they are committed, then its children's log and the run.

        Text and progress are not stored, so they come only from now on and only from this process's runs.
        """
        run, store = await self.locate(run_id), self._mill.store.runs
        entries = lines = 0
        active = self._mill.engine.active.get(run.id)
        with feed(active, lambda event: event.kind != "start") if active else nullcontext(_nothing()) as live:
            while True:
                run = await self.locate(run.id)
                new_entries, new_lines = await store.entries(run.id, entries), await store.logs(run.id, lines)
                entries, lines = entries + len(new_entries), lines + len(new_lines)
                for record in await self._mill.runs.read_tasks(run, new_entries):
                    yield EventView(type="task", task=self._task_view(record))
                for line in new_lines:
                    yield EventView(type="log", log=log_view(line))
                if run.state.finished:
                    break
                if events := await anext(live, None):
                    for view in self._live_views(events, run):
                        yield view
                elif not (await self.locate(run.id)).state.finished:
                    await self._pause()
        for line in await self._mill.runs.children_logs(run.id, self._actor.sight):
            yield EventView(type="log", log=log_view(line))
        yield EventView(type="run", run=await self.get(run.id, whole=True))

    @audited("run.cancel", "run_id")
    async def cancel(self, run_id: str) -> RunDetail:
        run = await self._steerable(run_id)
        await self._mill.engine.cancel(run.id)
        return await self.get(run.id)

    async def label(self, run_id: str, labels: dict[str, str | None]) -> RunDetail:
        """Set labels on a run that has ended. None removes one."""
        run, store = await self._steerable(run_id), self._mill.store
        self._actor.require("runner")  # labels are the team's, and not an outsider's
        for key in (key for key in labels if key.startswith("system.") or key in ("", NAMESPACE)):
            raise FlowmillError("reserved-label", f"the label {key[:60]!r} cannot be set by hand", "rename it")
        if not await store.commit(store.runs.labelling(run.id, self._mill.secrets.redactor.masked(labels))):
            raise Conflict("run-running", f"run {run.id} has not ended", "wait for its end")
        return await self.get(run.id)

    async def waits(self, run_id: str) -> builtins.list[WaitView]:
        """What the run and its children are waiting for: answers, other runs, and times."""
        run = await self.locate(run_id)
        views = [wait.view(self._actor) for wait in await waits_of(self._mill, run)]
        return cast("builtins.list[WaitView]", self._mill.secrets.redactor.masked(views))

    async def questions(self, *, limit: int = 50) -> QuestionPage:
        """The questions of all runs that the actor may answer, oldest first."""
        self._actor.require("viewer")
        return await questions_for(self._mill, self._actor, limit)

    async def unfinished(self) -> dict[str, int]:
        """How many runs are `queued`, `running` and `paused`, children left out."""
        self._actor.require("viewer")
        count, states = self._mill.store.runs.count, (State.QUEUED, State.RUNNING, State.PAUSED)
        return {state.value: await count(self.visible(RunFilter(state=state))) for state in states}

    @audited("run.answer", "run_id", "task")
    async def answer(self, run_id: str, answer: Json, *, task: str | None = None) -> RunDetail:
        """Answer the question that the run, or a child of it, is waiting on. `task` picks one of several."""
        if self._actor.workflows is None:
            self._actor.require("runner")
        run = await self.locate(run_id)
        self._actor.require_run(run.name)
        self._actor.require("runner")  # an outsider is not to approve their own request
        await give_answer(self._mill, self._actor, run, task, answer)
        return await self.get(run.id)

    @audited("run.resume", "run_id")
    async def resume(self, run_id: str, *, latest: bool = False, fresh: bool = False, wait: bool = True) -> RunDetail:
        run = await self._steerable(run_id)
        await self._mill.refresh()
        self.check_room()
        return await self._answer(await self._mill.engine.resume(run.id, latest=latest, fresh=fresh), wait)

    @audited("run.replay", "run_id", "task")
    async def replay(
        self, run_id: str, *, task: str | None = None, latest: bool = False, wait: bool = True
    ) -> RunDetail:
        """A new run on the same inputs. With `task`, what came before that task is taken over and not run again."""
        run = await self._steerable(run_id)
        # The new run's outputs are the actor's to see unmasked, and could repeat what the old one was given.
        if (run.depth or run.origin != self._actor.origin) and await self._mill.runs.holds_secrets(run):
            self._actor.require("editor")
        await self._mill.refresh()
        self.check_room()
        return await self._answer(await self._mill.engine.replay(run.id, task, self._actor.origin, latest=latest), wait)

    @audited("run.prune", "days", "keep")
    async def prune(self, *, days: float, keep: int = 0) -> int:
        """Delete finished runs older than `days`, or not among the last `keep`; 0 sets no limit. Gives how many."""
        self._actor.require("admin")
        return await self._mill.runs.prune(days, keep)

    async def locate(self, run_id: str) -> Run:
        """The run without its values, if the actor may see it."""
        if self._actor.workflows is not None and len(run_id) != 24:
            raise unknown_run(run_id[:60])  # or a prefix would tell which ids exist
        run = await self._mill.runs.locate(run_id, self._actor.sight)
        if not self._actor.may_see(run) or (run.depth and self._actor.workflows is not None):
            raise unknown_run(run_id)
        return run

    def visible(self, where: RunFilter) -> RunFilter:
        if self._actor.workflows is None:
            return replace(where, sight=self._actor.sight)
        return replace(where, token=self._actor.origin.token, children=False, parent=None)

    async def _was_given(self, run: Run, inputs: Json) -> bool:
        """A flow's run holds its inputs read as their types, and with defaults, which may differ from try to try."""
        if run.kind != "flow":
            return run.inputs == inputs
        admit = (await self._mill.catalog.plan(run.kind, run.name, run.version)).admit
        assert admit
        admitted, given = admit(inputs), {key.partition(".")[0] for key in inputs}
        return all(run.inputs.get(key) == admitted.get(key) for key in given)

    def _task_view(self, record: Record) -> TaskView:
        """A limited token is given to outsiders. It sees how far its run has got, but no prompts or documents."""
        is_limited = self._actor.workflows is not None
        return task_view(replace(record, inputs=None, outputs=None, details=None) if is_limited else record)

    async def _steerable(self, run_id: str) -> Run:
        if self._actor.workflows is None:
            self._actor.require("runner")
        run = await self.locate(run_id)
        self._actor.require_steer(run)
        return run

    async def _answer(self, active: ActiveRun, wait: bool) -> RunDetail:
        if not wait:
            return await self.get((await active.saved()).id)
        run, masked = await active.result(), self._mill.secrets.redactor.masked
        is_theirs = (run.origin == self._actor.origin and not run.depth) or not self._actor.origin.token
        run = replace(run, inputs=masked(run.inputs), outputs=run.outputs if is_theirs else masked(run.outputs))
        return await describe_run(self._mill, run)

    def _live_views(self, events: builtins.list[Event], run: Run) -> builtins.list[EventView]:
        views = []
        # A secret could be split between two pieces, so text goes only to whoever may see the outputs unmasked.
        if run.origin == self._actor.origin and (text := "".join(e.data for e in events if e.kind == "text")):
            views.append(EventView(type="text", text=text))
        for latest in {e.data.label: e.data for e in events if e.kind == "progress"}.values():
            views.append(EventView(type="progress", progress=cast(ProgressView, latest._asdict())))
        return views

    def check_room(self, lane: Lane | None = None) -> None:
        gate = self._mill.engine.gate
        if gate.draining:
            raise _shutting_down()
        if self._mill.serving and gate.is_full(self._mill.settings.max_queued, lane):
            cause = f"{gate.running:,} runs are under way and {gate.queued:,} are waiting"
            raise Overloaded("overloaded", cause, "try again shortly, or raise `max-runs` and `max-queued`")

    async def _pause(self) -> None:
        if self._mill.engine.gate.draining:
            raise _shutting_down()
        await asyncio.sleep(POLL)


async def _nothing() -> AsyncIterator[list[Event]]:
    yield []


def _shutting_down() -> Unavailable:
    return Unavailable("shutting-down", "the server is shutting down", "try again once it has restarted")
