"""SQLite files that a test starts from, and a stand-in for database servers."""

import sqlite3
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, closing
from dataclasses import replace
from pathlib import Path

from flowmill.app.services import Services
from flowmill.connectors.sql import Batch, Query, Sql
from flowmill.connectors.sql.address import read_address
from flowmill.connectors.sql.base import Address, Database, Load
from flowmill.connectors.sql.rows import plain_rows
from flowmill.core.codec import Values
from flowmill.core.ids import derived_id
from flowmill.core.problem import FlowmillError
from flowmill.files import Access
from flowmill.files.local import file_inside
from flowmill.testing.outside import Outside

ON_DISK = ("sqlite", "duckdb")


def _file_for(address: Address) -> str:
    """Within the project. A server's database is played by a file too."""
    if address.scheme == "sqlite":
        return address.path
    return f"database-{derived_id(address.scheme, address.host, address.path)}.db"


def create_database(url: str, fixture: str | Path, project: Path) -> None:
    """From statements, or from a file of them or of SQLite's own."""
    path = (project / _file_for(read_address(url, lambda _: {}, {}))).resolve()
    if not path.is_relative_to(project) or path.is_dir():
        raise FlowmillError("bad-fixture", f"{url} is not a file in the project", "write sqlite:NAME.db")
    data = fixture.read_bytes() if isinstance(fixture, Path) else fixture.encode(errors="replace")
    is_database = data.startswith(b"SQLite format 3\0")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if is_database else b"")
    try:
        with closing(sqlite3.connect(path)) as database:
            database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            database.executescript("" if is_database else f"pragma synchronous = off; {data.decode('utf-8-sig')}")
            database.commit()
    except (sqlite3.Error, ValueError) as error:
        raise FlowmillError("bad-fixture", f"{url} cannot be set up: {error}", "write SQL that SQLite takes") from None


def _tables_in(path: Path) -> dict[str, list[Values]]:
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        names = [row[0] for row in database.execute("select name from sqlite_schema where type = 'table'")]
        quoted = {name: name.replace('"', '""') for name in names}
        return {name: [*map(dict, database.execute(f'select * from "{each}"'))] for name, each in quoted.items()}


class StandInSql(Sql):
    def __init__(self, outside: Outside, services: Services, real: Services) -> None:
        super().__init__(services.settings, services.network)
        self._outside, self._real = outside, real
        self._loaded: dict[str, list[Values]] = {}
        self._played = {_file_for(read_address(url, lambda _: {}, {})) for url in outside.test.databases}
        self._opened = set(self._played)

    def tables(self) -> dict[str, list[Values]]:
        """Those of the project's SQLite files that the test gave or the run opened, and what servers were given."""
        assert self._settings.project
        paths = filter(None, (file_inside(self._settings.project, name) for name in sorted(self._opened)))
        return {name: rows for path in paths for name, rows in _tables_in(path).items()} | self._loaded

    def _database(self, address: Address, access: Access) -> Database:
        outside = self._outside
        outside.recording.guard(address.login)
        if address.scheme != "sqlite" and (file := _file_for(address)) in self._played:
            address = Address("sqlite", "", None, file, address.table, {}, {})
        if address.scheme in ON_DISK and not outside.is_mocked():
            self._opened.update([address.path] if address.scheme == "sqlite" else [])
            return _Local(outside, super()._database(address, access))
        return _Server(outside, address, access, self._real, self._loaded)


class _Local:
    def __init__(self, outside: Outside, database: Database) -> None:
        self._outside, self._database = outside, database

    async def query(self, query: Query) -> AsyncGenerator[Batch, None]:
        self._outside.note({"query": query.text, "values": query.values})
        with self._outside.clock.held():
            async with aclosing(self._database.query(query)) as batches:
                async for batch in batches:
                    yield batch

    async def load(self, load: Load, batches: AsyncIterator[Batch]) -> int:
        with self._outside.clock.held():
            return await self._database.load(load, batches)


class _Server:
    def __init__(
        self, outside: Outside, address: Address, access: Access, real: Services, tables: dict[str, list[Values]]
    ) -> None:
        self._outside, self._address, self._access, self._real, self._tables = outside, address, access, real, tables

    async def query(self, query: Query) -> AsyncGenerator[Batch, None]:
        address = self._address
        query = replace(query, repeats=query.repeats and list(query.repeats))

        async def real() -> Values:
            plain = replace(query, export=False, holds_commit=False, facts={})
            batches = self._real.sql._database(address, self._access).query(plain)
            return {"rows": [row async for batch in batches for row in plain_rows(batch)], **plain.facts}

        url = f"{address.scheme}://{address.host}/{address.path}" if address.host else address.path
        request = {"url": url, "query": query.text, "values": query.repeats or query.values}
        given = (await self._outside.call("queries a database", request, {"rows": []}, real)).returns
        facts = dict(given) if isinstance(given, dict) else {"rows": given}
        rows = facts.pop("rows", None) or []
        if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
            self._outside.refuse("bad-mock", "a query's mock is not rows", "write {rows: [{id: 1}]}")
        query.facts.update(facts)
        yield rows

    async def load(self, load: Load, batches: AsyncIterator[Batch]) -> int:
        rows = [row async for batch in batches for row in plain_rows(batch)]
        earlier = [] if load.mode == "replace" and load.where is None else self._tables.get(load.table, [])
        self._tables[load.table] = [*earlier, *rows]
        return len(rows)
