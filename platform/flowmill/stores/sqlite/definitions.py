"""Definitions, as an append-only table whose row number is the catalog's version."""

from collections.abc import Sequence
from sqlite3 import Connection

from flowmill.core.definition import Definition, Kind
from flowmill.stores.definition_rows import Row, last_version, next_row, revisions_in
from flowmill.stores.definitions import Saved
from flowmill.stores.sqlite.database import Database
from flowmill.stores.write import Write

SCHEMA = [
    """CREATE TABLE definitions (
        version INTEGER PRIMARY KEY, kind TEXT NOT NULL, name TEXT NOT NULL, revision INTEGER NOT NULL,
        saved REAL NOT NULL, content BLOB, origin BLOB)""",
    "CREATE INDEX definitions_by_name ON definitions (kind, name, version)",
]
SELECT = "SELECT kind, name, revision, saved, content, origin FROM definitions"
VERSION = "SELECT max(version) FROM definitions"
INSERT = "INSERT INTO definitions (kind, name, revision, saved, content, origin) VALUES (?, ?, ?, ?, ?, ?)"


class SqliteDefinitions:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def version(self) -> int:
        return self._database.memo.recall(VERSION, lambda: self._database.rows(VERSION)[0][0] or 0)

    async def get(self, kind: Kind, name: str, version: int | None = None) -> Definition | None:
        row = self._database.peek(lambda db: _latest(db, kind, name, version))
        return row.definition() if row and row.content else None

    async def current(self, kind: Kind | None = None) -> list[Definition]:
        query = f"""{SELECT} WHERE content NOT NULL AND version IN (
            SELECT max(version) FROM definitions WHERE kind = coalesce(?, kind) GROUP BY kind, name)
            ORDER BY kind, name"""
        return await self._database.read(lambda db: [Row(*row).definition() for row in db.execute(query, (kind,))])

    async def archived(self, kind: Kind | None = None) -> list[Definition]:
        query = f"""{SELECT} WHERE version IN (
            SELECT max(version) FILTER (WHERE content NOT NULL) FROM definitions WHERE kind = coalesce(?, kind)
            GROUP BY kind, name HAVING max(version) = max(version) FILTER (WHERE content IS NULL))
            ORDER BY kind, name"""
        return await self._database.read(lambda db: [Row(*row).definition() for row in db.execute(query, (kind,))])

    async def revisions(self, kind: Kind, name: str) -> list[Definition]:
        query = f"{SELECT} WHERE kind = ? AND name = ? AND content NOT NULL ORDER BY version"
        rows = await self._database.read(lambda db: db.execute(query, (kind, name)).fetchall())
        return revisions_in([Row(*row) for row in rows])

    async def version_of(self, kind: Kind, name: str, revision: int) -> int | None:
        query = "SELECT version, revision = ? AND content NOT NULL FROM definitions WHERE kind = ? AND name = ?"
        rows = self._database.rows(query, (revision, kind, name))
        return last_version(rows, await self.version())

    def saving(self, definitions: Sequence[Definition]) -> Write[list[Saved]]:
        def apply(db: Connection) -> list[Saved]:
            self._database.memo.outdate()
            return [_save(db, definition) for definition in definitions]

        return Write(apply, slow=len(definitions) > 10)

    def archiving(self, names: Sequence[tuple[Kind, str]]) -> Write[None]:
        def apply(db: Connection) -> None:
            self._database.memo.outdate()
            for kind, name in names:
                if (row := _latest(db, kind, name)) and row.content:
                    db.execute(INSERT, row.archived())

        return Write(apply)


def _latest(db: Connection, kind: Kind, name: str, version: int | None = None) -> Row | None:
    query = f"{SELECT} WHERE kind = ? AND name = ? AND version <= ? ORDER BY version DESC LIMIT 1"
    rows = db.execute(query, (kind, name, 2**62 if version is None else version)).fetchall()
    return Row(*rows[0]) if rows else None


def _save(db: Connection, definition: Definition) -> Saved:
    row, saved = next_row(_latest(db, definition.kind, definition.name), definition)
    if row:
        db.execute(INSERT, row)
    return saved
