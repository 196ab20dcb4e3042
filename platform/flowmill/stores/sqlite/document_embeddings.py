"""Embeddings: the text that each document is embedded by, and its vector in each space."""

from collections.abc import Sequence
from sqlite3 import Connection

import orjson

from flowmill.core.codec import decode, encode
from flowmill.core.ids import new_id
from flowmill.stores.document_rules import text_digest
from flowmill.stores.documents import Change, Embedding, Source, Space, other_model
from flowmill.stores.sqlite.database import Database
from flowmill.stores.write import Write

SPACES = "SELECT id, name, model, size FROM document_spaces"
SOURCES = "SELECT n, t.name, d.value, t.text, t.selector FROM document_texts t {} CROSS JOIN documents d USING (n)"
NEXT_SPACE = "(SELECT id FROM document_spaces WHERE name = :name AND in_use = 0 AND model = :model)"
NAMED = "name IN (SELECT value FROM json_each(:names))"
UNMOVED = f"""{SOURCES.format("")} WHERE t.name = :name AND n > :after AND NOT EXISTS
    (SELECT 1 FROM document_vectors v WHERE v.n = t.n AND space = {NEXT_SPACE} AND +v.digest = t.digest)
    ORDER BY n LIMIT :limit"""


class SqliteEmbeddings:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def spaces(self, names: Sequence[str] | None) -> list[Space]:
        query = f"{SPACES} WHERE in_use = 1 AND {1 if names is None else NAMED}"
        return [Space(*row) for row in self._database.rows(query, _named(names))]

    async def known(self, space: Space, texts: Sequence[str]) -> dict[str, bytes]:
        def read(db: Connection) -> dict[str, bytes]:
            query = "SELECT vector FROM document_vectors WHERE space = ? AND digest = ? LIMIT 1"
            return {text: row[0] for text in texts for row in db.execute(query, (space.id, text_digest(text)))}

        return self._database.peek(read) if len(texts) <= 100 else await self._database.read(read)

    async def texts(self, numbers: Sequence[int]) -> dict[int, str]:
        query = "SELECT n, text FROM document_texts WHERE n IN (SELECT value FROM json_each(?))"
        listed = orjson.dumps(numbers).decode()
        return await self._database.read(lambda db: {n: decode(text) for n, text in db.execute(query, (listed,))})

    async def head(self, space: Space) -> int:
        query = "SELECT max(sequence) FROM document_vectors WHERE space = ?"
        return self._database.rows(query, (space.id,))[0][0] or 0

    async def changes(self, space: Space, after: int, limit: int) -> list[Change]:
        query = "SELECT sequence, n, vector FROM document_vectors WHERE space = ? AND sequence > ? ORDER BY 1 LIMIT ?"
        return await self._database.read(lambda db: [Change(*r) for r in db.execute(query, (space.id, after, limit))])

    async def current(self, space: Space, numbers: Sequence[int], position: int) -> set[int]:
        query = """SELECT t.n FROM json_each(?) j CROSS JOIN document_texts t ON t.n = j.value
            CROSS JOIN document_vectors v ON v.n = t.n WHERE space = ? AND +sequence <= ? AND NOT stale"""
        rows = self._database.rows(query, (orjson.dumps(numbers).decode(), space.id, position))
        return {number for (number,) in rows}

    async def stale(self, names: Sequence[str] | None, after: int, limit: int) -> list[Source]:
        named = "1" if names is None else f"t.{NAMED}"
        sources = SOURCES.format("INDEXED BY document_texts_stale")
        query = f"{sources} WHERE stale AND {named} AND n > :after ORDER BY n LIMIT :limit"
        return self._database.peek(lambda db: _sources(db, query, {**_named(names), "after": after, "limit": limit}))

    def refreshing(self, fresh: Sequence[tuple[Source, Embedding]]) -> Write[None]:
        def apply(db: Connection) -> None:
            query = (
                "SELECT d.value FROM document_texts t JOIN documents d USING (n) WHERE n = ? AND t.name = ? AND stale"
            )
            for source, embedding in fresh:
                rows = db.execute(query, (source.number, source.name)).fetchall()
                if rows and encode(decode(rows[0][0])) == encode(source.value):
                    attach(db, source.number, source.name, embedding)

        return Write(apply, slow=len(fresh) > 10)

    async def unmoved(self, name: str, model: str, after: int, limit: int) -> list[Source]:
        values = {"name": name, "model": model, "after": after, "limit": limit}
        return await self._database.read(lambda db: _sources(db, UNMOVED, values))

    async def moved(self, name: str, model: str) -> int:
        query = f"SELECT count(digest) FROM document_vectors WHERE space = {NEXT_SPACE}"
        values = {"name": name, "model": model}
        return await self._database.read(lambda db: int(db.execute(query, values).fetchone()[0]))

    def moving(self, name: str, model: str, vectors: Sequence[tuple[Source, bytes]]) -> Write[None]:
        def apply(db: Connection) -> None:
            for source, vector in vectors:
                space = _space(db, name, in_use=False)
                if space and (space.model, space.size) != (model, len(vector) // 4):
                    _drop(db, space)
                    space = None
                if db.execute(
                    "SELECT 1 FROM document_texts WHERE n = ? AND name = ?", (source.number, name)
                ).fetchall():
                    space = space or _open(db, name, model, vector, in_use=False)
                    _set(db, space.id, source.number, text_digest(source.text), vector)

        return Write(apply, slow=True)

    def switching(self, name: str, model: str) -> Write[bool]:
        def apply(db: Connection) -> bool:
            if _sources(db, UNMOVED, {"name": name, "model": model, "after": 0, "limit": 1}):
                return False
            if old := _space(db, name, in_use=True):
                _drop(db, old)
            db.execute("UPDATE document_spaces SET in_use = 1 WHERE name = ?", (name,))
            return True

        return Write(apply, slow=True)


def attach(db: Connection, number: int, name: str, embedding: Embedding) -> None:
    model, vector, text, selector = embedding
    space = _space(db, name, in_use=True) or _open(db, name, model, vector, in_use=True)
    if (space.model, space.size) != (model, len(vector) // 4):
        raise other_model(space, model, len(vector) // 4)
    mark = text_digest(text)
    db.execute("REPLACE INTO document_texts VALUES (?, ?, 0, ?, ?, ?)", (number, name, mark, selector, encode(text)))
    held = db.execute("SELECT digest FROM document_vectors WHERE n = ? AND space = ?", (number, space.id)).fetchall()
    if held != [(mark,)]:
        _set(db, space.id, number, mark, vector)


def outdate(db: Connection, number: int, name: str, old_name: str) -> None:
    """The document's value or name has changed."""
    marked = db.execute("UPDATE document_texts SET stale = 1, name = ? WHERE n = ?", (name, number))
    if marked.rowcount and name != old_name:
        _leave(db, number, old_name)


def detach(db: Connection, number: int, name: str) -> None:
    if db.execute("DELETE FROM document_texts WHERE n = ?", (number,)).rowcount:
        _leave(db, number, name)


def _leave(db: Connection, number: int, name: str) -> None:
    others = db.execute("SELECT 1 FROM document_texts WHERE name = ? LIMIT 1", (name,)).fetchall()
    for row in db.execute(f"{SPACES} WHERE name = ?", (name,)).fetchall():
        if others:
            _set(db, row[0], number, None, None)
        else:
            _drop(db, Space(*row))


def _set(db: Connection, space: str, number: int, mark: str | None, vector: bytes | None) -> None:
    db.execute("REPLACE INTO document_vectors VALUES (NULL, ?, ?, ?, ?)", (space, number, mark, vector))


def _space(db: Connection, name: str, *, in_use: bool) -> Space | None:
    rows = db.execute(f"{SPACES} WHERE name = ? AND in_use = ?", (name, in_use)).fetchall()
    return Space(*rows[0]) if rows else None


def _open(db: Connection, name: str, model: str, vector: bytes, *, in_use: bool) -> Space:
    space = Space(new_id(), name, model, len(vector) // 4)
    db.execute("INSERT INTO document_spaces VALUES (?, ?, ?, ?, ?)", (*space, in_use))
    return space


def _drop(db: Connection, space: Space) -> None:
    db.execute("DELETE FROM document_spaces WHERE name = ? AND id = ?", (space.name, space.id))
    db.execute("DELETE FROM document_vectors WHERE space = ?", (space.id,))


def _sources(db: Connection, query: str, values: dict[str, object]) -> list[Source]:
    rows = db.execute(query, values).fetchall()
    return [Source(n, name, decode(value), decode(text), selector) for n, name, value, text, selector in rows]


def _named(names: Sequence[str] | None) -> dict[str, str]:
    return {"names": orjson.dumps(names).decode()}
