"""A journal, folded: what each task has done so far, and how much of that still stands.

A `queued` record at the root starts a run, and each later one restarts it. A restart voids failures, so those
tasks run again. Once such a task succeeds, whatever ran after its failure saw the wrong state. That is tracked by
a floor: a position in the journal below which records no longer stand. Their calls' results are still reused for
equal requests.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flowmill.core.codec import Values
from flowmill.core.run import Record, State
from flowmill.core.usage import Usage

WRITE = "write:"
"""Prefix of the key under which a write's result is kept."""

# Keys of a record's details.
CHILD = "run"
ITEMS = "items"
INHERITED = "inherited"
FRESH = "fresh"
LATEST = "latest"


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
    results: dict[str, Kept] = field(default_factory=dict)
    usage: list[Usage] = field(default_factory=list)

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
        self._restarted = 0
        self._edited = 0
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        if record.state is State.QUEUED:
            self._restart(record)
        else:
            self._fold(record)
        self.length += 1

    def spent(self) -> list[Usage]:
        return [usage for past in self.tasks.values() for usage in past.usage]

    def is_done(self, past: Past, floor: int) -> bool:
        """Whether the task's outcome stands, so that it is replayed and not run."""
        state = past.record.state
        return past.opened > floor and (state.ok or (state is State.FAILED and past.position > self._restarted))

    def goes_on(self, past: Past, floor: int, *, container: bool) -> bool:
        """Whether a new attempt takes over the last one's inputs and decisions, because work was built on them."""
        if not past.began or past.opened < floor:
            return False
        if container:
            return True
        if past.opened < self._edited:
            return False
        has_child = CHILD in (past.record.details or ())
        return has_child or (past.record.state is not State.FAILED and bool(past.results))

    def _restart(self, marker: Record) -> None:
        details = marker.details or {}
        self._restarted = self.length
        self.fresh = details.get(FRESH, False)
        if details.get(LATEST):
            self._edited = self.length
        self.inherited = details.get(INHERITED, self.inherited)
        if marker.inputs is not None:
            self.inputs, self.floor = marker.inputs, self.length
        for past in self.tasks.values():
            if past.record.state is State.FAILED:
                past.failed_before = True
                if self.fresh:
                    past.results = {key: kept for key, kept in past.results.items() if key.startswith(WRITE)}

    def _fold(self, record: Record) -> None:
        past = self.tasks.get(record.path)
        if past is None:
            past = self.tasks[record.path] = Past(record, self.length)
        elif past.record.attempt == record.attempt:
            past.record = merged(past.record, record)
        else:
            past.record, past.opened, past.began = record, self.length, False
        past.position = self.length
        past.began |= record.state is State.RUNNING
        past.usage += record.usage or ()
        for key, value in (record.results or {}).items():
            past.results[key] = Kept(value, self.length)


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
