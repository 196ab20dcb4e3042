"""The run that answers one shard of a job's rows, on a worker of a cluster."""

import asyncio
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any, cast
from weakref import WeakValueDictionary

from flowmill.batch.checkpoint import Checkpoint
from flowmill.batch.direct import Direct
from flowmill.batch.inputs import Item
from flowmill.batch.job import options_of
from flowmill.batch.spread import SHARD, rows_key
from flowmill.batch.tally import Tally
from flowmill.batch.task import BatchTask
from flowmill.batch.work import work_for
from flowmill.core.codec import Values, decode
from flowmill.core.plan import Plan, Scope, Sequence
from flowmill.core.problem import FlowmillError, Position
from flowmill.engine.attempt import Attempt
from flowmill.engine.parts import Bare
from flowmill.engine.stand_in import standing_in
from flowmill.stores.batches import Spare, StoredRow
from flowmill.stores.store import Store
from flowmill.stores.write import Write
from flowmill.tasks.base import TaskScope

_places: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
"""By job. A worker's shards share them, so that the next one starts as the last one's calls end."""


def shard_plan(store: Store, version: int) -> Plan:
    root = Sequence(name=SHARD, task=SHARD, at=Position(""), children=(), before=partial(_answer, store))
    return Plan("workflow", SHARD, 0, version, root, lambda *_: cast(Scope, Bare({})), lambda _: None, is_fixed=True)


async def _answer(store: Store, own: Attempt, _: Scope) -> Values:
    given = own.run.inputs
    if not (own.run.parent and (parent := await store.runs.get(own.run.parent))):
        raise FlowmillError("not-runnable", "a shard is part of a batch", "run the batch")
    async with standing_in(own, store.runs, parent, given["path"]) as (node, found, attempt):
        task, scope = node.task, cast(TaskScope, found)
        assert isinstance(task, BatchTask)
        shelf = store.shelf(given["job"])
        state, rows = await asyncio.gather(shelf.get(own.run.id), shelf.get(rows_key(own.run.id)))
        if rows is None:
            raise FlowmillError("not-runnable", "this shard's batch has taken its rows back", "resume the batch")
        items = [Item(*row) for row in decode(own.walk.ports.sealer.unseal(rows))]
        checkpoint = ShardCheckpoint(own.run.id, attempt, store, given["job"], state)
        work = await work_for(task, options_of(task, scope), attempt, scope)
        places = _places.setdefault(checkpoint.job, asyncio.Semaphore(given["concurrency"]))
        direct = ShardRows(
            places, attempt, work, checkpoint, Tally(attempt, checkpoint), lambda: None, ends=given["ends"]
        )

        async def unfinished() -> AsyncGenerator[list[Item], None]:
            checkpoint.state.done = checkpoint.state.failed = 0
            yield await checkpoint.unfinished(items, has_spares=False)

        try:
            await direct.send(unfinished(), given["concurrency"])
        finally:
            await checkpoint.close()
        return {"rest": direct.rest}


class ShardCheckpoint(Checkpoint):
    """Its rows are the job's, and its state is its own."""

    def __init__(self, run_id: str, attempt: Attempt, store: Store, job: str, stored: bytes | None) -> None:
        super().__init__(attempt, store, job, stored)
        self._run_id = run_id

    def _saving_with(self, state: bytes, rows: list[StoredRow], used: list[Spare]) -> Write[Any]:
        tally = self._store.shelf(self.job).putting(self._run_id, state, ranked=False)
        return self._store.together(self._batches.saving(self.job, None, rows, used), tally)


class ShardRows(Direct):
    def __init__(self, places: asyncio.Semaphore, *parts: Any, ends: bool) -> None:
        super().__init__(*parts, ends=ends)
        self._places = places
        self._first = asyncio.Event()
        self._first.set()  # the job has tried a row

    @property
    def rest(self) -> str | None:
        return self._rest

    async def _take_rows(self) -> None:
        async with self._places:
            await self._checkpoint.saved()  # the shard may have gone to another worker while this waited
            await super()._take_rows()
