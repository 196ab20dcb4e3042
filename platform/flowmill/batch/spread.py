"""In a cluster, sends a job's rows out in shards. Each is a child run, and so goes to whichever worker is free."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from flowmill.batch.checkpoint import Checkpoint, JobState
from flowmill.batch.direct import Direct, first_of
from flowmill.batch.inputs import PAGE_ROWS, Item
from flowmill.core.codec import Values, decode
from flowmill.core.ids import new_id
from flowmill.core.problem import FlowmillError
from flowmill.core.run import Run
from flowmill.engine.attempt import Attempt, ChildCall
from flowmill.tasks.base import Services

SHARD = "(shard)"
"""The name of their runs, which no definition can have."""

TALLIES = "shard tallies"
"""A shelf: by its run's id, what a shard has done and spent."""

ROUNDS, FEWEST_ROWS = 4, 64
"""A shard keeps a worker's calls busy so many times over, and is worth its dispatch."""


class Shards:
    """A shard is listed in the job's state before it exists, and leaves the list in the commit that counts its cost."""

    def __init__(self, attempt: Attempt, checkpoint: Checkpoint, services: Services) -> None:
        self.most = max(services.settings.batch_shards, 1)
        self._attempt, self._checkpoint, self._store = attempt, checkpoint, services.store

    async def send(self, inputs: Values) -> Run:
        self._checkpoint.state.shards.append(run_id := new_id())
        await self._checkpoint.commit()
        return await self._finish(run_id, {"path": self._attempt.path, "job": self._checkpoint.job, **inputs})

    async def collect(self) -> None:
        """Wait for those that an earlier attempt sent."""
        for run_id in list(self._checkpoint.state.shards):
            run = await self._store.runs.get(run_id)
            await (self._finish(run_id, {}) if run and not run.state.finished else self._count(run_id))

    async def _finish(self, run_id: str, inputs: Values) -> Run:
        attempt = self._attempt
        call = ChildCall(run_id, "workflow", SHARD, inputs, {}, {}, None, attempt, may_exist=not inputs)
        run = await attempt.walk.ports.run_child(attempt.walk, call)
        await self._count(run_id)
        if attempt.is_stopped:
            raise asyncio.CancelledError
        await attempt.walk.lines.placed()
        return run

    async def _count(self, run_id: str) -> None:
        state, tallies = self._checkpoint.state, self._store.shelf(TALLIES)
        stored = await tallies.get(run_id)
        tally = JobState(**decode(self._attempt.walk.ports.sealer.unseal(stored))) if stored else JobState()
        for usage in tally.usages():
            self._checkpoint.spend(usage)
        state.done, state.failed = state.done + tally.done, state.failed + tally.failed
        state.shards.remove(run_id)
        await self._checkpoint.commit(tallies.deleting(run_id))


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
            await super().send(pages, self._shards.most if self._size else concurrency)

    async def _settle_next(self, ready: deque[Item]) -> None:
        if not (self._size and self._has_tried):
            self._has_tried = True
            return await super()._settle_next(ready)
        await self._attempt.settle()
        rows = [[getattr(item, name) for name in Item.__slots__] for item in first_of(ready, self._size)]
        run = await self._shards.send({"rows": rows, "concurrency": self._concurrency, "ends": self._ends})
        if run.state.ok:
            self._rest = self._rest or run.outputs["rest"]
        elif problem := run.error:
            cause = problem.cause.partition(" failed: ")[2] or problem.cause
            self._stop = self._stop or FlowmillError(problem.code, cause, problem.fix)
        else:
            self._stop = self._stop or FlowmillError("child-cancelled", f"its shard {run.id} was cancelled")
        return None
