"""Indexes that nobody declares: each is built when a query first needs it, and kept up by every write after."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from sqlite3 import Connection
from typing import NamedTuple

from flowmill.core.codec import decode, encode
from flowmill.stores.document_rules import MOST_INDEXES, Subject, shortened
from flowmill.stores.documents import Document
from flowmill.stores.filter_keys import NO_ITEMS, candidates, key, sort_key
from flowmill.stores.sqlite.document_rows import COLUMNS, from_row


class Index(NamedTuple):
    id: int
    multiple: bool


def indexes_of(db: Connection, scope: str) -> dict[Subject, Index]:
    rows = db.execute("SELECT subject, id, multiple FROM document_indexes WHERE scope = ?", (scope,))
    return {_subject(subject): Index(id_, multiple) for subject, id_, multiple in rows}


def build(db: Connection, scope: str, subjects: Iterable[Subject]) -> None:
    """Those that another process has built meanwhile are left alone."""
    existing = indexes_of(db, scope)
    new = []
    for subject in [each for each in subjects if each not in existing][: MOST_INDEXES - len(existing)]:
        added = db.execute("INSERT INTO document_indexes (scope, subject) VALUES (?, ?)", (scope, encode(subject)))
        new.append((subject, Index(added.lastrowid or 0, False)))
    if new:
        where, values = ("WHERE name = ?", [scope]) if scope else ("", [])
        rows = db.execute(f"SELECT {COLUMNS} FROM documents d {where}", values)
        _add(db, new, ((row[0], from_row(row)) for row in rows))


def enter(db: Connection, number: int, document: Document, *, replacing: bool) -> None:
    """Bring every index that covers the document up to date with it."""
    query = "SELECT subject, id, multiple FROM document_indexes WHERE scope IN (?, '')"
    rows = db.execute(query, (document["name"],)).fetchall()
    if replacing:
        leave(db, number)
    if rows:
        _add(db, [(_subject(subject), Index(id_, multiple)) for subject, id_, multiple in rows], [(number, document)])


def leave(db: Connection, number: int) -> None:
    db.execute("DELETE FROM document_keys WHERE n = ?", (number,))


def _add(db: Connection, indexes: list[tuple[Subject, Index]], documents: Iterable[tuple[int, Document]]) -> None:
    multiple: set[int] = set()

    def entries() -> Iterator[tuple[int, int, bytes]]:
        for number, document in documents:
            for (kind, detail), index in indexes:
                if kind == "sort":
                    yield number, index.id, sort_key(document, detail)
                    continue
                values = candidates(document, detail)
                if len(values) > 1 and not index.multiple:
                    multiple.add(index.id)
                for each in map(key, values) if values else [NO_ITEMS]:
                    yield number, index.id, shortened(each)

    db.executemany("INSERT OR IGNORE INTO document_keys VALUES (?, ?, ?)", entries())
    for id_ in multiple:
        db.execute("UPDATE document_indexes SET multiple = 1 WHERE id = ?", (id_,))


@lru_cache(4096)
def _subject(stored: bytes) -> Subject:
    subject: Subject = decode(stored)
    return subject
