"""Shelves, as rows of one table."""

from collections.abc import Callable
from functools import partial
from sqlite3 import Connection

from flowmill.stores.sqlite.database import Database
from flowmill.stores.write import Write

SCHEMA = ["CREATE TABLE shelves (shelf TEXT, key TEXT, value BLOB NOT NULL, PRIMARY KEY (shelf, key))"]


class SqliteShelf:
    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._memo = database.memo
        self._name = name

    async def get(self, key: str) -> bytes | None:
        return self._memo.recall((self._name, key), lambda: self._database.peek(lambda db: self._read(db, key)))

    async def items(self) -> dict[str, bytes]:
        query = "SELECT key, value FROM shelves WHERE shelf = ? ORDER BY key"
        return await self._database.read(lambda db: dict(db.execute(query, (self._name,))))

    async def first(self, limit: int) -> list[str]:
        query = "SELECT key FROM shelves WHERE shelf = ? ORDER BY key LIMIT ?"
        rows = partial(self._database.rows, query, asked := (self._name, limit))
        return [key for (key,) in (self._memo.recall(asked, rows) if limit == 1 else rows())]

    def putting(self, key: str, value: bytes, *, ranked: bool = True) -> Write[None]:
        def apply(db: Connection) -> None:
            self._memo.outdate()
            db.execute("INSERT OR REPLACE INTO shelves VALUES (?, ?, ?)", (self._name, key, value))

        return Write(apply)

    def updating(self, key: str, change: Callable[[bytes | None], bytes | None]) -> Write[bytes | None]:
        def apply(db: Connection) -> bytes | None:
            old = self._read(db, key)
            if (new := change(old)) != old:
                (self.deleting(key) if new is None else self.putting(key, new)).apply(db)
            return new

        return Write(apply)

    def deleting(self, key: str) -> Write[bool]:
        def apply(db: Connection) -> bool:
            self._memo.outdate()
            return db.execute("DELETE FROM shelves WHERE shelf = ? AND key = ?", (self._name, key)).rowcount > 0

        return Write(apply)

    def trimming(self, keep: int) -> Write[None]:
        def apply(db: Connection) -> None:
            self._memo.outdate()
            older = "SELECT rowid FROM shelves WHERE shelf = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
            db.execute(f"DELETE FROM shelves WHERE rowid IN ({older})", (self._name, keep))

        return Write(apply, slow=True)

    async def put(self, key: str, value: bytes) -> None:
        await self._database.commit(self.putting(key, value))

    def _read(self, db: Connection, key: str) -> bytes | None:
        rows = db.execute("SELECT value FROM shelves WHERE shelf = ? AND key = ?", (self._name, key)).fetchall()
        return rows[0][0] if rows else None
