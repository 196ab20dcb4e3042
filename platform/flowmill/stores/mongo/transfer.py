"""The MongoDB store's rows, out and in."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

from bson import Int64
from pymongo.errors import OperationFailure

from flowmill.core.codec import decode, encode
from flowmill.core.problem import Unavailable
from flowmill.core.run import LogLine
from flowmill.stores import definition_rows
from flowmill.stores.batches import StoredRow
from flowmill.stores.documents import Embedding
from flowmill.stores.mongo import batch_tables as batch
from flowmill.stores.mongo import definitions, large, logs, totals
from flowmill.stores.mongo import document_spaces as spaces
from flowmill.stores.mongo.audit import AUDIT
from flowmill.stores.mongo.batch_claims import claim_in
from flowmill.stores.mongo.database import Database
from flowmill.stores.mongo.document_rows import DOCUMENTS, SPACES, TEXTS, VECTORS
from flowmill.stores.mongo.document_writes import marks_of
from flowmill.stores.mongo.keys import Doc, given, key, parts_of, plain, text
from flowmill.stores.mongo.run_docs import RUNS, change, changing_fields, fixed_fields, place_of, run_in
from flowmill.stores.mongo.runs import BLOBS, LETTERS, RECORDS
from flowmill.stores.mongo.shelf import SHELVES
from flowmill.stores.mongo.transaction import META, MongoWrite, Transaction
from flowmill.stores.run_fields import changing_of, fixed_of, run_of
from flowmill.stores.totals import KEY, Sums
from flowmill.stores.transfer import OWN_SHELF, TABLES, Row
from flowmill.stores.write import Write

Find = Callable[..., Awaitable[list[Doc]]]
SNAPSHOT_TOO_OLD = 239
DOCUMENTS_AT_ONCE = 100
CONTENT: dict[str, Doc] = {SHELVES: {"shelf": {"$ne": OWN_SHELF}}, META: {"_id": {"$nin": ["format", "numbers"]}}}


def _keyed(doc: Doc) -> Row:
    return *parts_of(doc["_id"]), doc["body"]


def _plain(doc: Doc, *fields: str) -> list[Any]:
    return [plain(value) if isinstance(value, str) else value for value in map(doc.get, fields)]


def _deed(doc: Doc) -> Row:
    *first, details, error = decode(doc["deed"])
    return *first, encode(details), error


def _record(doc: Doc) -> Row:
    run, place = parts_of(doc["_id"])
    return run, int(place, 16), doc["is_outer"], doc["body"]


# For each table: its collection, the order to read it in, and a document as a row.
OUT: dict[str, tuple[str, str, Callable[[Doc], Row]]] = {
    "definitions": (definitions.ROWS, "version", lambda doc: tuple(definitions.row_in(doc))),
    "runs": (RUNS, "number", lambda doc: (*fixed_of(run := run_in(doc)), *changing_of(run), doc["length"])),
    "records": (RECORDS, "_id", _record),
    "blobs": (BLOBS, "_id", _keyed),
    "logs": (logs.LOGS, "_id", lambda doc: (plain(doc["run"]), *logs.line_in(doc))),
    "letters": (LETTERS, "_id", _keyed),
    "totals": (totals.TOTALS, "_id", lambda doc: _plain(doc, *KEY, *Sums._fields)),
    "jobs": (batch.JOBS, "number", lambda doc: _plain(doc, "_id", "run", "state", "estate")),
    "rows": (batch.ROWS, "_id", lambda doc: (parts_of(doc["_id"])[0], *map(doc.get, StoredRow._fields))),
    "spares": (batch.SPARES, "_id", lambda doc: (parts_of(doc["_id"])[0], *batch.spare_in(doc))),
    "parts": (batch.PARTS, "number", _keyed),
    "claims": (batch.CLAIMS, "_id", lambda doc: (parts_of(doc["_id"])[0], *claim_in(doc))),
    "results": (batch.RESULTS, "_id", lambda doc: _plain(doc, "_id", "job", "record")),
    "audit": (AUDIT, "number", _deed),
    "shelves": (SHELVES, "shelf number", lambda doc: (*parts_of(doc["_id"]), doc["value"])),
}


class MongoTransfer:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def rows(self) -> AsyncGenerator[tuple[str, Row]]:
        async with self._database.raw.client.start_session(snapshot=True) as session:
            find = partial(self._database.find, session=session)

            async def scan(collection: str, order: str) -> AsyncIterator[Doc]:
                sort, where = [(field, 1) for field in order.split()], CONTENT.get(collection, {})
                async for doc in self._database.raw[collection].find(where, sort=sort, session=session):
                    yield await large.whole(doc, find)

            with self._database.reaching():
                try:
                    for table in TABLES:
                        if table == "documents":
                            rows = _documents(scan(DOCUMENTS, "_id"), find)
                        else:
                            collection, order, row_of = OUT[table]
                            rows = (row_of(doc) async for doc in scan(collection, order))
                        async for row in rows:
                            yield table, [int(value) if isinstance(value, Int64) else value for value in row]
                except OperationFailure as error:
                    if error.code != SNAPSHOT_TOO_OLD:
                        raise
                    fix = "raise MongoDB's parameter minSnapshotHistoryWindowInSeconds, which is 300 unless set"
                    raise Unavailable("backup-too-slow", "MongoDB gave up the moment being copied", fix) from None

    def adding(self, table: str, rows: list[Row]) -> Write[None]:
        async def apply(transaction: Transaction) -> None:
            for row in rows:
                await _add(transaction, table, row)

        if table == "definitions":
            return MongoWrite(apply, [(definitions.LAST, key(*row[:2])) for row in rows])
        return MongoWrite(apply, [place_of(row[0]) for row in rows if table in ("logs", "letters")])

    async def is_empty(self) -> bool:
        for name in (DOCUMENTS, *(collection for collection, _, _ in OUT.values())):
            if await self._database.find(name, CONTENT.get(name, {}), limit=1, fields=["_id"]):
                return False
        return True

    async def clear(self) -> None:
        with self._database.reaching():
            for name in await self._database.raw.list_collection_names():
                await self._database.raw[name].delete_many(CONTENT.get(name, {}))


async def _documents(docs: AsyncIterator[Doc], find: Find) -> AsyncIterator[Row]:
    in_use = {head["_id"]: head["in_use"] for head in await find(SPACES, {}) if head["in_use"]}
    while True:
        some, size = [], 0
        async for doc in docs:
            some.append(doc)
            if len(some) == DOCUMENTS_AT_ONCE or (size := size + len(doc["value"])) > large.PIECE:
                break
        if not some:
            return
        texts = {each["_id"]: each for each in await find(TEXTS, {"_id": {"$in": [doc["_id"] for doc in some]}})}
        ids = [key(in_use[each["name"]]["id"], n) for n, each in texts.items() if each["name"] in in_use]
        vectors = {each["number"]: each["vector"] for each in await find(VECTORS, {"_id": {"$in": ids}})}
        for doc in some:
            own = _plain(doc, "id", "name", "created", "updated", "metadata", "value")
            source = _plain(texts.get(doc["_id"], {}), "stale", "text", "selector")
            yield *own, *source, in_use.get(doc["name"], {}).get("model"), vectors.get(doc["_id"])


async def _add(transaction: Transaction, table: str, row: Row) -> None:
    insert = transaction.insert
    match table, row:
        case "definitions", _:
            await definitions.add_row(transaction, definition_rows.Row(*row))
        case "runs", (*values, length):
            doc = fixed_fields(run := run_of(values)) | changing_fields(run)
            change(transaction, doc, length=length, number=await transaction.number())
        case "records", (run_id, place, is_outer, body):
            insert(RECORDS, {"_id": key(run_id, place), "is_outer": bool(is_outer), "body": body})
        case "blobs", (run_id, digest, body):
            insert(BLOBS, {"_id": key(run_id, digest), "body": body})
        case "logs", (run_id, *line) if holder := await transaction.get(*place_of(run_id)):
            await logs.append(transaction, holder, logs.docs_of([LogLine(*line)]))
        case "letters", (run_id, name, body) if holder := await transaction.get(*place_of(run_id)):
            insert(LETTERS, {"_id": key(run_id, name), "body": body})
            change(transaction, holder, has_mail=True)
        case "totals", _:
            totals.add(transaction, [(tuple(row[: len(KEY)]), Sums(*row[len(KEY) :]))])
        case "jobs", (job, run_id, state, estate):
            doc = given({"_id": job, "run": run_id, "estate": estate})
            insert(batch.JOBS, doc | {"number": await transaction.number(), "state": state})
        case "claims", (record, url, version, job, is_open, body):
            doc = {"_id": key(record, url, version), "is_open": bool(is_open), "body": body}
            insert(batch.CLAIMS, doc | given({"job": job}))
        case "results", (file, job, record):
            insert(batch.RESULTS, given({"_id": file, "job": job, "record": record}))
        case "documents", _:
            await _add_document(transaction, row)


async def _add_document(transaction: Transaction, row: Row) -> None:
    id_, name, created, updated, metadata, value, stale, source, selector, model, vector = row
    number = await transaction.number()
    doc = {"_id": number, "id": id_, "name": text(name), "created": created, "updated": updated, "keys": {}}
    marks = marks_of(name, decode(metadata), decode(value))
    transaction.insert(DOCUMENTS, doc | {"metadata": metadata, "value": value} | marks)
    if vector:
        await spaces.attach(transaction, number, name, Embedding(model, vector, decode(source), selector), is_new=True)
        if stale:
            await spaces.outdate(transaction, number, name)
    elif source:
        doc = {"_id": number, "name": text(name), "stale": True, "text": source, "selector": text(selector)}
        transaction.insert(TEXTS, doc | {"digest": None, "moved": None})
        head = await spaces.head_of(transaction, name)
        transaction.put(SPACES, head | {"texts": head["texts"] + 1})
