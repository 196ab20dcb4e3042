"""The collections of batch jobs, and moves of many rows among them. A move does one step, and says if more is left."""

from collections.abc import Sequence

from pymongo import IndexModel

from flowmill.stores.batches import Spare, Status
from flowmill.stores.mongo.keys import Doc, key, parts_of, plain, under, under_any
from flowmill.stores.mongo.shelf import SHELVES
from flowmill.stores.mongo.steps import delete_some, step
from flowmill.stores.mongo.transaction import Transaction

JOBS, CLAIMS, RESULTS = "batch_jobs", "batch_claims", "batch_results"
# The key of each starts with its job's id.
ROWS, SPARES, PARTS = "batch_rows", "batch_spares", "batch_parts"
IS_FAILED = {"status": Status.FAILED.value}
NOT_FAILED = {"status": {"$ne": Status.FAILED.value}}
HAS_JOURNAL = {"journal": {"$ne": None}}
INDEXES = {
    # `estate` is its record and recipe, for as long as it may hold paid work that a later job could use.
    JOBS: [IndexModel("run"), IndexModel("number"), IndexModel("estate", sparse=True)],
    ROWS: [IndexModel(["status", "_id"], partialFilterExpression=IS_FAILED)],
    SPARES: [IndexModel(["wanted_by", "number"])],
    CLAIMS: [IndexModel("job", sparse=True)],
}
OWN_NUMBERS = 2**62
"""Spares made from rows are numbered from here, where none from a provider is."""


async def add_spares(transaction: Transaction, job: str, spares: Sequence[Spare]) -> None:
    ids = [spare_key(job, spare) for spare in spares]
    await transaction.load((SPARES, id_) for id_ in ids)
    for id_, spare in zip(ids, spares, strict=True):
        if await transaction.get(SPARES, id_) is None:
            transaction.insert(SPARES, _spare_doc(job, spare))


def spare_key(job: str, spare: Spare) -> str:
    return key(job, spare.digest, spare.number)


def spare_in(doc: Doc) -> Spare:
    return Spare(parts_of(doc["_id"])[1], doc["number"], doc["status"], doc["result"], doc["journal"])


async def set_aside(transaction: Transaction, job: str, heir: str) -> bool:
    # Another job's failures stay with it, to be looked at.
    going = {} if job == heir else NOT_FAILED
    where = {"_id": under(job), "$or": [going, HAS_JOURNAL]}
    rows, more = await step(transaction, ROWS, where)
    is_paid = {"$and": [rows, {"$or": [{"status": Status.DONE.value}, HAS_JOURNAL]}]}
    paid = await transaction.find(ROWS, is_paid, sort="_id", fields=["digest", "status", "result", "journal"])
    for number, row in zip(await transaction.numbers(len(paid)), paid, strict=True):
        status = Status.DONE if row["status"] == Status.DONE else Status.BEGUN
        spare = Spare(row["digest"], OWN_NUMBERS + number, status, row["result"], row["journal"])
        transaction.insert(SPARES, _spare_doc(heir, spare))
    await transaction.delete_all(ROWS, rows | going)
    await (await transaction.direct(ROWS)).update_many(rows, {"$set": {"journal": None}}, session=transaction.session)
    return more


async def bequeath(transaction: Transaction, job: str, heir: str) -> bool:
    """Move its paid work."""
    mine = {"_id": under(job)}
    spares, more = await step(transaction, SPARES, mine)
    await add_spares(transaction, heir, [spare_in(doc) for doc in await transaction.find(SPARES, spares)])
    await transaction.delete_all(SPARES, spares)
    if more or await set_aside(transaction, job, heir):
        return True
    for part in await transaction.find(PARTS, mine):
        transaction.delete(PARTS, part["_id"])
        transaction.put(PARTS, part | {"_id": key(heir, parts_of(part["_id"])[1])})
    return False


async def expire(transaction: Transaction, runs: Doc) -> bool:
    if jobs := [plain(doc["_id"]) for doc in await transaction.find(JOBS, {"run": runs}, fields=["_id"])]:
        for collection in (ROWS, SPARES, PARTS, SHELVES):
            if await delete_some(transaction, collection, under_any(jobs)):
                return True
        await transaction.delete_all(JOBS, {"run": runs})
    return False


def _spare_doc(job: str, spare: Spare) -> Doc:
    where = {"_id": spare_key(job, spare), "wanted_by": key(job, spare.digest), "number": spare.number}
    return where | {"status": int(spare.status), "result": spare.result, "journal": spare.journal}
