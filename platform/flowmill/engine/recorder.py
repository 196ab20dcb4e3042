"""The engine's side of an attempt: what it takes over from the last one, and the records that come of it."""

import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any

from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.problem import Problem
from flowmill.core.retry import Retry
from flowmill.core.run import Record, Run, State
from flowmill.core.usage import Usage, by_model, total
from flowmill.engine.history import (
    CLOSING,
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
    Past,
)
from flowmill.engine.outcome import Line

if TYPE_CHECKING:
    from flowmill.engine.walk import Walk


CARRIED = (ITEMS, DECISION, ROUNDS, WAKE, QUESTION, DEADLINE, HANDLING, CLOSING)
LAPSING = (WAKE, QUESTION, DEADLINE, HANDLING, CLOSING)
"""Decisions that a restart does not carry over."""


class Recorder(Caller):
    """Gathers what is new since the attempt's last record."""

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
        self.line = line
        self._past = past
        self._results: Values | None = None
        self._details: Values | None = None

    @property
    def is_stopped(self) -> bool:
        """Tells a cancel or a timeout, which is recorded, from a shutdown, which leaves the run to be resumed."""
        walk = self.walk
        timed_out = any(timeout.expired() for timeout in self.line.timeouts)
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

    def spend_up_to(self, totals: Iterable[Usage]) -> None:
        """Count what earlier attempts have not of `totals`, which cover them all. Call it once."""
        for usage in totals:
            earlier = total(u for u in (self._past.usage if self._past else ()) if u.model == usage.model)
            if usage.calls > earlier.calls:
                self.spend(usage.less(earlier))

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
        if self.walk.history.was_paused and not (restarted or past.record.state.finished):
            self.number, self.started = past.record.attempt, past.record.started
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
        self.line.ticket = self.walk.journal.append(record, shared)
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
