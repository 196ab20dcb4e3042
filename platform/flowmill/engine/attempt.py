"""One attempt at a task: what the task may ask of the engine."""

import time
from asyncio import CancelledError, Future, sleep, timeout
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from flowmill.core.caller import Level, Progress
from flowmill.core.codec import Values, encode
from flowmill.core.definition import Kind
from flowmill.core.ids import derived_id, digest, new_id
from flowmill.core.run import SAMPLES, Record, Run, State, folder_apart, run_folder
from flowmill.engine.encoder import Encoder
from flowmill.engine.history import (
    CHILD,
    QUESTION,
    WAKE,
    WRITE,
)
from flowmill.engine.lines import STAY, WHEN_TOLD, Lines
from flowmill.engine.recorder import Recorder
from flowmill.stores.write import Write

T = TypeVar("T")


SHORT_WAIT = 0.05
"""Seconds that are not worth pausing for."""


class ChildCall(NamedTuple):
    id: str
    kind: Kind
    name: str
    inputs: Values
    inherited: Values
    labels: Mapping[str, str]
    version: int | None
    """Of the catalog, if not its parent's."""
    attempt: "Attempt"
    encoder: Encoder | None = None
    may_exist: bool = True
    renewed: bool = False
    """What an earlier attempt's child read is out of date."""


async def sleep_until(lines: Lines, moment: float) -> None:
    if moment - time.time() < SHORT_WAIT:
        await sleep(moment - time.time())
        return
    async with lines.resting(moment):
        # In stretches, since the event loop's clock does not follow the wall clock through a suspend.
        while (left := moment - time.time()) > 0:
            await sleep(min(left + 0.001, 60))


class Attempt(Recorder):
    """A task that only computes needs none of this. One that reaches outside goes through `once`, `write`,
    `run_child` or `settle`, and so never runs ahead of the journal."""

    _calls = 0

    async def settle(self) -> None:
        """Wait until all that this task depends on is committed. Call it before anything leaves the process."""
        # An item's start goes unrecorded: it would double the loop's commits, and say nothing that a resume needs.
        if self._results or not (self.announced or (self.line.is_item and not (self._renewed or self.decided))):
            self.announce()
        self.line.called_out = True
        await self.walk.journal.committed(self.line.ticket)
        if self.walk.ports.gate.holding:
            await Future()  # until the shutdown cancels us

    async def once(self, request: Any, call: Callable[[], Awaitable[T]]) -> T:
        """Make a call that costs money or has an effect, unless this task already has the result of `request`.

        `request` is a plain value that holds all that the result depends on; the result must be plain too.
        The result is kept even if the task then fails.
        """
        key = self._key(request)
        if self._past and key in self._past.results:
            result: T = self._past.results[key].value
            return result
        await self.settle()
        result = await self.in_flight(call())
        if self.walk.ports.files:
            await self.in_flight(self.walk.share_files())
        self._results = {**(self._results or {}), key: result}
        return result

    @property
    def has_results(self) -> bool:
        return bool(self._results)

    def keep(self, request: Any, result: Any) -> None:
        """Keep a result as `once` does, for a wait, which a shutdown must not take for a call in flight."""
        self._results = {**(self._results or {}), self._key(request): result}

    def kept(self, request: Any) -> Any:
        found = self._past.results.get(self._key(request)) if self._past else None
        return found.value if found else None

    def _key(self, request: Any) -> str:
        return digest(encode(request if self._try == 1 else [self._try, request]))

    async def in_flight(self, call: Awaitable[T]) -> T:
        """Await a call whose result will be kept, and which a shutdown should therefore wait for."""
        gate = self.walk.ports.gate
        gate.calls += 1
        self._calls += 1
        try:
            return await call
        finally:
            gate.calls -= 1
            self._calls -= 1

    async def commit(self, write: Write[T], at_once: bool = False) -> T:
        """Commit a write that needs no record, because the task finds it in the store when it runs again."""
        return await self.walk.journal.commit(write, at_once)

    @asynccontextmanager
    async def waiting(self, until: float = STAY) -> AsyncIterator[None]:
        """For a long wait. If nothing else of the run is at work, the run is paused and gives up its place."""
        self.announce(state=State.PAUSED)
        await self.settle()
        # A call that only waits, as for a warehouse's job, is taken up again later: a shutdown need not wait for it.
        gate, calls = self.walk.ports.gate, self._calls
        gate.calls -= calls
        try:
            async with self.walk.lines.resting(until):
                yield
        finally:
            gate.calls += calls

    async def sleep(self, seconds: float) -> None:
        """The time to wake is recorded, so a restart of the process does not start the wait again."""
        self._decide(WAKE, self.decided.get(WAKE) or time.time() + seconds)
        self.announce(state=State.PAUSED)
        await self.sleep_until(self.decided[WAKE])

    async def sleep_until(self, moment: float) -> None:
        await self.settle()
        await sleep_until(self.walk.lines, moment)

    async def ask(self, question: Values, seconds: float | None = None) -> Any:
        """Wait for `Engine.answer`, or give None after `seconds`. The record holds `question`, with a `key` added."""
        self._decide(QUESTION, self.decided.get(QUESTION) or {**question, "key": new_id()})
        if seconds is not None:
            self._decide(WAKE, self.decided.get(WAKE) or time.time() + seconds)
        async with self.waiting(WHEN_TOLD if seconds is None else self.decided[WAKE]):
            with suppress(TimeoutError):
                async with timeout(None if seconds is None else self.decided[WAKE] - time.time()):
                    answer = await self.walk.ports.inbox.receive(self.run.id, self.decided[QUESTION]["key"])
                await self.walk.share_files(answer)
                return answer
        return None

    async def write(self, request: Any, prepare: Callable[[], Awaitable[Write[T]]]) -> T:
        """Commit a change to the store together with its record, so that it happens once. One write per task.

        `prepare` is not called if the write has already happened. `request` and the result are as for `once`.
        """
        key = WRITE + digest(encode(request))
        if self._past and (kept := self._past.write(key, self.line.floor)):
            result: T = kept.value
            return result
        write = await prepare()
        self.save()
        path, number, started, inputs = self.path, self.number, self.started, self.inputs
        result, ticket = await self.walk.journal.commit_with(
            write, lambda value: Record(path, State.RUNNING, number, started, inputs=inputs, results={key: value})
        )
        self.line.ticket = max(self.line.ticket, ticket)
        self.announced, self.inputs = True, None
        if self._counts_tries:
            self.walk.history.add(Record(path, State.RUNNING, number, started, inputs=inputs, results={key: result}))
        return result

    async def see_own_writes(self) -> None:
        """Call it before reading the store: the run's last writes may still be on their way to it."""
        await self.walk.journal.writes_committed()

    async def run_child(
        self,
        kind: Kind,
        name: str,
        inputs: Values,
        inherited: Values,
        *,
        labels: Mapping[str, str] | None = None,
        version: int | None = None,
    ) -> Run:
        """Run a definition to its end as this task's child, going on with the one that an earlier attempt began."""
        call = self._child_call(kind, name, inputs, inherited, labels, version)
        self.announce(shared=inputs)
        encoder = self.walk.journal.encoder.for_child()
        await self.settle()
        past = self._past
        renewed = self._renewed or (past is not None and past.renewed > self.walk.history.restarted)
        call = call._replace(encoder=encoder, may_exist=past is not None, renewed=renewed)
        child = await self.walk.ports.run_child(self.walk, call)
        self.spend_up_to(child.usage)
        if self.is_stopped:
            raise CancelledError
        await self.walk.lines.placed()
        return child

    async def start_run(
        self,
        kind: Kind,
        name: str,
        inputs: Values,
        inherited: Values,
        *,
        labels: Mapping[str, str] | None = None,
        version: int | None = None,
    ) -> str:
        """Start a run that goes its own way, once however often the task is resumed. Gives its id."""
        call = self._child_call(kind, name, inputs, inherited, labels, version)
        self.announce()
        await self.settle()
        await self.walk.ports.start_apart(self.walk, call)
        return call.id

    def label(self, labels: Mapping[str, str]) -> None:
        """Add to the run's labels."""
        self.run.labels = {**self.run.labels, **labels}
        self.walk.journal.run_changed()

    def _child_call(
        self,
        kind: Kind,
        name: str,
        inputs: Values,
        inherited: Values,
        labels: Mapping[str, str] | None,
        version: int | None,
    ) -> ChildCall:
        child_id = derived_id(self.run.id, self.walk.name, self.path, str(self._try), kind, name)
        self.note(CHILD, child_id)
        return ChildCall(child_id, kind, name, inputs, inherited, labels or {}, version, self)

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
        run, ports, root = self.run, self.walk.ports, self.walk.family.root
        folder = run_folder(ports.home, root)
        if run.guard not in ("", run.audience):
            folder /= folder_apart(root, run.guard, ports.sealer.sign)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def samples(self) -> str:
        return self.walk.plan.labels.get(SAMPLES) or self.run.labels.get(SAMPLES, "")

    def progress(self, progress: Progress) -> None:
        self.walk.emit("progress", self.path, progress)

    def log(self, level: Level, message: str) -> None:
        self.walk.log(level, self.path, message)
