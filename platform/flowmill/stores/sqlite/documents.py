"""Documents in SQLite: reads that build the indexes they need, and writes that find their target atomically."""

import time
from collections.abc import Callable, Sequence
from sqlite3 import Connection
from typing import TypeVar

from flowmill.core.codec import Values, decode, encode
from flowmill.core.ids import digest, new_id
from flowmill.stores.document_rules import document, same
from flowmill.stores.documents import Collection, Document, Put, Sort
from flowmill.stores.filter_keys import key
from flowmill.stores.filters import All, parse
from flowmill.stores.sqlite import document_embeddings as embeddings
from flowmill.stores.sqlite import document_indexes as indexes
from flowmill.stores.sqlite.database import Database
from flowmill.stores.sqlite.document_query import FEW, Query
from flowmill.stores.sqlite.document_rows import COLUMNS, Row
from flowmill.stores.sqlite.document_rows import SCHEMA as SCHEMA
from flowmill.stores.write import Write

T = TypeVar("T")

BRIEF = 5000  # index entries that are read in about a millisecond

SAME_METADATA = f"SELECT {COLUMNS} FROM documents d WHERE name = ? AND identity = ? ORDER BY n LIMIT 1"
COLLECTIONS = """SELECT name, count(*), (SELECT count(*) FROM document_texts t WHERE t.name = d.name),
    (SELECT model FROM document_spaces s WHERE s.name = d.name AND in_use = 1) FROM documents d GROUP BY name"""


class SqliteDocuments:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.embeddings = embeddings.SqliteEmbeddings(database)

    async def find(self, filters: Values, sort: Sort = (), limit: int | None = None, offset: int = 0) -> list[Document]:
        return await self._ask(filters, lambda query: [found for _, found in query.find(limit, offset)], sort)

    async def count(self, filters: Values) -> int:
        return await self._ask(filters, Query.count)

    async def numbers(self, filters: Values, most: int | None = None) -> list[int] | None:
        return await self._ask(filters, lambda query: query.numbers(most), brief=most is not None and most <= BRIEF)

    async def among(self, numbers: Sequence[int], filters: Values, limit: int) -> dict[int, Document]:
        def read(query: Query) -> dict[int, Document]:
            return {row[0]: found for row, found in query.among(numbers, limit)}

        return await self._ask(filters, read, brief=limit <= FEW and len(numbers) <= BRIEF // 8)

    async def collections(self) -> list[Collection]:
        return await self._database.read(lambda db: [Collection(*row) for row in db.execute(COLLECTIONS)])

    def putting(self, puts: Sequence[Put]) -> Write[list[Document]]:
        targets = [_target(put) for put in puts]
        slow = len(puts) > 20 or not all(self._is_quick(target) for target in targets if target)
        # Chosen now, so that a commit which is retried gives the same documents.
        stamped = [(put, target, new_id(), time.time_ns() // 1000) for put, target in zip(puts, targets, strict=True)]
        return Write(lambda db: [_put(db, *each) for each in stamped], slow=slow)

    def deleting(self, filters: Values) -> Write[list[Document]]:
        parsed = parse(filters)

        def apply(db: Connection) -> list[Document]:
            found = _indexed(db, parsed).find()
            for row, gone in found:
                db.execute("DELETE FROM documents WHERE n = ?", row[:1])
                indexes.leave(db, row[0])
                embeddings.detach(db, row[0], gone["name"])
            return [gone for _, gone in found]

        return Write(apply, slow=not self._is_quick(parsed))

    def _is_quick(self, filters: All) -> bool:
        return self._database.peek(lambda db: Query(db, filters).is_quick)

    async def _ask(self, filters: Values, read: Callable[[Query], T], sort: Sort = (), *, brief: bool = False) -> T:
        """`brief` says that `read` does a bounded amount of work if indexes can answer the whole filter."""
        parsed = parse(filters)

        def if_quick(db: Connection) -> tuple[Query, list[T]]:
            query = Query(db, parsed, sort)
            return query, [read(query)] if (brief and query.is_exact) or query.is_quick else []

        query, answers = self._database.snapshot(if_quick)
        if answers:
            return answers[0]
        if wanted := query.wanted:
            await self._database.commit(Write(lambda db: indexes.build(db, query.scope, wanted), slow=True))
        return await self._database.read(lambda db: read(Query(db, parsed, sort)))


def _indexed(db: Connection, filters: All) -> Query:
    query = Query(db, filters)
    if not query.wanted:
        return query
    indexes.build(db, query.scope, query.wanted)
    return Query(db, filters)


def _target(put: Put) -> All | None:
    if isinstance(put.replaces, dict):
        return parse(put.replaces)
    return parse({"name": put.name, "value": {"$eq": put.value}}) if put.replaces == "same-content" else None


def _replaced(db: Connection, put: Put, target: All | None, identity: str) -> Row | None:
    if put.replaces == "nothing":
        return None
    if target is None:
        rows: list[Row] = db.execute(SAME_METADATA, (put.name, identity)).fetchall()
    elif put.replaces == "same-content":
        content = key([put.value, put.metadata or {}])
        rows = [row for row, old in _indexed(db, target).find() if key([old["value"], old["metadata"]]) == content]
    else:
        rows = [row for row, _ in _indexed(db, target).find(1)]
    return rows[0] if rows else None


def _put(db: Connection, put: Put, target: All | None, id_: str, now: int) -> Document:
    name, metadata = put.name, put.metadata or {}
    value, stored_metadata, identity = encode(put.value), encode(metadata), digest(key(metadata))
    old = _replaced(db, put, target, identity)
    if old is None:
        row = (id_, name, identity, now, now, stored_metadata, value)
        number = db.execute("INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0
        written = document(id_, name, now, now, metadata, put.value)
        indexes.enter(db, number, written, replacing=False)
    else:
        number, id_, old_name, created, updated, old_metadata, old_value = old
        if put.metadata is None:
            metadata, stored_metadata = decode(old_metadata), old_metadata
            identity = digest(key(metadata))
        changed = name != old_name or not same(value, old_value)
        if put.force or changed or not same(stored_metadata, old_metadata):
            query = "UPDATE documents SET name = ?, identity = ?, updated = ?, metadata = ?, value = ? WHERE n = ?"
            db.execute(query, (name, identity, now, stored_metadata, value, number))
            written = document(id_, name, created, now, metadata, put.value)
            indexes.enter(db, number, written, replacing=True)
        else:
            written = document(id_, name, created, updated, decode(old_metadata), decode(old_value))
        if changed:
            embeddings.outdate(db, number, name, old_name)
    if put.embedding:
        embeddings.attach(db, number, name, put.embedding)
    return written
