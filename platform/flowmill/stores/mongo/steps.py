"""Work on any number of documents, a transaction's worth at a time."""

from bisect import bisect_left
from itertools import accumulate

from flowmill.stores.mongo.keys import Doc
from flowmill.stores.mongo.transaction import Transaction

STEP, STEP_BYTES = 5000, 16 * 2**20
"""A transaction must fit in MongoDB's cache and end in seconds, and other commits wait behind it."""


async def step(transaction: Transaction, collection: str, where: Doc) -> tuple[Doc, bool]:
    """A filter for as many of the first that match as one transaction should take, and whether that leaves any."""
    weight = {"size": {"$cond": ["$is_cut", STEP_BYTES // 8, {"$bsonSize": "$$ROOT"}]}}
    found = await transaction.find(collection, where, sort="_id", limit=STEP + 1, projection=weight)
    totals = list(accumulate(doc["size"] for doc in found[:STEP]))
    if (count := min(bisect_left(totals, STEP_BYTES) + 1, STEP)) >= len(found):
        return where, False
    return {"$and": [where, {"_id": {"$lte": found[count - 1]["_id"]}}]}, True


async def delete_some(transaction: Transaction, collection: str, where: Doc) -> bool:
    """Does one step, and gives whether there may be more."""
    some, more = await step(transaction, collection, where)
    await transaction.delete_all(collection, some)
    return more
