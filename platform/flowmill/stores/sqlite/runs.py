"""Runs and their journals."""

from collections.abc import Callable, Sequence
from sqlite3 import Connection
from typing import Any, TypeVar

from flowmill.core.codec import decode, encode
from flowmill.core.problem import Conflict, Problem
from flowmill.core.run import LogLine, Run, State
from flowmill.core.usage import Usage
from flowmill.stores.runs import Entry, LostRun, RunFilter
from flowmill.stores.sqlite.database import Database
from flowmill.stores.sqlite.owners import Owners
from flowmill.stores.write import Write

T = TypeVar("T")

# A record's key is its run's number, then its own. So a journal is one range of one tree, with no index to write.
SPAN = 2**32
# Most runs succeed and have no parent. Leaving them out of two indexes saves two pages a commit.
SCHEMA = [
    """CREATE TABLE runs (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, name TEXT NOT NULL,
        created REAL NOT NULL, parent TEXT, depth INTEGER NOT NULL, fence INTEGER NOT NULL,
        revision INTEGER NOT NULL, version INTEGER NOT NULL, state TEXT NOT NULL, started REAL, finished REAL,
        restarts INTEGER NOT NULL, error BLOB, usage BLOB, owner TEXT NOT NULL)""",
    "CREATE INDEX runs_by_name ON runs (name)",
    "CREATE INDEX runs_by_state ON runs (state) WHERE state != 'success'",
    "CREATE INDEX runs_by_parent ON runs (parent) WHERE parent NOT NULL",
    "CREATE TABLE records (key INTEGER PRIMARY KEY, path TEXT NOT NULL, body BLOB NOT NULL)",
    "CREATE TABLE blobs (run INTEGER, digest TEXT, body BLOB NOT NULL, PRIMARY KEY (run, digest))",
    """CREATE TABLE logs (
        line INTEGER PRIMARY KEY, run INTEGER NOT NULL, time REAL NOT NULL, level TEXT NOT NULL,
        path TEXT NOT NULL, message TEXT NOT NULL)""",
    "CREATE INDEX logs_by_run ON logs (run)",
    "CREATE TABLE inbox (run INTEGER, kind TEXT, PRIMARY KEY (run, kind)) WITHOUT ROWID",
]
FIXED = "id, kind, name, created, parent, depth, fence"
CHANGING = "revision, version, state, started, finished, restarts, error, usage"
SELECT = f"SELECT {FIXED}, {CHANGING} FROM runs"
INSERT = f"INSERT OR IGNORE INTO runs ({FIXED}, {CHANGING}, owner) VALUES ({', '.join('?' * 16)})"
UPDATE = f"UPDATE runs SET ({CHANGING}) = ({', '.join('?' * 8)}) WHERE number = ?"
JOURNAL = f"records.key BETWEEN runs.number * {SPAN} AND runs.number * {SPAN} + {SPAN - 1}"
NEXT_KEY = f"SELECT number, (SELECT max(key) + 1 FROM records WHERE {JOURNAL}) FROM runs WHERE id = ? AND fence = ?"
UNFINISHED = "state != 'success' AND state IN ('queued', 'running')"


class SqliteRuns:
    def __init__(self, database: Database, owners: Owners) -> None:
        self._database = database
        self._owners = owners

    def creating(self, run: Run, entries: Sequence[Entry], logs: Sequence[LogLine]) -> Write[None]:
        fixed = (run.id, run.kind, run.name, run.created, run.parent, run.depth, run.fence)
        row = (*fixed, *_changing(run), self._owners.enlist())

        def apply(db: Connection) -> None:
            added = db.execute(INSERT, row)
            if not added.rowcount or added.lastrowid is None:
                raise Conflict("run-exists", f"run {run.id} already exists", f"flowmill runs show {run.id}")
            _append(db, added.lastrowid, added.lastrowid * SPAN, entries, logs)

        return Write(apply, slow=_is_large(entries))

    def appending(self, run: Run, entries: Sequence[Entry], logs: Sequence[LogLine], *, update: bool) -> Write[None]:
        changing = _changing(run) if update else None
        finished = update and run.state.finished

        def apply(db: Connection) -> None:
            number, key = _next_key(db, run)
            _append(db, number, key, entries, logs)
            if changing:
                db.execute(UPDATE, (*changing, number))
            if finished:
                db.execute("DELETE FROM inbox WHERE run = ?", (number,))

        return Write(apply, slow=_is_large(entries))

    def recording(self, run: Run, write: Write[T], entry: Callable[[T], Entry]) -> Write[T]:
        def apply(db: Connection) -> T:
            number, key = _next_key(db, run)
            result = write.apply(db)
            _append(db, number, key, [entry(result)], ())
            return result

        return Write(apply, slow=write.slow)

    async def claim(self, run: Run, length: int) -> bool:
        me = self._owners.enlist()

        def apply(db: Connection) -> bool:
            query = "SELECT owner FROM runs WHERE id = ? AND fence = ? AND state = ?"
            row = db.execute(query, (run.id, run.fence, run.state.value)).fetchone()
            if row is None or (not run.state.finished and self._owners.is_live_other(row[0])):
                return False
            if _next_key(db, run)[1] % SPAN != length:
                return False
            # Running from this commit on, or a second claimant would take a finished run from under us.
            db.execute("UPDATE runs SET owner = ?, fence = fence + 1, state = 'running' WHERE id = ?", (me, run.id))
            return True

        claimed = await self._database.commit(Write(apply))
        run.fence += claimed
        return claimed

    async def get(self, run_id: str) -> Run | None:
        rows = self._database.peek().execute(f"{SELECT} WHERE id = ?", (run_id,)).fetchall()
        return _run(rows[0]) if rows else None

    async def matching(self, prefix: str) -> list[str]:
        query = "SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || 'g' LIMIT 5"
        return [run_id for (run_id,) in self._database.peek().execute(query, (prefix,))]

    async def find(self, where: RunFilter, limit: int) -> list[Run]:
        given = {
            "name = ?": where.name,
            "kind = ?": where.kind,
            "parent = ?": where.parent,
            "state = ?" if where.state is State.SUCCESS else "state != 'success' AND state = ?": where.state,
            "number < (SELECT number FROM runs WHERE id = ?)": where.before,
        }
        terms = {term: str(value) for term, value in given.items() if value is not None}
        roots = "1" if where.children or where.parent else "parent IS NULL"
        query = f"{SELECT} WHERE {' AND '.join([roots, *terms])} ORDER BY number DESC LIMIT ?"
        return await self._database.read(lambda db: [_run(row) for row in db.execute(query, (*terms.values(), limit))])

    async def unowned(self) -> list[Run]:
        query = f"SELECT {FIXED}, {CHANGING}, owner FROM runs WHERE {UNFINISHED} AND parent IS NULL ORDER BY +number"
        rows = self._database.peek().execute(query).fetchall()
        busy = set(filter(self._owners.is_live_other, {row[-1] for row in rows}))
        return [_run(row[:-1]) for row in rows if row[-1] not in busy]

    async def entries(self, run_id: str) -> list[bytes]:
        query = f"SELECT body FROM runs JOIN records ON {JOURNAL} WHERE id = ? ORDER BY key"
        return await self._database.read(lambda db: [body for (body,) in db.execute(query, (run_id,))])

    async def ends(self, run_id: str) -> list[bytes]:
        key = f"(SELECT {{}}(key) FROM records WHERE {JOURNAL})"
        query = f"""SELECT ends.body FROM runs JOIN records AS ends
            ON ends.key IN ({key.format("min")}, {key.format("max")}) WHERE id = ? ORDER BY ends.key"""
        return [body for (body,) in self._database.peek().execute(query, (run_id,))]

    async def blobs(self, run_id: str, digests: Sequence[str]) -> dict[str, bytes]:
        query = """WITH RECURSIVE line (number, parent) AS (SELECT number, parent FROM runs WHERE id = ?
            UNION ALL SELECT runs.number, runs.parent FROM line JOIN runs ON runs.id = line.parent)
            SELECT body FROM line CROSS JOIN blobs ON run = number AND digest = ? LIMIT 1"""
        return await self._database.read(lambda db: {d: db.execute(query, (run_id, d)).fetchone()[0] for d in digests})

    async def logs(self, run_id: str) -> list[LogLine]:
        query = "SELECT time, level, path, message FROM runs JOIN logs ON run = number WHERE id = ? ORDER BY line"
        return await self._database.read(lambda db: [LogLine(*row) for row in db.execute(query, (run_id,))])

    async def request_cancel(self, run_id: str) -> None:
        query = f"INSERT OR IGNORE INTO inbox SELECT number, 'cancel' FROM runs WHERE id = ? AND {UNFINISHED}"
        await self._database.commit(Write(lambda db: db.execute(query, (run_id,)).rowcount))

    async def cancel_requests(self) -> list[str]:
        query = "SELECT id FROM inbox CROSS JOIN runs ON number = run WHERE inbox.kind = 'cancel' AND owner = ?"
        return [run_id for (run_id,) in self._database.peek().execute(query, (self._owners.me,))]


def _next_key(db: Connection, run: Run) -> tuple[int, int]:
    row: tuple[int, int] | None = db.execute(NEXT_KEY, (run.id, run.fence)).fetchone()
    if row is None:
        raise LostRun(run.id)
    return row


def _append(db: Connection, number: int, first: int, entries: Sequence[Entry], logs: Sequence[LogLine]) -> None:
    rows = [(key, entry.path, entry.body) for key, entry in enumerate(entries, first)]
    db.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)
    if blobs := [(number, *blob) for entry in entries if entry.blobs for blob in entry.blobs.items()]:
        db.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", blobs)
    if logs:
        db.executemany("INSERT INTO logs VALUES (NULL, ?, ?, ?, ?, ?)", [(number, *line) for line in logs])


def _is_large(entries: Sequence[Entry]) -> bool:
    return any(entry.blobs for entry in entries)


def _changing(run: Run) -> tuple[Any, ...]:
    error = encode(run.error.plain()) if run.error else None
    usage = encode([list(usage) for usage in run.usage]) if run.usage else None
    return (run.revision, run.version, run.state.value, run.started, run.finished, run.restarts, error, usage)


def _run(row: Any) -> Run:
    run_id, kind, name, created, parent, depth, fence, revision, version, state, started, finished = row[:12]
    run = Run(run_id, kind, name, revision, version, created, State(state), started, finished, parent, depth)
    run.fence = fence
    run.restarts, error, usage = row[12:]
    run.error = Problem.from_plain(decode(error)) if error else None
    run.usage = [Usage(*parts) for parts in decode(usage)] if usage else []
    return run
