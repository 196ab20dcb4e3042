"""Frees the pieces of large values that were replaced or deleted, which no write stops to look for."""

from flowmill.stores.mongo.keys import under_any
from flowmill.stores.mongo.large import HOLDERS, PIECES
from flowmill.stores.mongo.transaction import IDS_AT_ONCE, Transaction

MOST = 1000


async def sweep(transaction: Transaction) -> None:
    """Some at a time, so that the transaction stays small."""
    notes = await transaction.find(HOLDERS, {})
    unused = {note["_id"] for note in notes}
    for collection, field in {(note["collection"], note["field"]) for note in notes}:
        holders = [note["holder"] for note in notes if note["collection"] == collection]
        for start in range(0, len(holders), IDS_AT_ONCE):
            where = {"_id": {"$in": holders[start : start + IDS_AT_ONCE]}}
            found = await transaction.find(collection, where, projection=[f"{field}.{PIECES}"])
            unused -= {doc[field][PIECES] for doc in found if field in doc}
    if tokens := sorted(unused)[:MOST]:
        await transaction.delete_all(PIECES, under_any(tokens))
        await transaction.delete_all(HOLDERS, {"_id": {"$in": tokens}})
