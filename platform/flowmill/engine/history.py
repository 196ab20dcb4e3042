"""A journal, folded: what each task has done so far, and how much of that still stands.

A `queued` record at the root starts a run, and each later one restarts it. A restart voids failures, so those
tasks run again. Once such a task succeeds, whatever ran after its failure saw the wrong state. That is tracked by
a floor: a position in the journal below which records no longer stand. Their calls' results are still reused for
equal requests.

A task that runs again does so in one of three ways. It goes on with its recorded inputs and decisions if work was
built on them. It is renewed if those are out of date: then its children are below the floor, and its calls get a new
idempotency key. Otherwise it is simply tried again.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from flowmill.core.codec import Values
from flowmill.core.plan import Loop, Node, Step
from flowmill.core.run import Record, State, can_retry
from flowmill.core.usage import Usage

WRITE = "write:"
"""Prefix of the key under which a write's result is kept."""

# Keys of a record's details.
CHILD = "run"
ITEMS = "items"
DECISION = "decision"
ROUNDS = "rounds"
NEXT = "next"
WAKE = "wake"
QUESTION = "question"
DEADLINE = "deadline"
HANDLING = "handling"
CLOSING = "closing"
TRIES = "tries"
SCHEDULE = "schedule"
INHERITED = "inherited"
FRESH = "fresh"
SIGNATURE = "signature"
RENEWED = "renewed"
PRIVATE = frozenset({SIGNATURE, RENEWED, HANDLING, CLOSING, TRIES, ROUNDS})
"""Those that say nothing to a person."""


class Kept(NamedTuple):
    value: Any
    position: int


@dataclass(slots=True)
class Past:
    """All that the journal says of one path."""

    record: Record
    """The last attempt's records, merged."""
    opened: int
    """The position of that attempt's first record."""
    position: int = 0
    began: bool = False
    """That attempt got as far as a `running` record."""
    failed_before: bool = False
    refused: bool = False
    """The user has asked for its calls to be made again."""
    renewals: int = 0
    renewed: int = 0
    """The position of the last attempt that made a new start, so that no earlier one's children stand."""
    results: dict[str, Kept] = field(default_factory=dict)
    usage: list[Usage] = field(default_factory=list)
    """Of its attempts at the present try."""

    def write(self, key: str, floor: int) -> Kept | None:
        """The task's write, if it happened. Its request may differ, since it can hold the time of day."""
        standing = (kept for name, kept in self.results.items() if name.startswith(WRITE) and kept.position > floor)
        return self.results.get(key) or next(standing, None)


class History:
    def __init__(self, records: Iterable[Record]) -> None:
        self.tasks: dict[str, Past] = {}
        self.inputs: Values = {}
        self.inherited: Values = {}
        self.floor = 0
        self.fresh = False
        self.length = 0
        self.restarted = 0
        self.not_before = 0.0
        self.generation = 1
        """Counts the runs that were started one for another's failure."""
        self.was_paused = False
        """The run only waited when it was left, so its unfinished attempts have lost nothing, and go on."""
        self._spent: list[Usage] = []
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        if record.state is State.QUEUED:
            self._restart(record)
        else:
            self._fold(record)
        self.length += 1

    def spent(self) -> list[Usage]:
        return list(self._spent)

    def is_done(self, past: Past, floor: int, node: Node) -> bool:
        """Whether the task's outcome stands, so that it is replayed and not run."""
        record = past.record
        if past.opened < floor or (record.state.ok and record.outputs is not None and _is_other_kind(record, node)):
            return False
        return past.position > self.restarted if can_retry(record.state, record.error) else record.state.ok

    def way_on(
        self, past: Past, floor: int, node: Node, signature: Callable[[], str]
    ) -> Literal["go-on", "renew", "again"]:
        record, details, is_step = past.record, past.record.details or {}, isinstance(node, Step)
        if past.opened < floor or (past.began and _is_other_kind(record, node)) or (past.refused and is_step):
            return "renew"
        if record.state is State.RETRYING:
            return "again"
        if not can_retry(record.state, record.error):
            return "go-on" if past.began else "again"
        if details.get(SIGNATURE) != signature():
            return "renew"
        return "go-on" if CHILD in details or past.results or (past.began and not is_step) else "again"

    def _restart(self, marker: Record) -> None:
        details = marker.details or {}
        self.restarted = self.length
        self.not_before, self.generation = details.get(SCHEDULE) or (0.0, self.generation)
        self.fresh = details.get(FRESH, False)
        self.inherited = details.get(INHERITED, self.inherited)
        if marker.inputs is not None:
            self.inputs, self.floor = marker.inputs, self.length
        for past in self.tasks.values():
            if can_retry(past.record.state, past.record.error):
                past.failed_before = True
                if self.fresh:
                    past.results = {key: kept for key, kept in past.results.items() if key.startswith(WRITE)}
                    past.refused = CHILD not in (past.record.details or ())

    def _fold(self, record: Record) -> None:
        past = self.tasks.get(record.path)
        if past is None:
            past = self.tasks[record.path] = Past(record, self.length)
        elif past.record.attempt == record.attempt:
            past.record = merged(past.record, record)
        else:
            past.record, past.opened, past.began = record, self.length, False
        past.position = self.length
        past.began |= record.state in (State.RUNNING, State.PAUSED)
        if record.details and RENEWED in record.details:
            past.renewals, past.renewed, past.refused = past.renewals + 1, self.length, False
        self._spent += record.usage or ()
        past.usage = [] if record.state is State.RETRYING else [*past.usage, *(record.usage or ())]
        for key, value in (record.results or {}).items():
            past.results[key] = Kept(value, self.length)


def inner_path(path: str, details: Values) -> str:
    """Each try of a container has children of its own."""
    number = details[TRIES][0] if TRIES in details else 1
    return path if number == 1 else f"{path}~{number}"


def _is_other_kind(record: Record, node: Node) -> bool:
    """`foreach` has been added to the task, or taken from it."""
    return (ITEMS in (record.details or ())) != isinstance(node, Loop)


def merged(earlier: Record, later: Record) -> Record:
    """Two records of one attempt, as one."""
    return Record(
        later.path,
        later.state,
        later.attempt,
        later.started,
        later.finished,
        later.inputs or earlier.inputs,
        later.outputs,
        later.error,
        {**(earlier.results or {}), **(later.results or {})},
        {**(earlier.details or {}), **(later.details or {})},
        [*(earlier.usage or ()), *(later.usage or ())],
    )
