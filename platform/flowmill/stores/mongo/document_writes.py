"""Writes of documents, which find their target atomically."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from zlib import crc32

from flowmill.core.codec import decode, encode
from flowmill.core.ids import digest, new_id
from flowmill.stores.document_rules import EVERYTHING, document, same
from flowmill.stores.documents import Document, Put
from flowmill.stores.filter_keys import key
from flowmill.stores.filters import All, parse, required
from flowmill.stores.mongo import document_spaces as spaces
from flowmill.stores.mongo.document_indexes import Indexes, rely_on_indexes
from flowmill.stores.mongo.document_query import FEW, Found, Query, scope_of
from flowmill.stores.mongo.document_rows import DOCUMENTS, FIELDS, SCOPES, SPACES, from_row
from flowmill.stores.mongo.keys import Doc, plain, text
from flowmill.stores.mongo.large import PIECE
from flowmill.stores.mongo.sweeping import sweep
from flowmill.stores.mongo.transaction import IDS_AT_ONCE, LOCKS, MongoWrite, Transaction
from flowmill.stores.write import Write

MARKS = ("same-metadata", "same-content")
"""Fields of a row, each a hash that is equal where a put would replace the row in that way."""
STRIPES = 64  # names share so many locks, so that a filter which names none can take them all
BUILD_STEPS = 20  # a transaction may not last long, so a larger index takes several writes to build


class Stamped(NamedTuple):
    put: Put
    target: All | None
    id: str
    now: int


def putting(puts: Sequence[Put]) -> Write[list[Document]]:
    # Chosen now, so that a commit which is retried gives the same documents.
    stamped = [
        Stamped(put, parse(put.replaces) if isinstance(put.replaces, dict) else None, new_id(), time.time_ns() // 1000)
        for put in puts
    ]
    reads = [(SCOPES, text(name)) for name in {EVERYTHING, *(put.name for put in puts)}]
    reads += [(SPACES, text(name)) for name in {put.name for put in puts if put.embedding}]
    return MongoWrite(lambda transaction: Putting(transaction).all(stamped), reads)


def deleting(filters: All) -> Write[list[Document]]:
    async def apply(transaction: Transaction) -> list[Document]:
        found = await _find(transaction, filters)
        _lock(transaction, {gone["name"] for _, gone in found})
        await spaces.load(transaction, [row for row, _ in found])
        for row, gone in found:
            transaction.delete(DOCUMENTS, row["_id"])
            await spaces.detach(transaction, row["_id"], gone["name"])
        await _free(transaction, [row for row, _ in found])
        return [gone for _, gone in found]

    return MongoWrite(apply, [(SCOPES, text(scope_of(filters)))])


class Putting:
    """One attempt at a list of puts. Those that replace by a mark share a look-up, and the rest have one each."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._rows: dict[int, Doc] = {}
        self._marked = defaultdict[str, set[int]](set)
        """For each mark that has been looked up, the first row that had it, and those given it since."""
        self._replaced: list[Doc] = []

    async def all(self, stamped: list[Stamped]) -> list[Document]:
        transaction = self._transaction
        rely_on_indexes(transaction, transaction.slot)
        for put, target, _, _ in stamped:
            if put.replaces != "nothing":
                _lock(transaction, [put.name])
            if target and required(target, "_id") is None:
                _lock(transaction, required(target, "name"))
        if len(stamped) > FEW:
            await transaction.direct(LOCKS)  # at once, or a rival's short writes would always get there first
        marks = [marks_of(put.name, put.metadata or {}, put.value) for put, *_ in stamped]
        for field in MARKS:
            wanted = zip(stamped, marks, strict=True)
            await self._look_up(field, {own[field] for each, own in wanted if each.put.replaces == field})
        written = [await self._put(*each) for each in zip(stamped, marks, strict=True)]
        await _free(transaction, self._replaced)
        return written

    async def _look_up(self, field: str, marks: set[str]) -> None:
        wanted, fields = list(marks), (*FIELDS, *MARKS)
        for start in range(0, len(wanted), IDS_AT_ONCE):
            some = wanted[start : start + IDS_AT_ONCE]
            # Any number of rows may share a mark, so no reply is allowed to be much longer than the question.
            while some:
                where, most = {field: {"$in": some}}, 2 * len(some)
                rows = await self._transaction.find(DOCUMENTS, where, sort=f"{field} _id", limit=most, fields=fields)
                firsts = {row[field]: row for row in reversed(rows)}
                for mark, row in firsts.items():
                    self._rows[row["_id"]] = row
                    self._marked[mark].add(row["_id"])
                await spaces.load(self._transaction, firsts.values())
                some = [mark for mark in some if mark > rows[-1][field]] if len(rows) == most else []

    async def _old(self, put: Put, target: All | None, marks: Doc) -> Doc | None:
        if target:
            return next((row for row, _ in await _find(self._transaction, target, 1)), None)
        if put.replaces == "nothing":
            return None
        field = str(put.replaces)
        numbers = self._marked[marks[field]]
        if numbers and self._rows[min(numbers)][field] != marks[field]:  # an earlier put has changed that row
            numbers.clear()
            await self._look_up(field, {marks[field]})
        return self._rows[min(numbers)] if numbers else None

    async def _put(self, stamped: Stamped, marks: Doc) -> Document:
        put, target, id_, now = stamped
        transaction, name, metadata = self._transaction, put.name, put.metadata or {}
        row: Doc = {"name": text(name), "updated": now, "metadata": encode(metadata), "value": encode(put.value)}
        if old := await self._old(put, target, marks):
            row |= {"_id": old["_id"], "id": old["id"], "created": old["created"]}
            if put.metadata is None:
                metadata, row["metadata"] = decode(old["metadata"]), old["metadata"]
                marks = marks_of(name, metadata, put.value)
            changed = row["name"] != old["name"] or not same(row["value"], old["value"])
            if put.force or changed or not same(row["metadata"], old["metadata"]):
                written = await self._write(row | marks, metadata, put.value)
                self._replaced.append(old)
            else:
                written = from_row(old)
            _lock(transaction, [plain(old["name"])])
            if changed:
                await spaces.outdate(transaction, old["_id"], name)
        else:
            row |= {"_id": await transaction.number(), "id": id_, "created": now}
            written = await self._write(row | marks, metadata, put.value, is_new=True)
        if put.embedding:
            await spaces.attach(transaction, row["_id"], name, put.embedding, is_new=not old)
        return written

    async def _write(self, row: Doc, metadata: Doc, value: Any, *, is_new: bool = False) -> Document:
        written = document(row["id"], plain(row["name"]), row["created"], row["updated"], metadata, value)
        keys: Doc = {}
        for scope in (EVERYTHING, written["name"]):
            keys |= (await Indexes.of(self._transaction, scope)).keys_of(row["_id"], written)
        (self._transaction.insert if is_new else self._transaction.put)(DOCUMENTS, row | {"keys": keys})
        self._rows[row["_id"]] = row
        for field in MARKS:
            self._marked[row[field]].add(row["_id"])
        return written


def marks_of(name: str, metadata: Doc, value: Any) -> Doc:
    identity = key(name) + key(metadata)
    try:
        content = key(value)
    except RecursionError:  # too deep to compare by meaning, but not to store
        content = encode(value)
    return dict(zip(MARKS, (digest(identity), digest(identity + content)), strict=True))


def _lock(transaction: Transaction, names: Iterable[str] | None) -> None:
    """A snapshot would let two processes each find nothing and each add a document. None stands for every name."""
    for stripe in range(STRIPES) if names is None else {crc32(key(name)) % STRIPES for name in names}:
        transaction.lock("documents", str(stripe))


async def _find(transaction: Transaction, filters: All, limit: int | None = None) -> list[Found]:
    indexes = await Indexes.of(transaction, scope_of(filters))
    if wanted := await Query(transaction.find, indexes.all, filters).wanted():
        for _ in range(BUILD_STEPS):
            if not await indexes.build(wanted):
                break
    return await Query(transaction.find, indexes.all, filters).find(limit)


async def _free(transaction: Transaction, gone: list[Doc]) -> None:
    if any(len(row["value"]) + len(row["metadata"]) > PIECE for row in gone):
        await sweep(transaction)
