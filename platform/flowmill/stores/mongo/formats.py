"""Brings a database up to this version's format, one process at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial

from pymongo import IndexModel
from pymongo.asynchronous.database import AsyncDatabase
from pymongo.errors import DuplicateKeyError

from flowmill.core.ids import new_id
from flowmill.stores.mongo import audit, batch_tables, document_rows, handover, logs, run_docs, shelf
from flowmill.stores.mongo.keys import Doc
from flowmill.stores.mongo.transaction import META
from flowmill.stores.store import too_new

LEASE = 10.0
"""Seconds after which the lock of a process that died is free."""


async def _create(indexes: Mapping[str, list[IndexModel]], database: AsyncDatabase[Doc]) -> None:
    """Collections that are only read by `_id` are left to their first write."""
    await asyncio.gather(*(database[name].create_indexes(some) for name, some in indexes.items()))


_FIRST = run_docs.INDEXES | logs.INDEXES | shelf.INDEXES | audit.INDEXES | batch_tables.INDEXES | handover.INDEXES
_FIRST |= document_rows.INDEXES
# One step per format, each applied to the one before. A step that is cut short runs again.
FORMATS: list[Callable[[AsyncDatabase[Doc]], Awaitable[None]]] = [
    partial(_create, _FIRST),
    partial(_create, {}),  # a blob may refer to others, which earlier versions would misread
]


async def upgrade(database: AsyncDatabase[Doc], name: str) -> None:
    me = new_id()
    while (found := await _format(database, name)) < len(FORMATS):
        if not await _lock(database, me, found):
            await asyncio.sleep(0.1)
            continue
        step = asyncio.ensure_future(FORMATS[found](database))
        try:
            while not (await asyncio.wait([step], timeout=LEASE / 3))[0]:
                await _lock(database, me, found)
            step.result()
        finally:
            step.cancel()
        done = {"$set": {"format": found + 1}, "$unset": {"holder": 1, "until": 1}}
        await database[META].update_one({"_id": "format", "holder": me}, done)


async def _format(database: AsyncDatabase[Doc], name: str) -> int:
    found: int = (await database[META].find_one({"_id": "format"}) or {"format": 0})["format"]
    if found > len(FORMATS):
        raise too_new(name, found, len(FORMATS))
    return found


async def _lock(database: AsyncDatabase[Doc], me: str, found: int) -> bool:
    if not found:
        with suppress(DuplicateKeyError):
            await database[META].insert_one({"_id": "format", "format": 0})
    free = {"_id": "format", "format": found, "$or": [{"holder": me}, {"$expr": {"$lt": ["$until", "$$NOW"]}}]}
    mine = [{"$set": {"holder": {"$literal": me}, "until": {"$add": ["$$NOW", LEASE * 1000]}}}]
    return (await database[META].update_one(free, mine)).matched_count > 0
