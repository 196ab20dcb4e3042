"""A journal in brief: a small row for each task and item, kept up to date by reading only what is new."""

import asyncio
import re
from dataclasses import dataclass, field

from flowmill.access.redaction import Redactor
from flowmill.core.codec import Blob
from flowmill.core.run import PATH_MARKS, REPEAT_MARKS, ROOT, UNFINISHED, Record, Run, State
from flowmill.engine import records
from flowmill.engine.history import CHILD, ITEMS
from flowmill.stores.runs import RunStore

STRETCH = 500
"""Entries that are decoded between two turns of the event loop."""
MOST_ROWS = 200_000
"""In memory, beside those of the run that was last looked at."""
MOST_RUNS = 100
CAUSE = 300
NUMBER = re.compile(rf"(?<=[{re.escape(REPEAT_MARKS)}])\d+")
MARK = re.compile(rf"[{re.escape(PATH_MARKS)}]")


def step_of(path: str) -> str:
    """With `*` for the numbers of items, rounds and visits."""
    return NUMBER.sub("*", path)


@dataclass(slots=True)
class Row:
    """One path, over all its attempts."""

    path: str
    state: State
    started: float
    finished: float | None = None
    attempts: int = 0
    tokens: int = 0
    cost: float = 0.0
    cause: str = ""
    child: str | None = None
    items: int | None = None
    places: list[int] = field(default_factory=list)
    """Of its entries in the journal."""

    def add(self, record: Record, place: int) -> None:
        details = record.details or {}
        self.state, self.finished, self.attempts = record.state, record.finished, record.attempt
        self.cause = record.error.cause[:CAUSE] if record.error else ""
        self.child = details.get(CHILD, self.child)
        self.places.append(place)
        if type(details.get(ITEMS)) is list:
            self.items = len(details[ITEMS])
        for usage in record.usage or ():
            self.tokens += usage.input_tokens + usage.output_tokens
            self.cost += usage.cost or 0


class Ledger:
    def __init__(self) -> None:
        self.length = 0
        self.rows: dict[str, Row] = {}
        self.steps: dict[str, list[Row]] = {}
        """By `step_of` their paths."""
        self._root: list[int] = []
        self.reading = asyncio.Lock()

    def add(self, record: Record) -> None:
        if record.path == ROOT:
            self._root.append(self.length)
        else:
            if (row := self.rows.get(record.path)) is None:
                row = self.rows[record.path] = Row(record.path, record.state, record.started)
                self.steps.setdefault(step_of(record.path), []).append(row)
            row.add(record, self.length)
        self.length += 1

    def under_way(self) -> list[int]:
        """The places of the run's own entries, and of those of the tasks that have more to do."""
        going = (*UNFINISHED, State.RETRYING)
        return self._root + [place for row in self.rows.values() if row.state in going for place in row.places]

    def in_order(self) -> list[tuple[str, list[str]]]:
        """Each step with those that it is part of, outermost first. A step comes before its parts."""
        places = {step: place for place, step in enumerate(self.steps)}
        above = {step: [top for m in MARK.finditer(step) if (top := step[: m.start()]) in places] for step in places}
        return sorted(above.items(), key=lambda pair: [places[each] for each in (*pair[1], pair[0])])


class Ledgers:
    """Keeps those of the runs that were last looked at. A journal only grows, so none is ever out of date for long."""

    def __init__(self, store: RunStore, redactor: Redactor) -> None:
        self._store, self._redactor = store, redactor
        self._kept: dict[tuple[str, float], Ledger] = {}

    async def whole(self, run: Run) -> Ledger:
        ledger = self._ledger(run)
        async with ledger.reading:
            while entries := await self._store.entries_at(run.id, range(ledger.length, ledger.length + STRETCH)):
                for entry, record in zip(entries, await self._read(run, entries), strict=True):
                    has_long_list = type((record.details or {}).get(ITEMS)) is Blob
                    ledger.add((await self._read(run, [entry], whole=True))[0] if has_long_list else record)
                if len(entries) < STRETCH:  # or a busy run would never be caught up with
                    break
        return ledger

    async def is_far_behind(self, run: Run) -> bool:
        return bool(await self._store.entries_at(run.id, [self._ledger(run).length + STRETCH]))

    async def outer(self, run: Run) -> Ledger:
        """Without items and rounds, and so quick however many there are. Its places mean nothing."""
        ledger = Ledger()
        for record in await self._read(run, await self._store.outer_entries(run.id)):
            ledger.add(record)
        return ledger

    def _ledger(self, run: Run) -> Ledger:
        key, kept = (run.id, run.created), self._kept  # an id may come again once its run is deleted
        ledger = kept.pop(key, None) or Ledger()
        while len(kept) >= MOST_RUNS or sum(len(each.rows) for each in kept.values()) > MOST_ROWS:
            del kept[next(iter(kept))]
        kept[key] = ledger
        return ledger

    async def _read(self, run: Run, entries: list[bytes], *, whole: bool = False) -> list[Record]:
        return await records.load(self._store, self._redactor, run.id, entries, whole=whole)
