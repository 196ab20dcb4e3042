"""Definitions, as an append-only table whose row number is the catalog's version."""

import time
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any

from flowmill.core.codec import decode, encode
from flowmill.core.definition import Definition, Kind
from flowmill.core.problem import Position
from flowmill.stores.definitions import Saved
from flowmill.stores.sqlite.database import Database
from flowmill.stores.write import Write

# A row with no content marks the name as archived. A later row may restate a revision with a new origin.
SCHEMA = [
    """CREATE TABLE definitions (
        version INTEGER PRIMARY KEY, kind TEXT NOT NULL, name TEXT NOT NULL, revision INTEGER NOT NULL,
        saved REAL NOT NULL, content BLOB, origin BLOB)""",
    "CREATE INDEX definitions_by_name ON definitions (kind, name, version)",
]
SELECT = "SELECT kind, name, revision, saved, content, origin FROM definitions"
INSERT = "INSERT INTO definitions (kind, name, revision, saved, content, origin) VALUES (?, ?, ?, ?, ?, ?)"


class SqliteDefinitions:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def version(self) -> int:
        return self._database.peek().execute("SELECT max(version) FROM definitions").fetchall()[0][0] or 0

    async def get(self, kind: Kind, name: str, version: int | None = None) -> Definition | None:
        row = _latest(self._database.peek(), kind, name, version)
        return _definition(row) if row and row[4] else None

    async def current(self, kind: Kind | None = None) -> list[Definition]:
        query = f"""{SELECT} WHERE content NOT NULL AND version IN (
            SELECT max(version) FROM definitions WHERE kind = coalesce(?, kind) GROUP BY kind, name)
            ORDER BY kind, name"""
        return await self._database.read(lambda db: [_definition(row) for row in db.execute(query, (kind,))])

    async def archived(self, kind: Kind | None = None) -> list[Definition]:
        query = f"""{SELECT} WHERE version IN (
            SELECT max(version) FILTER (WHERE content NOT NULL) FROM definitions WHERE kind = coalesce(?, kind)
            GROUP BY kind, name HAVING max(version) = max(version) FILTER (WHERE content IS NULL))
            ORDER BY kind, name"""
        return await self._database.read(lambda db: [_definition(row) for row in db.execute(query, (kind,))])

    async def revisions(self, kind: Kind, name: str) -> list[Definition]:
        query = f"{SELECT} WHERE kind = ? AND name = ? AND content NOT NULL ORDER BY version"
        rows = await self._database.read(lambda db: db.execute(query, (kind, name)).fetchall())
        return [_definition(row) for row in {row[2]: row for row in rows}.values()]

    async def version_of(self, kind: Kind, name: str, revision: int) -> int | None:
        query = "SELECT version, revision = ? AND content NOT NULL FROM definitions WHERE kind = ? AND name = ?"
        rows = self._database.peek().execute(query, (revision, kind, name)).fetchall()
        if (last := max((version for version, is_it in rows if is_it), default=None)) is None:
            return None
        return int(min((version - 1 for version, _ in rows if version > last), default=await self.version()))

    def saving(self, definitions: Sequence[Definition]) -> Write[list[Saved]]:
        return Write(lambda db: [_save(db, definition) for definition in definitions], slow=len(definitions) > 10)

    def archiving(self, names: Sequence[tuple[Kind, str]]) -> Write[None]:
        def apply(db: Connection) -> None:
            for kind, name in names:
                if (row := _latest(db, kind, name)) and row[4]:
                    db.execute(INSERT, (kind, name, row[2], time.time(), None, None))

        return Write(apply)


def _latest(db: Connection, kind: Kind, name: str, version: int | None = None) -> Any:
    query = f"{SELECT} WHERE kind = ? AND name = ? AND version <= ? ORDER BY version DESC LIMIT 1"
    rows = db.execute(query, (kind, name, 2**62 if version is None else version)).fetchall()
    return rows[0] if rows else None


def _save(db: Connection, definition: Definition) -> Saved:
    kind, name = definition.kind, definition.name
    content = encode([definition.body, definition.attachment])
    origin = [definition.source, list(definition.at), definition.template, definition.project_file]
    _, _, revision, saved, old_content, old_origin = _latest(db, kind, name) or (kind, name, 0, 0, None, None)
    if content == old_content:
        if origin != (was := decode(old_origin or b""))[:4]:
            db.execute(INSERT, (kind, name, revision, saved, content, encode(origin + was[4:])))
        return Saved(kind, name, revision, "unchanged")
    db.execute(INSERT, (kind, name, revision + 1, time.time(), content, encode([*origin, definition.author])))
    return Saved(kind, name, revision + 1, "changed" if old_content else "added")


def _definition(row: Any) -> Definition:
    kind, name, revision, saved, content, origin = row
    body, attachment = decode(content)
    source, at, *rest = decode(origin)
    template, file, author = [*rest, ""][:3]
    return Definition(kind, name, body, source, Position(*at), attachment, template, file, revision, saved, author)
