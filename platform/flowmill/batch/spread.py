"""In a cluster, sends a job's rows out in shards. Each is a child run, and so goes to whichever worker is free."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

from flowmill.batch.checkpoint import Checkpoint, JobState
from flowmill.batch.direct import Direct, first_of
from flowmill.batch.inputs import PAGE_ROWS, Item
from flowmill.core.codec import Values, decode, encode
from flowmill.core.ids import new_id
from flowmill.core.problem import FlowmillError
from flowmill.core.run import Run
from flowmill.engine.attempt import Attempt, ChildCall
from flowmill.tasks.base import Services

SHARD = "(shard)"
"""The name of their runs, which no definition can have."""

ROUNDS, FEWEST_ROWS = 4, 64
"""A shard keeps a worker's calls busy so many times over, and is worth its dispatch."""
LAST_ROWS = 16
"""Towards the end shards shrink to one round of calls, or to this, so that the workers finish together."""
COUNT_EVERY = 1.0


def rows_key(run_id: str) -> str:
    """On the job's shelf, where a shard's state is under its run's id. Both are there while it is out."""
    return f"{run_id} rows"


class Shards:
    """A shard is listed in the job's state before it exists, and leaves the list in the commit that counts its cost."""

    def __init__(self, attempt: Attempt, checkpoint: Checkpoint, services: Services) -> None:
        self.most = max(services.settings.batch_shards, 1)
        self._attempt, self._checkpoint, self._store = attempt, checkpoint, services.store
        self._shelf, self._sealer = services.store.shelf(checkpoint.job), attempt.walk.ports.sealer

    async def send(self, items: list[Item], inputs: Values) -> Run:
        rows = self._sealer.seal(encode([[getattr(item, name) for name in Item.__slots__] for item in items]))
        self._checkpoint.state.shards[run_id := new_id()] = b""
        await self._checkpoint.commit(self._shelf.putting(rows_key(run_id), rows, ranked=False))
        return await self._finish(run_id, {"path": self._attempt.path, "job": self._checkpoint.job, **inputs})

    async def collect(self) -> None:
        """Wait for those that an earlier attempt sent."""
        async with self.counting(lambda: None):
            for run_id in list(self._checkpoint.state.shards):
                run = await self._store.runs.get(run_id)
                await (self._finish(run_id, {}) if run and not run.state.finished else self._strike(run_id))

    @asynccontextmanager
    async def counting(self, report: Callable[[], None]) -> AsyncIterator[None]:
        """Meanwhile the job's state follows those of its shards."""

        async def follow() -> None:
            while True:
                await asyncio.sleep(COUNT_EVERY)
                with suppress(FlowmillError):  # the job meets the same fault
                    if any(await asyncio.gather(*map(self._count, self._checkpoint.state.shards))):
                        report()
                        await self._checkpoint.commit()

        following = asyncio.create_task(follow())
        try:
            yield
        finally:
            following.cancel()

    async def _finish(self, run_id: str, inputs: Values) -> Run:
        attempt = self._attempt
        call = ChildCall(run_id, "workflow", SHARD, inputs, {}, {}, None, attempt, may_exist=not inputs)
        run = await attempt.walk.ports.run_child(attempt.walk, call)
        await self._strike(run_id)
        if attempt.is_stopped:
            raise asyncio.CancelledError
        await attempt.walk.lines.placed()
        return run

    async def _strike(self, run_id: str) -> None:
        await self._count(run_id)
        del self._checkpoint.state.shards[run_id]
        await self._checkpoint.commit(self._shelf.deleting(run_id), self._shelf.deleting(rows_key(run_id)))

    async def _count(self, run_id: str) -> bool:
        """Add what the shard has done since it was last counted. False if that is nothing."""
        state, stored = self._checkpoint.state, await self._shelf.get(run_id)
        if not stored or run_id not in state.shards or (news := self._sealer.unseal(stored)) == state.shards[run_id]:
            return False
        before, now = (JobState(**decode(each)) if each else JobState() for each in (state.shards[run_id], news))
        counted = {usage.model: usage for usage in before.usages()}
        for usage in now.usages():
            self._checkpoint.spend(usage.less(counted[usage.model]) if usage.model in counted else usage)
        state.done, state.failed = state.done + now.done - before.done, state.failed + now.failed - before.failed
        state.shards[run_id] = news
        return True


class Spread(Direct):
    """The first row is tried here, and so is a job too small for one shard."""

    def __init__(self, shards: Shards, *parts: Any, ends: bool) -> None:
        super().__init__(*parts, ends=ends)
        self._shards = shards
        self._concurrency = self._size = 0
        self._has_tried = False

    async def send(self, pages: AsyncGenerator[list[Item], None], concurrency: int) -> None:
        """`concurrency` is that of each worker."""
        size = min(max(ROUNDS * concurrency * self._work.group, FEWEST_ROWS), PAGE_ROWS)
        async with aclosing(pages):
            async for page in pages:
                self._ready.extend(page)
                if len(self._ready) > size:
                    self._concurrency, self._size = concurrency, size
                    break
            async with self._shards.counting(self._report):
                await super().send(pages, self._shards.most if self._size else concurrency)

    async def _settle_next(self, ready: deque[Item]) -> None:
        if not (self._size and self._has_tried):
            self._has_tried = True
            return await super()._settle_next(ready)
        items = first_of(ready, self._size_from(ready[0].number))
        await self._attempt.settle()
        run = await self._shards.send(items, {"concurrency": self._concurrency, "ends": self._ends})
        if run.state.ok:
            self._rest = self._rest or run.outputs["rest"]
        elif problem := run.error:
            cause = problem.cause.partition(" failed: ")[2] or problem.cause
            self._stop = self._stop or FlowmillError(problem.code, cause, problem.fix)
        else:
            self._stop = self._stop or FlowmillError("child-cancelled", f"its shard {run.id} was cancelled")
        return None

    def _size_from(self, number: int) -> int:
        if (expected := self._checkpoint.state.expected) is None:
            return self._size
        one_round = self._concurrency * self._work.group
        rounds = 2 * (expected - number) // (self._shards.most * one_round)
        return min(max(max(rounds, 1) * one_round, LAST_ROWS), self._size)
