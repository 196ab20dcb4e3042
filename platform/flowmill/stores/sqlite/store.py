"""Opens the file, creating its tables or checking their format, and puts the parts together."""

import sqlite3
import time
from asyncio import Future
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from flowmill.core.problem import Unavailable
from flowmill.stores.home import create_home
from flowmill.stores.owners import Owners
from flowmill.stores.sqlite import audit, batches, definitions, documents, labels, runs, shelf, totals
from flowmill.stores.sqlite.database import Database, is_passing
from flowmill.stores.store import too_new
from flowmill.stores.transfer import Transfer
from flowmill.stores.write import Steps, Write

T = TypeVar("T")

# One list of steps per format, each applied to the one before. The file's `user_version` counts them.
FORMATS: list[list[str | Callable[[sqlite3.Connection], None]]] = [
    [*definitions.SCHEMA, *runs.SCHEMA, *shelf.SCHEMA, *documents.SCHEMA, *batches.SCHEMA],
    [*runs.TEAMS, *labels.SCHEMA, *audit.SCHEMA, *totals.SCHEMA, runs.add_all_to_totals],
    [],  # a blob may refer to others, which earlier versions would misread
]


class SqliteStore:
    handover = None

    def __init__(self, home: Path, patience: float = 60.0) -> None:
        path = home / "flowmill.db"
        try:
            create_home(home)
            _upgrade_patiently(path, patience)
        except (OSError, sqlite3.Error) as error:
            fix = "check the folder's permissions and free space, or set FLOWMILL_HOME to another"
            raise Unavailable("store-unavailable", f"the store {path} cannot be opened: {error}", fix) from None
        self._database = Database(path, patience)
        self._owners = Owners(home / "owners")
        self.definitions = definitions.SqliteDefinitions(self._database)
        self.runs = runs.SqliteRuns(self._database, self._owners)
        self.batches = batches.SqliteBatches(self._database)
        self.audit = audit.SqliteAudit(self._database)
        self.documents = documents.SqliteDocuments(self._database)

    def shelf(self, name: str) -> shelf.SqliteShelf:
        return shelf.SqliteShelf(self._database, name)

    def transfer(self) -> Transfer:
        from flowmill.stores.sqlite.transfer import SqliteTransfer

        return SqliteTransfer(self._database)

    def commit(self, write: Write[T], at_once: bool = False) -> Future[T]:
        return self._database.commit(write, at_once)

    def hasten(self) -> bool:
        return self._database.hasten()

    def together(self, *writes: Write[Any]) -> Write[list[Any]]:
        return Write(lambda db: [write.apply(db) for write in writes], slow=any(write.slow for write in writes))

    def composing(self, steps: Callable[[], Steps[T]], *, slow: bool = False) -> Write[T]:
        def apply(db: sqlite3.Connection) -> Any:
            going, result = steps(), None
            while True:
                try:
                    write = going.send(result)
                except StopIteration as end:
                    return end.value
                result = write.apply(db)

        return Write(apply, slow=slow)

    async def close(self) -> None:
        await self._database.close()
        self._owners.leave()


def _upgrade_patiently(path: Path, patience: float) -> None:
    deadline = time.monotonic() + patience
    while True:
        try:
            return _upgrade(path, patience)
        except sqlite3.Error as error:
            # Two processes that both switch a new file to WAL get "locked" without waiting.
            if not is_passing(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _upgrade(path: Path, patience: float) -> None:
    with closing(sqlite3.connect(path, timeout=patience, isolation_level=None)) as db:
        if _format(db, path) == len(FORMATS):
            return
        db.execute("PRAGMA journal_mode=WAL")
        db.execute("BEGIN IMMEDIATE")
        for steps in FORMATS[_format(db, path) :]:
            for step in steps:
                db.execute(step) if isinstance(step, str) else step(db)
        db.execute(f"PRAGMA user_version={len(FORMATS)}")
        db.commit()


def _format(db: sqlite3.Connection, path: Path) -> int:
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    if found > len(FORMATS):
        raise too_new(str(path), found, len(FORMATS))
    return found
