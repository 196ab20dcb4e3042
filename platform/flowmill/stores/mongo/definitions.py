"""Definitions: every row by name and version, and each name's last row once more by name alone."""

from collections.abc import Sequence

from flowmill.core.definition import Definition, Kind
from flowmill.stores.definition_rows import Row, last_version, next_row, revisions_in
from flowmill.stores.definitions import Saved
from flowmill.stores.mongo.database import Database
from flowmill.stores.mongo.keys import Doc, key, parts_of, under
from flowmill.stores.mongo.transaction import META, MongoWrite, Transaction
from flowmill.stores.write import Write

ROWS, LAST = "definitions", "last_definitions"
VERSION = META, "catalog"
MOST_CACHED = 2000


class MongoDefinitions:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._seen = 0
        """The highest version known to be committed. What was current at it, or before, cannot change."""
        self._cached: dict[tuple[Kind, str, int], Row | None] = {}

    async def version(self) -> int:
        version = _version(await self._database.get(*VERSION))
        self._seen = max(self._seen, version)
        return version

    async def get(self, kind: Kind, name: str, version: int | None = None) -> Definition | None:
        if version is None or version > self._seen:
            latest = await self.version()
            version = latest if version is None else min(version, latest)
        if (wanted := (kind, name, version)) in self._cached:
            row = self._cached[wanted]
        else:
            row = await self._row_at(*wanted)
            if len(self._cached) >= MOST_CACHED:
                self._cached.clear()
            self._cached[wanted] = row
        return row.definition() if row and row.content else None

    async def current(self, kind: Kind | None = None) -> list[Definition]:
        where = {"is_archived": False} | ({"_id": under(kind)} if kind else {})
        return [row.definition() for row in sorted(map(row_in, await self._database.find(LAST, where)))]

    async def archived(self, kind: Kind | None = None) -> list[Definition]:
        where = {"is_archived": True} | ({"_id": under(kind)} if kind else {})
        # The row that archives a name says which version holds its last revision.
        ids = [key(*parts_of(doc["_id"]), doc["follows"]) for doc in await self._database.find(LAST, where)]
        return [row.definition() for row in sorted(map(row_in, (await self._database.get_all(ROWS, ids)).values()))]

    async def revisions(self, kind: Kind, name: str) -> list[Definition]:
        found = await self._database.find(ROWS, {"_id": under(kind, name)}, sort="_id")
        return revisions_in([row_in(doc) for doc in found])

    async def version_of(self, kind: Kind, name: str, revision: int) -> int | None:
        latest = await self.version()
        fields = ["version", "revision", "is_archived"]
        found = await self._database.find(ROWS, _up_to(kind, name, latest), fields=fields)
        rows = [(doc["version"], doc["revision"] == revision and not doc["is_archived"]) for doc in found]
        return last_version(rows, latest)

    def saving(self, definitions: Sequence[Definition]) -> Write[list[Saved]]:
        async def apply(transaction: Transaction) -> list[Saved]:
            changes = []
            for definition in definitions:
                row, saved = next_row(await _last(transaction, definition.kind, definition.name), definition)
                if row:
                    await add_row(transaction, row)
                changes.append(saved)
            return changes

        return MongoWrite(apply, [VERSION, *((LAST, key(each.kind, each.name)) for each in definitions)])

    def archiving(self, names: Sequence[tuple[Kind, str]]) -> Write[None]:
        async def apply(transaction: Transaction) -> None:
            for kind, name in names:
                if (row := await _last(transaction, kind, name)) and row.content:
                    await add_row(transaction, row.archived())

        return MongoWrite(apply, [VERSION, *((LAST, key(*name)) for name in names)])

    async def _row_at(self, kind: Kind, name: str, version: int) -> Row | None:
        doc = await self._database.get(LAST, key(kind, name))
        if doc and doc["version"] > version:
            doc = next(iter(await self._database.find(ROWS, _up_to(kind, name, version), sort="-_id", limit=1)), None)
        return row_in(doc) if doc else None


def _version(doc: Doc | None) -> int:
    return doc["version"] if doc else 0


def _up_to(kind: Kind, name: str, version: int) -> Doc:
    return {"_id": {"$gte": key(kind, name, 0), "$lte": key(kind, name, version)}}


def row_in(doc: Doc) -> Row:
    return Row._make([*parts_of(doc["_id"])[:2], *(doc[field] for field in Row._fields[2:])])


async def _last(transaction: Transaction, kind: Kind, name: str) -> Row | None:
    doc = await transaction.get(LAST, key(kind, name))
    return row_in(doc) if doc else None


async def add_row(transaction: Transaction, row: Row) -> None:
    # Counted within the transaction, so that versions become visible in order. Definitions seldom change.
    version = _version(await transaction.get(*VERSION)) + 1
    transaction.put(META, {"_id": VERSION[1], "version": version})
    doc = dict(zip(Row._fields[2:], row[2:], strict=True), version=version, is_archived=not row.content)
    transaction.insert(ROWS, doc | {"_id": key(row.kind, row.name, version)})
    last = await transaction.get(LAST, name := key(row.kind, row.name))
    transaction.put(LAST, doc | {"_id": name, "follows": _version(last)})
