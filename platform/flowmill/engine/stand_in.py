"""Lets one run do work in the name of another's task, as a batch's shard does on another machine."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, TypeVar

from flowmill.core.codec import Values
from flowmill.core.plan import Node, Scope, Step
from flowmill.core.problem import Conflict
from flowmill.core.run import Record, Run
from flowmill.engine import records
from flowmill.engine.attempt import Attempt
from flowmill.engine.history import History
from flowmill.engine.journal import Journaling
from flowmill.engine.lines import Lines
from flowmill.engine.walk import Walk
from flowmill.stores.runs import RunStore
from flowmill.stores.write import Write

T = TypeVar("T")


class Borrowed:
    """Keeps no records, since the other run's journal is its owner's. Commits and logs as the stand-in."""

    def __init__(self, own: Journaling) -> None:
        self._own = own
        self.encoder, self.commit, self.log, self.fail = own.encoder, own.commit, own.log, own.fail

    @property
    def failure(self) -> BaseException | None:
        return self._own.failure

    def append(self, record: Record, shared: Values | None = None) -> int:
        return 0

    def run_changed(self) -> None: ...

    async def committed(self, ticket: int) -> None:
        await self._own.committed(0)

    async def writes_committed(self) -> None: ...

    async def commit_with(self, write: Write[T], record: Callable[[T], Record]) -> tuple[T, int]:
        raise NotImplementedError("a stand-in has no record to commit a write with")


@asynccontextmanager
async def standing_in(own: Attempt, store: RunStore, run: Run, path: str) -> AsyncIterator[tuple[Node, Scope, Attempt]]:
    """The step at `path` as `run` has it: the journal is replayed up to there, and nothing else is let start."""
    ports, journal = own.walk.ports, Borrowed(own.walk.journal)
    history = History(await records.load(store, ports.sealer, run.id, await store.entries(run.id)))
    arrived: asyncio.Future[tuple[Node, Scope, Attempt]] = asyncio.Future()

    async def turnstile(node: Node, scope: Scope, attempt: Attempt) -> None:
        if isinstance(node, Step) and attempt.path == path:
            arrived.set_result((node, scope, attempt))
        elif not isinstance(node, Step) and attempt.earlier and path.startswith(attempt.path):
            return
        await asyncio.Future()

    if run.state.finished or (past := history.tasks.get(path)) is None or past.record.state.finished:
        raise _gone(path)
    plan, run.inputs = await ports.plan(run.kind, run.name, run.version), history.inputs
    lines = Lines(ports.gate, replace(run, parent=run.id), journal, None)
    walk = Walk(run, plan, history, journal, lines, own.walk.family, ports, [], turnstile=turnstile)
    walking = asyncio.create_task(walk.to_end())
    try:
        either: list[asyncio.Future[Any]] = [arrived, walking]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not arrived.done():
            walking.result()
            raise _gone(path)
        attempt = arrived.result()[2]
        attempt.walk = replace(walk, lines=own.walk.lines, outer=own, turnstile=None)
        yield arrived.result()
    finally:
        walking.cancel()


def _gone(path: str) -> Conflict:
    return Conflict("task-ended", f"the task {path!r} that this was part of has ended", "resume that run")
