"""Hourly sums over runs. Each is spread over a few documents, so that processes do not fight over one."""

from collections.abc import Sequence
from typing import Any

from flowmill.core.run import Sight
from flowmill.stores.mongo.database import Database
from flowmill.stores.mongo.keys import given, key, plain
from flowmill.stores.mongo.run_docs import in_sight
from flowmill.stores.mongo.transaction import Transaction
from flowmill.stores.totals import KEY, Dimension, Sums

TOTALS = "totals"
DAY = {"$subtract": ["$hour", {"$mod": ["$hour", 86400]}]}
END_OF_TIME = 2**62


def add(transaction: Transaction, shares: Sequence[tuple[tuple[Any, ...], Sums]]) -> None:
    for parts, sums in shares:
        fields = given(dict(zip(KEY, parts, strict=True)))
        transaction.increase(TOTALS, key(*parts, transaction.slot), sums._asdict(), fields)


async def read(
    database: Database, by: Sequence[Dimension], since: float, until: float, sight: Sight | None
) -> dict[tuple[Any, ...], Sums]:
    first, last = (int(min(max(time, 0), END_OF_TIME)) for time in (since, until))
    hours = {"_id": {"$gte": key(first), "$lt": key(last + 1)}, "hour": {"$gte": since, "$lt": until}}
    sums = {name: {"$sum": f"${name}"} for name in Sums._fields}
    found = await database.aggregate(
        TOTALS,
        {"$match": hours | in_sight(sight, guarded=False)},
        {"$group": {"_id": {each: DAY if each == "day" else f"${each}" for each in by}, **sums}},
        {"$match": {"$or": [{"runs": {"$ne": 0}}, {"calls": {"$ne": 0}}]}},
    )
    totals = {}
    for doc in found:
        parts = (plain(part) if isinstance(part, str) else int(part) for part in map(doc["_id"].get, by))
        totals[tuple(parts)] = Sums._make(doc[name] for name in Sums._fields)
    return dict(sorted(totals.items()))
