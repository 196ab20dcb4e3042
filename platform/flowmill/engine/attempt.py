"""One attempt at a task: what the task may ask of the engine, and the record that comes of it."""

import time
from asyncio import CancelledError, Future, sleep, timeout
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from flowmill.core.caller import Caller, Level, Progress
from flowmill.core.codec import Values, encode
from flowmill.core.definition import Kind
from flowmill.core.ids import derived_id, digest, new_id
from flowmill.core.problem import Problem
from flowmill.core.retry import Retry
from flowmill.core.run import Record, Run, State, run_folder
from flowmill.core.usage import Usage, by_model, total
from flowmill.engine.history import (
    CHILD,
    DEADLINE,
    DECISION,
    HANDLING,
    ITEMS,
    NEXT,
    QUESTION,
    RENEWED,
    ROUNDS,
    TRIES,
    WAKE,
    WRITE,
    Past,
)
from flowmill.engine.lines import Lines
from flowmill.engine.outcome import Line
from flowmill.engine.records import Encoder
from flowmill.stores.write import Write

if TYPE_CHECKING:
    from flowmill.engine.walk import Walk

T = TypeVar("T")


CARRIED = (ITEMS, DECISION, ROUNDS, WAKE, QUESTION, DEADLINE, HANDLING)
LAPSING = (WAKE, QUESTION, DEADLINE, HANDLING)
"""Decisions that a restart does not carry over."""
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
    async with lines.resting():
        # In stretches, since the event loop's clock does not follow the wall clock through a suspend.
        while (left := moment - time.time()) > 0:
            await sleep(min(left + 0.001, 60))


class Attempt(Caller):
    """A task that only computes needs none of this. One that reaches outside goes through `once`, `write`,
    `run_child` or `settle`, and so never runs ahead of the journal."""

    earlier: Record | None = None
    """The last attempt's record, if this one takes over its inputs and decisions."""
    decided: Values = {}  # noqa: RUF012 (replaced, never changed)
    failures = 0
    """Failed tries since the run was last restarted."""
    warned = announced = False
    warning: Problem | None = None
    _try = 1
    _counts_tries = _renewed = False

    def __init__(self, walk: "Walk", line: Line, path: str, past: Past | None) -> None:
        self.usage = []
        self.path = path
        self.number = past.record.attempt + 1 if past else 1
        self.started = time.time()
        self.inputs: Values | None = None
        self.budget = walk.budget
        self.walk = walk
        self._line = line
        self._past = past
        self._results: Values | None = None
        self._details: Values | None = None

    @property
    def is_stopped(self) -> bool:
        """Tells a cancel or a timeout, which is recorded, from a shutdown, which leaves the run to be resumed."""
        walk = self.walk
        timed_out = any(timeout.expired() for timeout in self._line.timeouts)
        return walk.cancelled or timed_out or (walk.outer is not None and walk.outer.is_stopped)

    @property
    def is_renewed(self) -> bool:
        """Whether it starts on new inputs, and is not another go at the old ones."""
        return self._renewed

    @property
    def round(self) -> int:
        """Changes when the task is asked to do again what it failed to: at a restart, and at each try."""
        return self.run.restarts * 1_000_000 + self._try - 1

    @property
    def run(self) -> Run:
        return self.walk.run

    async def settle(self) -> None:
        """Wait until all that this task depends on is committed. Call it before anything leaves the process."""
        # An item's start goes unrecorded: it would double the loop's commits, and say nothing that a resume needs.
        if self._results or not (self.announced or (self._line.is_item and not (self._renewed or self.decided))):
            self.announce()
        self._line.called_out = True
        await self.walk.journal.committed(self._line.ticket)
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
        self._results = {**(self._results or {}), key: result}
        return result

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
        self.announce(state=State.PAUSED)
        await self.settle()
        async with self.walk.lines.resting():
            yield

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
        async with self.waiting():
            with suppress(TimeoutError):
                async with timeout(None if seconds is None else self.decided[WAKE] - time.time()):
                    return await self.walk.ports.inbox.receive(self.run.id, self.decided[QUESTION]["key"])
        return None

    async def write(self, request: Any, prepare: Callable[[], Awaitable[Write[T]]]) -> T:
        """Commit a change to the store together with its record, so that it happens once. One write per task.

        `prepare` is not called if the write has already happened. `request` and the result are as for `once`.
        """
        key = WRITE + digest(encode(request))
        if self._past and (kept := self._past.write(key, self._line.floor)):
            result: T = kept.value
            return result
        write = await prepare()
        self.save()
        path, number, started, inputs = self.path, self.number, self.started, self.inputs
        result, ticket = await self.walk.journal.commit_with(
            write, lambda value: Record(path, State.RUNNING, number, started, inputs=inputs, results={key: value})
        )
        self._line.ticket = max(self._line.ticket, ticket)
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
        encoder = self.walk.journal.encoder.for_child(inputs)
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

    def take_over(self, past: Past) -> None:
        self.earlier = past.record
        details, restarted = past.record.details or {}, past.position < self.walk.history.restarted
        for key in CARRIED:
            if key in details and not (restarted and key in LAPSING):
                self._decide(key, details[key])

    async def decide(self, key: str, work: Callable[[], Awaitable[Any]]) -> Any:
        """What `work` gives, unless an earlier attempt has that."""
        if key not in self.decided:
            self._decide(key, await work())
        return self.decided[key]

    def deadline(self, seconds: float, *, container: bool) -> float:
        # A plain call that a crash cut off gets its time again.
        stands = container or (self.earlier is not None and self.earlier.state is State.PAUSED)
        self._decide(DEADLINE, (stands and self.decided.get(DEADLINE)) or self.started + seconds)
        deadline: float = self.decided[DEADLINE]
        return deadline

    def count_tries(self) -> None:
        """From here on its records are folded at once, so the next try finds them as a resumed run would."""
        number, failures, since = 1, 0, self.started
        if (past := self._past) and TRIES in (details := past.record.details or {}):
            number = details[TRIES][0] + (past.record.state is State.RETRYING)
            if past.position > self.walk.history.restarted:
                _, failures, since = details[TRIES]
        self._try, self.failures, self._counts_tries = number, failures, True
        self._decide(TRIES, [number, failures, since])

    def plan_retry(self, retry: Retry) -> bool:
        since, now = self.decided[TRIES][2], time.time()
        if (wait := retry.wait(self.failures + 1, now - since)) is None:
            return False
        self._decide(TRIES, [self._try, self.failures + 1, since])
        self._decide(WAKE, now + wait)
        return True

    def _decide(self, key: str, value: Any) -> None:
        self.decided = {**self.decided, key: value}
        self.note(key, value)

    def announce(self, shared: Values | None = None, state: State = State.RUNNING) -> None:
        """Record that the attempt is under way, with what it has so far."""
        self.record(state, shared=shared)
        self.announced = True

    def save(self) -> None:
        """Record what was paid for or decided so far, if anything, before something that may lose it."""
        if self._results or self.usage or self._details:
            self.announce()

    def record(
        self, state: State, outputs: Values | None = None, error: Problem | None = None, shared: Values | None = None
    ) -> Record:
        """Append what is new since this attempt's last record."""
        usage: list[Usage] | None = None
        if self.usage:
            usage = self.usage if len(self.usage) == 1 else by_model(self.usage)
        finished = time.time() if state.finished else None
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
        self._line.ticket = self.walk.journal.append(record, shared)
        self.inputs = self._results = self._details = None
        if self._counts_tries:
            self.walk.history.add(record)
        if usage:
            self.walk.spent += usage
            self.usage = []
        return record

    def forget_values(self) -> None:
        """Drop what the journal refused to store, so that the failure itself can be recorded."""
        self.inputs = self._results = None
        self._details = {key: value for key, value in (self._details or {}).items() if key in (TRIES, WAKE, NEXT)}
