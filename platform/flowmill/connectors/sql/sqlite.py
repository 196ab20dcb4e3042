"""SQLite."""

import asyncio
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, ClassVar

from flowmill.connectors.sql.base import Batch
from flowmill.connectors.sql.connection import FETCH_ROWS, Connection, batched, check_options, failed, is_on
from flowmill.connectors.sql.local import MEMORY, LocalFile, local_file
from flowmill.connectors.sql.pool import Recipe
from flowmill.connectors.sql.statements import BACKTICK, DOUBLE, SINGLE, Syntax
from flowmill.connectors.sql.threaded import Threaded
from flowmill.connectors.sql.values import json_text, python_rows
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError

# These reach other folders, or every SQLite connection of the process, the store's among them.
_REFUSED = {"temp_store_directory", "data_store_directory", "soft_heap_limit", "hard_heap_limit"}
_REFUSED |= {"load_extension", "fts3_tokenizer"}
_LOCK_WAIT = 30


class Sqlite(Connection):
    # In double quotes, SQLite would take the name of a missing column for a string.
    syntax: ClassVar = Syntax(rf"{SINGLE}|{DOUBLE}|{BACKTICK}|\[[^\]]*\]", r"--[^\n]*", False, "`")
    types: ClassVar = {"bool": "boolean", "int": "integer", "float": "real", "bytes": "blob", "interval": "real"}
    converts: ClassVar = False
    faults = (sqlite3.Error, OverflowError)

    def __init__(self, file: LocalFile | None, options: Values) -> None:
        self._is_writable = not file or (file.is_writable and not is_on(options.get("read_only")))
        target = f"{file.path.as_uri()}?mode={'rwc' if self._is_writable else 'ro'}" if file else MEMORY
        try:
            seconds = float(options.get("timeout", _LOCK_WAIT))
            self.driver = sqlite3.connect(target, timeout=seconds, isolation_level=None, uri=True)
        except (sqlite3.Error, TypeError, ValueError) as error:
            raise failed(f"the database cannot be opened: {error}") from None
        self.driver.execute(f"pragma foreign_keys = {is_on(options.get('foreign_keys'))}")
        self.driver.set_authorizer(_authorize)

    def marker(self, number: int) -> str:
        return "?"

    def adapted(self, value: Any) -> Any:
        match value:
            case None | str() | float() | bytes():
                return value
            case int():
                return value if -(2**63) <= value < 2**63 else str(value)
            case datetime():
                return value.isoformat(" ")  # as SQLite's own functions write it
            case date() | time():
                return value.isoformat()
            case timedelta():
                return value.total_seconds()
            case Decimal():
                return format(value, "f")
        return json_text(value) if isinstance(value, dict | list | tuple | set) else str(value)

    def begin(self, *, writes: bool) -> None:
        # A reader that turns into a writer fails at once if another is writing; `immediate` waits its turn.
        self.execute("begin immediate" if writes and self._is_writable else "begin")

    def run(self, text: str, values: Sequence[Any] = ()) -> Iterator[Batch]:
        before = self.driver.total_changes
        cursor = self.driver.execute(text, values)
        if cursor.description:
            names = [column[0] for column in cursor.description]
            yield from batched(names, iter(lambda: cursor.fetchmany(FETCH_ROWS), []))
        self.affected = cursor.rowcount if cursor.rowcount >= 0 else self.driver.total_changes - before

    def insert(self, table: str, names: list[str], batches: Iterable[Batch]) -> None:
        text = f"insert into {table} ({', '.join(map(self.syntax.name, names))}) values ({', '.join('?' * len(names))})"
        for batch in batches:
            self.driver.executemany(text, python_rows(batch, self.adapted))

    def column_types(self, table: str) -> dict[str, str]:
        found = self.driver.execute(f"pragma table_info({table.rpartition('.')[2]})")
        return {name: kind for _, name, kind, *_ in found}

    def is_missing_table(self, error: Exception) -> bool:
        return str(error).startswith("no such table")

    def explained(self, error: Exception) -> FlowmillError:
        if "authoriz" in str(error):
            cause = "SQL may not reach beyond its own database's file"
            return FlowmillError("sql-refused", cause, "use one `sql` task for each database, with `to` between them")
        return failed(str(error), may_pass=getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"))


def _authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    if action == sqlite3.SQLITE_ATTACH:  # `vacuum into` attaches its target, and a plain `vacuum` a nameless file
        return sqlite3.SQLITE_OK if first in ("", MEMORY) else sqlite3.SQLITE_DENY
    name = {sqlite3.SQLITE_PRAGMA: first, sqlite3.SQLITE_FUNCTION: second}.get(action) or ""
    return sqlite3.SQLITE_DENY if name.lower() in _REFUSED else sqlite3.SQLITE_OK


class SqliteDatabase(Threaded):
    kind: ClassVar = Sqlite

    async def recipe(self, *, writes: bool) -> Recipe:
        options = self.address.options
        check_options(options, ("timeout", "read_only", "foreign_keys"))
        file = await asyncio.to_thread(local_file, self.address, self.context, writes=writes)
        # A file that was only just made has no inode to know it by. A log of writes is merged in on closing.
        idle = 1 if file and file.inode and not writes else 0
        return Recipe(lambda: Sqlite(file, options), ("sqlite", file and file.path), (file, repr(options)), idle=idle)


database = SqliteDatabase
