"""One attempt at a task: what the task may ask of the engine, and the record that comes of it."""

import time
from asyncio import CancelledError, Future
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from flowmill.core.caller import Caller, Level, Progress
from flowmill.core.codec import Values, encode
from flowmill.core.definition import Kind
from flowmill.core.ids import derived_id, digest
from flowmill.core.problem import Problem
from flowmill.core.run import Record, Run, State, run_folder
from flowmill.core.usage import Usage, by_model, total
from flowmill.engine.history import CHILD, RENEWED, WRITE, Past
from flowmill.engine.records import Encoder
from flowmill.stores.write import Write

if TYPE_CHECKING:
    from flowmill.engine.walk import Branch, Walk

T = TypeVar("T")


class ChildCall(NamedTuple):
    id: str
    kind: Kind
    name: str
    inputs: Values
    inherited: Values
    encoder: Encoder
    may_exist: bool
    renewed: bool
    """What an earlier attempt's child read is out of date."""


class Attempt(Caller):
    """A task that only computes needs none of this. One that reaches outside goes through `once`, `write`,
    `run_child` or `settle`, and so never runs ahead of the journal."""

    def __init__(self, walk: "Walk", branch: "Branch", path: str, past: Past | None) -> None:
        self.usage = []
        self.path = path
        self.number = past.record.attempt + 1 if past else 1
        self.started = time.time()
        self.inputs: Values | None = None
        self.announced = self.warned = False
        self.warning: Problem | None = None
        self.budget = walk.budget
        self.walk = walk
        self._branch = branch
        self._past = past
        self._renewed = False
        self._results: Values | None = None
        self._details: Values | None = None

    @property
    def run(self) -> Run:
        return self.walk.run

    async def settle(self) -> None:
        """Wait until all that this task depends on is committed. Call it before anything leaves the process."""
        # An item's start goes unrecorded: it would double the loop's commits, and say nothing that a resume needs.
        if self._results or not (self.announced or (self._branch.is_item and not self._renewed)):
            self.announce()
        self._branch.called_out = True
        await self.walk.journal.committed(self._branch.ticket)
        if self.walk.ports.gate.holding:
            await Future()  # until the shutdown cancels us

    async def once(self, request: Any, call: Callable[[], Awaitable[T]]) -> T:
        """Make a call that costs money or has an effect, unless this task already has the result of `request`.

        `request` is a plain value that holds all that the result depends on; the result must be plain too.
        The result is kept even if the task then fails.
        """
        key = digest(encode(request))
        if self._past and key in self._past.results:
            result: T = self._past.results[key].value
            return result
        await self.settle()
        result = await self.in_flight(call())
        self._results = {**(self._results or {}), key: result}
        return result

    async def in_flight(self, call: Awaitable[T]) -> T:
        """Await a call whose result will be kept, and which a shutdown should therefore wait for."""
        gate = self.walk.ports.gate
        gate.calls += 1
        try:
            return await call
        finally:
            gate.calls -= 1

    async def commit(self, write: Write[T]) -> T:
        """Commit a write that needs no record, because the task finds it in the store when it runs again."""
        return await self.walk.journal.commit(write)

    @asynccontextmanager
    async def waiting(self) -> AsyncIterator[None]:
        """For a long wait. If nothing else of the run is at work, the run is paused and gives up its place."""
        await self.settle()
        lines, leaving = self.walk.family.lines, False
        lines.rest()
        try:
            yield
        except CancelledError:
            leaving = True
            raise
        finally:
            await lines.wake(wait=not leaving)

    async def write(self, request: Any, prepare: Callable[[], Awaitable[Write[T]]]) -> T:
        """Commit a change to the store together with its record, so that it happens once. One write per task.

        `prepare` is not called if the write has already happened. `request` and the result are as for `once`.
        """
        key = WRITE + digest(encode(request))
        if self._past and (kept := self._past.write(key, self._branch.floor)):
            result: T = kept.value
            return result
        write = await prepare()
        self.save()
        path, number, started, inputs = self.path, self.number, self.started, self.inputs
        result, ticket = await self.walk.journal.commit_with(
            write, lambda value: Record(path, State.RUNNING, number, started, inputs=inputs, results={key: value})
        )
        self._branch.ticket = max(self._branch.ticket, ticket)
        self.announced, self.inputs = True, None
        return result

    async def see_own_writes(self) -> None:
        """Call it before reading the store: the run's last writes may still be on their way to it."""
        await self.walk.journal.writes_committed()

    async def run_child(self, kind: Kind, name: str, inputs: Values, inherited: Values) -> Run:
        """Run a definition to its end as this task's child, going on with the one that an earlier attempt began."""
        child_id = derived_id(self.run.id, self.walk.name, self.path, kind, name)
        self.note(CHILD, child_id)
        self.announce(shared=inputs)
        encoder = self.walk.journal.encoder.for_child(inputs)
        await self.settle()
        past = self._past
        renewed = self._renewed or (past is not None and past.renewed > self.walk.history.restarted)
        call = ChildCall(child_id, kind, name, inputs, inherited, encoder, past is not None, renewed)
        child = await self.walk.ports.run_child(self.walk, call)
        self.spend_up_to(child.usage)
        if self.walk.is_cancelled:
            raise CancelledError
        return child

    def spend_up_to(self, totals: Iterable[Usage]) -> None:
        """Count what earlier attempts have not of `totals`, which cover them all. Call it once."""
        for usage in totals:
            earlier = total(u for u in (self._past.usage if self._past else ()) if u.model == usage.model)
            if usage.calls > earlier.calls:
                self.spend(usage.less(earlier))

    @property
    def is_streamed(self) -> bool:
        """Whether whoever started the run asked for this task's text as it comes."""
        return (self.run.name, self.path) in self.walk.family.streamed

    def stream(self, text: str) -> None:
        """Pass a piece of an answer to whoever follows the run."""
        self.walk.emit("text", self.path, text)

    @property
    def idempotency_key(self) -> str:
        renewals = self._renewed + (self._past.renewals if self._past else 0)
        return derived_id(self.run.id, self.walk.name, self.path, str(renewals))

    def folder(self) -> Path:
        folder = run_folder(self.walk.ports.home, self.walk.family.root)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def progress(self, progress: Progress) -> None:
        self.walk.emit("progress", self.path, progress)

    def log(self, level: Level, message: str) -> None:
        self.walk.log(level, self.path, message)

    def note(self, name: str, value: Any) -> None:
        self._details = {**(self._details or {}), name: value}

    def warn(self, problem: Problem | None = None) -> None:
        """End as a warning, with the outputs published all the same."""
        self.warned, self.warning = True, problem

    def renew(self) -> None:
        self._renewed = True
        self.note(RENEWED, True)

    def announce(self, shared: Values | None = None) -> None:
        """Record that the attempt is under way, with what it has so far."""
        self.record(State.RUNNING, shared=shared)
        self.announced = True

    def save(self) -> None:
        """Record what was paid for so far, if anything, before something that may lose it."""
        if self._results or self.usage:
            self.announce()

    def record(
        self, state: State, outputs: Values | None = None, error: Problem | None = None, shared: Values | None = None
    ) -> Record:
        """Append what is new since this attempt's last record."""
        usage: list[Usage] | None = None
        if self.usage:
            usage = self.usage if len(self.usage) == 1 else by_model(self.usage)
        finished = None if state is State.RUNNING else time.time()
        record = Record(
            self.path,
            state,
            self.number,
            self.started,
            finished,
            self.inputs,
            outputs,
            error,
            self._results,
            self._details,
            usage,
        )
        self._branch.ticket = self.walk.journal.append(record, shared)
        self.inputs = self._results = self._details = None
        if usage:
            self.walk.spent += usage
            self.usage = []
        return record

    def forget_values(self) -> None:
        """Drop what the journal refused to store, so that the failure itself can be recorded."""
        self.inputs = self._results = self._details = None
