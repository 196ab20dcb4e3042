"""Walks a plan inside a task, once for each of many rows, without the cost of a run for each."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, TypeVar

from flowmill.core.codec import Values, decode, encode
from flowmill.core.plan import Plan
from flowmill.core.problem import Problem
from flowmill.core.run import ROOT, LogLine, Record, State
from flowmill.core.usage import Usage
from flowmill.engine import records
from flowmill.engine.attempt import Attempt
from flowmill.engine.history import CHILD, INHERITED, History
from flowmill.engine.walk import Walk
from flowmill.stores.write import Write

T = TypeVar("T")


class Keeper(Protocol):
    """Stores one row's records, all in one piece."""

    async def keep(self, journal: bytes) -> None: ...

    def keeping(self, write: Write[T], journal: Callable[[T], bytes]) -> Write[T]: ...

    def spend(self, usage: Usage) -> None: ...

    def log(self, line: LogLine) -> None: ...


class RowJournal:
    """Keeps records in memory, and stores them only once they hold something that must not be done twice."""

    def __init__(self, outer: Walk, keeper: Keeper, kept: list[Record]) -> None:
        self.records = kept
        self.encoder = outer.journal.encoder
        self.is_worth_keeping = len(kept) > 1
        self.commit = outer.journal.commit
        self.fail = outer.journal.fail
        self.run_changed = outer.journal.run_changed
        self.log = keeper.log
        self._outer = outer
        self._keeper = keeper
        self._unsaved = False
        self._saving = asyncio.Lock()

    @property
    def failure(self) -> BaseException | None:
        return self._outer.journal.failure

    def append(self, record: Record, shared: Values | None = None) -> int:
        self.records.append(record)
        for usage in record.usage or ():
            self._keeper.spend(usage)
        if record.results or record.state is State.PAUSED or (record.details and CHILD in record.details):
            self._unsaved = self.is_worth_keeping = True
        return 0

    async def committed(self, ticket: int) -> None:
        if self._unsaved or self._saving.locked():
            async with self._saving:
                if self._unsaved:
                    self._unsaved = False
                    await self._keeper.keep(self.stored())

    async def commit_with(self, write: Write[T], record: Callable[[T], Record]) -> tuple[T, int]:
        async with self._saving:
            before = list(self.records)
            result = await self.commit(
                self._keeper.keeping(write, lambda value: self._sealed([*before, record(value)]))
            )
            self.records.append(record(result))
            self.is_worth_keeping = True
            return result, 0

    async def writes_committed(self) -> None:
        """A row's writes never run ahead of their commit."""

    def stored(self) -> bytes:
        return self._sealed(self.records)

    def _sealed(self, kept: list[Record]) -> bytes:
        return self._outer.ports.sealer.seal(encode([records.plain(record) for record in kept]))


class Inline:
    def __init__(self, attempt: Attempt, plan: Plan, inherited: Values) -> None:
        self._attempt = attempt
        self._plan = plan
        self._details = {INHERITED: inherited}
        self._family = replace(attempt.walk.family, listeners=[], in_row=True)

    async def walk(
        self, name: str, inputs: Values, keeper: Keeper, stored: bytes | None
    ) -> tuple[Values, Problem | None, bytes | None]:
        """Gives the outputs, the failure if any, and then what to pass as `stored` when the row is tried again.

        `name` is the row's own, and the same each time.
        """
        outer = self._attempt.walk
        if stored is None:
            kept = [Record(ROOT, State.QUEUED, 0, 0.0, inputs=inputs, details=self._details)]
        else:
            kept = [records.from_plain(*row) for row in decode(outer.ports.sealer.unseal(stored))]
            if kept[-1].path == ROOT and kept[-1].state is State.FAILED:
                kept.append(Record(ROOT, State.QUEUED, 0, time.time(), details=self._details))
        history, journal, budget = History(kept), RowJournal(outer, keeper, kept), self._attempt.budget
        walk = Walk(
            outer.run,
            self._plan,
            history,
            journal,
            outer.lines,
            self._family,
            outer.ports,
            [],
            budget,
            name,
            self._attempt,
        )
        (state, problem, _), outputs = await walk.to_end()
        if state.ok:
            return outputs, None, None
        return outputs, problem, journal.stored() if journal.is_worth_keeping else None
