"""Walks a plan as a run would be walked, and stores nothing of it but what it spent on models."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn, TypeVar

from flowmill.core.codec import Values
from flowmill.core.ids import new_id
from flowmill.core.plan import Plan
from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.run import ROOT, LogLine, Record, Run, State
from flowmill.core.usage import Usage, by_model
from flowmill.engine.encoder import Encoder
from flowmill.engine.gate import Gate
from flowmill.engine.history import History
from flowmill.engine.inbox import Inbox
from flowmill.engine.lines import Lines
from flowmill.engine.ports import Family, Ports
from flowmill.engine.walk import Walk
from flowmill.stores.store import Store
from flowmill.stores.write import Write
from flowmill.triggers.events import Events

T = TypeVar("T")
POLL = "system.poll"


class NoJournal:
    """Drops records and logs. What a task itself writes to the store is committed."""

    def __init__(self, store: Store, encoder: Encoder) -> None:
        self.failure: BaseException | None = None
        self.encoder = encoder
        self._store = store

    def append(self, record: Record, shared: Values | None = None) -> int:
        return 0

    def log(self, line: LogLine) -> None: ...

    def run_changed(self) -> None: ...

    async def committed(self, ticket: int) -> None: ...

    async def writes_committed(self) -> None: ...

    async def commit_with(self, write: Write[T], record: Callable[[T], Record]) -> tuple[T, int]:
        return await self.commit(write), 0

    async def commit(self, write: Write[T], at_once: bool = False) -> T:
        return await self._store.commit(write, at_once)

    def fail(self, error: BaseException) -> None:
        self.failure = error


async def probe(events: Events, run: Run, plan: Plan, inputs: Values) -> Values:
    """The outputs. Raises what failed it. Its tasks have the rights of `run`, and make their files in its folder."""
    services = events.services
    store, settings, redactor = services.store, services.settings, services.secrets.redactor
    journal: Any = NoJournal(store, Encoder(redactor, settings.max_result_mb))
    gate, inbox = Gate(store.runs, 1), Inbox(store.runs, redactor)
    ports = Ports(settings.home, gate, inbox, redactor, services.teams, services.catalog.plan, _no_child, _no_child)
    history = History([Record(ROOT, State.QUEUED, 0, run.created, inputs=inputs)])
    run.state, run.started = State.RUNNING, run.created
    walk = Walk(run, plan, history, journal, Lines(gate, run, journal, None), Family(run.id, []), ports, [])
    try:
        (state, problem, _), outputs = await walk.to_end()
    finally:
        if walk.spent:
            await _keep_spending(store, journal.encoder, run, walk.spent)
    if not state.ok:
        problem = problem or Problem("poll-failed", f"the poll ended as {state}")
        raise FlowmillError(problem.code, problem.cause, problem.fix, problem.at)
    return outputs


async def _keep_spending(store: Store, encoder: Encoder, look: Run, spent: list[Usage]) -> None:
    """As a skipped run of its own, since a look may lead to no other. No trigger or notice hears of it."""
    run = replace(look, id=new_id(), state=State.SKIPPED, finished=time.time(), usage=by_model(spent))
    run.labels = {**look.labels, POLL: "true"}
    first = Record(ROOT, State.QUEUED, 0, run.created, inputs={}, usage=run.usage)
    await store.commit(store.runs.creating(run, [encoder.entry(first)], ()))


async def _no_child(*_: object) -> NoReturn:
    raise FlowmillError("bad-job", "a poll cannot start other runs", "move that to the workflow's tasks")
