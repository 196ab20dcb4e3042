"""Sends a job's rows one call each, many at once."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress

from flowmill.batch.checkpoint import NOT_SENT, OUTAGE, OVER_BUDGET, Checkpoint
from flowmill.batch.inputs import Item
from flowmill.batch.tally import Tally
from flowmill.batch.work import Answer, Work
from flowmill.core.problem import FlowmillError, Problem, StoreDown
from flowmill.engine.attempt import Attempt
from flowmill.stores.batches import Status

STOPPING = frozenset(
    {"no-credit", "no-model-key", "bad-credential", "model-not-found", "no-price", "address-refused", "bad-url"}
    | {"unknown-connector", "unknown-provider", "unknown-workflow"}
)
"""Failures that are the job's and not the row's. The job stops, with the row left to do."""
PASSING = frozenset({"provider-down", "provider-unreachable", "rate-limited"})
MOST_IN_A_ROW = 100
FIRST_ALONE = 10.0
"""Seconds for which the first row goes alone, so that a mistake in the set-up is made once."""


class Direct:
    def __init__(
        self,
        attempt: Attempt,
        work: Work,
        checkpoint: Checkpoint,
        tally: Tally,
        report: Callable[[], None],
        *,
        ends: bool,
    ) -> None:
        """With `ends`, a job whose rows keep failing ends with the rest unsent, and is not left to be resumed."""
        self._ends = ends
        self._rest: str | None = None
        """The error for all further rows, once none is to be sent."""
        self._refused = 0
        self._attempt, self._work, self._checkpoint, self._tally = attempt, work, checkpoint, tally
        self._report = report
        self._ready: deque[Item] = deque()
        self._pages: asyncio.Queue[list[Item] | None] = asyncio.Queue(1)
        self._refilling = asyncio.Lock()
        self._is_empty = False
        self._first: asyncio.Event | None = None
        self._stop: Exception | None = None
        self._in_a_row = 0
        self.over_budget: Problem | None = None

    async def send(self, pages: AsyncGenerator[list[Item], None], concurrency: int) -> None:
        """Returns once every row is stored. If the job must stop, the calls in flight finish first."""
        reading = asyncio.create_task(self._read(pages))
        try:
            await self._attempt.walk.lines.fan_out(self._take_rows, concurrency)
        finally:
            reading.cancel()
            await asyncio.wait([reading])
        if self._stop:
            raise self._stop

    async def _read(self, pages: AsyncGenerator[list[Item], None]) -> None:
        try:
            async with aclosing(pages):
                async for page in pages:
                    await self._pages.put(page)
        except Exception as error:
            self._stop = self._stop or error
        await self._pages.put(None)

    async def _take_rows(self) -> None:
        if self._first is None:
            self._first = asyncio.Event()
        else:
            with suppress(TimeoutError):
                async with asyncio.timeout(FIRST_ALONE):
                    await self._first.wait()
        ready = self._ready
        while (ready or await self._refill()) and not self._stop:
            if self._rest:
                while ready:
                    item = ready.popleft()
                    self._checkpoint.put(item, Status.FAILED, self._rest.encode(), item.journal)
            else:
                await self._settle_next(ready)
            # The place is free only once the row is safe, so a crash repeats no more than the calls in flight.
            await self._checkpoint.saved()
            self._report()
            self._first.set()
        self._first.set()

    def _settle_next(self, ready: deque[Item]) -> Awaitable[None]:
        group = self._work.group
        return self._settle([ready.popleft()] if group == 1 else first_of(ready, group))

    async def _refill(self) -> bool:
        async with self._refilling:
            while not (self._ready or self._is_empty or self._stop):
                page = await self._pages.get()
                self._ready.extend(page or ())
                self._is_empty = page is None
        return bool(self._ready)

    async def _settle(self, items: list[Item]) -> None:
        await self._attempt.settle()
        try:
            answers = await self._work.answer(items, self._tally, self._checkpoint)
        except FlowmillError as error:
            if self._attempt.walk.journal.failure or isinstance(error, StoreDown):
                raise
            if len(items) > 1 and error.code in (
                "model-refused",
                "empty-row",
                "expression-failed",
                "missing-column",
                "over-budget",
            ):
                for item in items:  # one of them is at fault, and fails alone
                    await self._settle([item])
                return
            answers = [Answer(None, error.problem, item.journal) for item in items]
        for item, (output, problem, journal) in zip(items, answers, strict=True):
            if problem is None:
                self._in_a_row = self._refused = 0
                self._checkpoint.put(item, Status.DONE, self._checkpoint.answer(output))
            else:
                self._failed(item, problem, journal)

    def _failed(self, item: Item, problem: Problem, journal: bytes | None) -> None:
        if problem.code in STOPPING:
            self._stop = self._stop or FlowmillError(problem.code, problem.cause, problem.fix, problem.at)
            self._checkpoint.put(item, Status.BEGUN, journal=journal)
        elif problem.code == "over-budget":
            self.over_budget = self.over_budget or problem
            # One row may be too dear by itself, and must not hold up the cheaper ones.
            self._refused += 1
            self._rest = OVER_BUDGET if self._refused >= MOST_IN_A_ROW else self._rest
            self._checkpoint.put(item, Status.FAILED, OVER_BUDGET.encode(), journal)
        else:
            error = OUTAGE * (problem.code in PASSING) + describe(problem)
            self._checkpoint.put(item, Status.FAILED, self._checkpoint.complaint(error), journal)
            self._tally.log("warning", f"row {item.number} failed: {problem.cause}")
            # Rows that are known to fail, or that cost nothing, say nothing about the others.
            self._in_a_row += not item.failed_before and problem.code not in ("empty-row", "missing-column")
            if self._in_a_row >= MOST_IN_A_ROW and self._ends:
                self._rest = NOT_SENT
            elif self._in_a_row >= MOST_IN_A_ROW:
                cause = f"{MOST_IN_A_ROW} rows in a row failed, so the job was stopped; the last: {problem.cause}"
                self._stop = self._stop or FlowmillError("rows-keep-failing", cause, problem.fix, problem.at)


def describe(problem: Problem) -> str:
    return f"{problem.cause}; fix: {problem.fix}" if problem.fix else problem.cause


def first_of(ready: deque[Item], count: int) -> list[Item]:
    return [ready.popleft() for _ in range(min(count, len(ready)))]
