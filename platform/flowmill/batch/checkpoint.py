"""A job's durable state: a checkpoint for each row, and what it has cost."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from flowmill.batch.inputs import Item
from flowmill.core.codec import Values, decode, encode
from flowmill.core.jsontext import to_json
from flowmill.core.usage import Usage, total
from flowmill.engine.attempt import Attempt
from flowmill.stores.batches import Spare, Status, StoredRow
from flowmill.stores.store import Store
from flowmill.stores.write import Write

T = TypeVar("T")

OVER_BUDGET = "budget"
NOT_SENT = "not sent, since so many rows before it failed"
"""With `OVER_BUDGET`, the error of a row that was not tried."""
OUTAGE = "the provider is unavailable: "
"""Starts the error of a row that may be sound."""


@dataclass(slots=True)
class JobState:
    task: str = ""
    usage: dict[str, list[Any]] = field(default_factory=dict)
    """By model, over all passes: input tokens, output tokens, cost and calls."""
    cost_before: float = 0.0
    """Of the earlier passes."""
    passes: int = 0
    fingerprint: str = ""
    """Of the input that the stored rows are numbered by."""
    recipe: str = ""
    """Of what is asked about each row."""
    done: int = 0
    failed: int = 0
    expected: int | None = None
    destination: str = ""
    landing: Values | None = None
    """Under `only-new`, while the pass's file is being written: its `result`, and what is `left` of the record."""
    result: Values | None = None
    """Set once the pass's file is written."""
    round: int = 0
    """How often the run had been restarted by then."""
    unsent: int = 0
    first_error: str = ""
    shards: dict[str, bytes] = field(default_factory=dict)
    """By their runs' ids, those that are out, each with as much of its own state as is counted in this one."""

    def usages(self) -> list[Usage]:
        return [Usage(model, *counts) for model, counts in self.usage.items()]

    @property
    def cost(self) -> float | None:
        """Of this pass."""
        cost = total(self.usages()).cost
        return cost and cost - self.cost_before

    def encoded(self) -> bytes:
        return encode({name: getattr(self, name) for name in _STATE_FIELDS})


_STATE_FIELDS = [each.name for each in fields(JobState)]


class Checkpoint:
    """Rows that finish in one turn of the event loop share a commit, as a journal's records do."""

    def __init__(self, attempt: Attempt, store: Store, job: str, stored: bytes | None) -> None:
        self.job = job
        self._attempt = attempt
        self._store = store
        self._batches = store.batches
        self._sealer = attempt.walk.ports.sealer
        self.state = self._decoded(stored) if stored else JobState(attempt.path)
        self._round = attempt.round
        self._rows: list[StoredRow] = []
        self._used: list[Spare] = []
        self._waiters: list[asyncio.Future[None]] = []
        self._sending: set[asyncio.Task[None]] = set()

    async def state_of(self, job: str) -> JobState:
        """That of another job. It is blank if its run has expired."""
        stored = await self._batches.state(job)
        return self._decoded(stored) if stored else JobState()

    def spend(self, usage: Usage) -> None:
        """Stored with the next row."""
        counts = self.state.usage.setdefault(usage.model, [0, 0, None, 0])
        counts[0] += usage.input_tokens
        counts[1] += usage.output_tokens
        counts[3] += usage.calls
        if usage.cost is not None:
            counts[2] = (counts[2] or 0.0) + usage.cost

    def answer(self, output: Any) -> bytes:
        return self._sealer.seal(to_json(output))

    def complaint(self, error: str) -> bytes:
        return self._sealer.mask(error).encode(errors="backslashreplace")

    def put(self, item: Item, status: Status, result: bytes = b"", journal: bytes | None = None) -> None:
        """Count the row, and store it with the next `saved`."""
        self._rows.append(self._row(item, status, result, journal))
        if status is not Status.BEGUN:
            self.state.done += 1
            self.state.failed += status is Status.FAILED

    def saved(self) -> "asyncio.Future[None]":
        """Resolves once all that was put is on disk. Giving up the wait does not stop the commit."""
        loop = asyncio.get_running_loop()
        if not self._waiters:
            self._sending.add(task := loop.create_task(self._send()))
            task.add_done_callback(self._sending.discard)
        self._waiters.append(waiter := loop.create_future())
        return waiter

    def saving_after(self, write: Write[T], item: Item, journal: Callable[[T], bytes]) -> Write[T]:
        return self._batches.saving_after(
            self.job, write, lambda done: self._row(item, Status.BEGUN, b"", journal(done))
        )

    async def commit(self, *writes: Write[Any]) -> list[Any]:
        """These and the state, as one."""
        results = await self._attempt.commit(self._store.together(*writes, self._saving()))
        return results[:-1]

    async def move(self, step: Write[bool]) -> None:
        """Commit a move of many rows until it is complete. It can be cut short anywhere, and begun again."""
        while await self._attempt.commit(step):
            pass

    async def open(self) -> None:
        await self.commit(self._batches.opening(self.job, self._attempt.run.id, b""))

    async def close(self) -> None:
        """Store what is left, also on the way out of a cancelled task."""
        if self._attempt.walk.journal.failure is None:
            await self.saved()

    async def unfinished(self, page: list[Item], *, has_spares: bool) -> list[Item]:
        """Those of a page that need work. The rest are counted, and stored if they were not."""
        marks = await self._batches.marks(self.job, page[0].number, page[-1].number + 1)
        todo = []
        for item in page:
            mark = marks.get(item.number)
            if item.error:
                self.put(item, Status.FAILED, self.complaint(item.error))
            elif mark is None or mark.digest != item.digest:
                todo.append(item)
            elif mark.status == Status.DONE or (mark.status == Status.FAILED and mark.round == self._round):
                self.state.done += 1
                self.state.failed += mark.status == Status.FAILED
            else:
                item.journal, item.failed_before = mark.journal, mark.status == Status.FAILED
                todo.append(item)
        if has_spares and todo:
            todo = self._take_spares(todo, await self._batches.spares(self.job, [item.digest for item in todo]))
        if self._rows:
            await self.saved()
        return todo

    async def pages(self, count: int, *, failed: bool = False) -> AsyncIterator[list[StoredRow]]:
        """The first `count` rows, or the failures among them."""
        start = 0
        while rows := await self._batches.rows(self.job, start, count, 5000, failed=failed):
            yield rows
            start = rows[-1].number + 1

    def lines(self, rows: Sequence[StoredRow]) -> list[bytes]:
        return [line_of(row, self._sealer.unseal) for row in rows]

    def _decoded(self, stored: bytes) -> JobState:
        return JobState(**decode(self._sealer.unseal(stored)))

    def _take_spares(self, todo: list[Item], spares: list[Spare]) -> list[Item]:
        by_digest: dict[str, list[Spare]] = {}
        for spare in reversed(spares):
            by_digest.setdefault(spare.digest, []).append(spare)
        left = []
        for item in todo:
            if found := by_digest.get(item.digest):
                self._used.append(spare := found.pop())
                self.put(item, Status(spare.status), spare.result, spare.journal)
                if spare.status != Status.BEGUN:
                    continue
                item.journal = spare.journal
            left.append(item)
        return left

    def _row(self, item: Item, status: Status, result: bytes, journal: bytes | None) -> StoredRow:
        return StoredRow(
            item.number,
            item.digest,
            int(status),
            self._round,
            item.source,
            item.position,
            self._sealer.seal(item.json),
            result,
            journal,
        )

    def _saving(self) -> Write[None]:
        rows, self._rows, used, self._used = self._rows, [], self._used, []
        return self._saving_with(self._sealer.seal(self.state.encoded()), rows, used)

    def _saving_with(self, state: bytes, rows: list[StoredRow], used: list[Spare]) -> Write[Any]:
        return self._batches.saving(self.job, state, rows, used)

    async def _send(self) -> None:
        waiters, self._waiters = self._waiters, []
        failure = None
        try:
            # Every turn of the event loop between a reply and the next call is time that its place stands idle.
            await self._attempt.commit(self._saving(), at_once=True)
        except Exception as error:
            failure = error
        for waiter in waiters:
            if waiter.done():
                continue
            if failure:
                waiter.set_exception(failure)
            else:
                waiter.set_result(None)


def line_of(row: StoredRow, unseal: Callable[[bytes], bytes]) -> bytes:
    """A finished row as a line of the result, without its newline."""
    if row.status == Status.DONE:
        return b'{"index":%d,"input":%b,"output":%b,"error":null}' % (row.number, unseal(row.input), unseal(row.result))
    return b'{"index":%d,"input":%b,"output":null,"error":%b}' % (
        row.number,
        unseal(row.input),
        to_json(row.result.decode()),
    )
