"""Runs and their journals."""

import json
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from sqlite3 import Connection
from typing import Any, TypeVar

from flowmill.core.run import REPEAT_MARKS, FoundLine, LogLine, Run, Sight, State
from flowmill.stores import run_fields
from flowmill.stores.owners import Owners
from flowmill.stores.run_fields import changing_of, fixed_of, run_of
from flowmill.stores.runs import Entry, LogFilter, LostRun, Noting, RunExists, RunFilter
from flowmill.stores.sqlite import batches, totals
from flowmill.stores.sqlite import logs as log_tables
from flowmill.stores.sqlite.database import Database
from flowmill.stores.sqlite.labels import runs_with
from flowmill.stores.sqlite.sight import in_sight
from flowmill.stores.totals import Dimension, Sums, shares_of
from flowmill.stores.write import Write

T = TypeVar("T")

# A record's key is its run's number, then its own. So a journal is one range of one tree, with no index to write.
SPAN = 2**32
# Most runs succeed and have no parent. Leaving them out of two indexes saves two pages a commit.
SCHEMA = [
    """CREATE TABLE runs (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, name TEXT NOT NULL,
        created REAL NOT NULL, parent TEXT, depth INTEGER NOT NULL, fence INTEGER NOT NULL,
        user TEXT NOT NULL, token TEXT NOT NULL, lane TEXT,
        revision INTEGER NOT NULL, version INTEGER NOT NULL, state TEXT NOT NULL, started REAL, finished REAL,
        restarts INTEGER NOT NULL, error BLOB, usage BLOB, labels TEXT, owner TEXT NOT NULL)""",
    "CREATE INDEX runs_by_name ON runs (name)",
    "CREATE INDEX runs_by_state ON runs (state) WHERE state != 'success'",
    "CREATE INDEX runs_by_parent ON runs (parent) WHERE parent NOT NULL",
    "CREATE INDEX runs_by_lane ON runs (lane) WHERE lane NOT NULL AND state IN ('running', 'paused')",
    "CREATE TABLE records (key INTEGER PRIMARY KEY, path TEXT NOT NULL, body BLOB NOT NULL)",
    "CREATE TABLE blobs (run INTEGER, digest TEXT, body BLOB NOT NULL, PRIMARY KEY (run, digest))",
    *log_tables.SCHEMA,
    "CREATE TABLE inbox (run INTEGER, key TEXT, body BLOB NOT NULL, PRIMARY KEY (run, key))",
]
TEAMS = [
    "ALTER TABLE runs ADD account TEXT",  # null for the user who started it
    *(f"ALTER TABLE runs ADD {column} TEXT NOT NULL DEFAULT ''" for column in ("project", "audience", "guard")),
    "CREATE INDEX runs_by_user ON runs (user) WHERE user != ''",
]
FIXED, CHANGING = ", ".join(run_fields.FIXED), ", ".join(run_fields.CHANGING)
SELECT = f"SELECT {FIXED}, {CHANGING} FROM runs"
INSERT = f"INSERT OR IGNORE INTO runs ({FIXED}, {CHANGING}, owner) VALUES ({', '.join('?' * 24)})"
UPDATE = f"UPDATE runs SET ({CHANGING}) = ({', '.join('?' * 9)}) WHERE number = ?"
JOURNAL = f"records.key BETWEEN runs.number * {SPAN} AND runs.number * {SPAN} + {SPAN - 1}"
NEXT_KEY = f"SELECT number, (SELECT max(key) + 1 FROM records WHERE {JOURNAL}) FROM runs WHERE id = ? AND fence = ?"
UNFINISHED = "state != 'success' AND state IN ('queued', 'running', 'paused')"

OLDEST = f"SELECT id, number, finished FROM runs WHERE parent IS NULL AND NOT ({UNFINISHED}) ORDER BY number LIMIT 500"
DOOMED = """CREATE TEMP TABLE doomed AS WITH RECURSIVE family (number, id) AS (
    SELECT number, id FROM runs WHERE id IN (SELECT value FROM json_each(?))
    UNION ALL SELECT runs.number, runs.id FROM family JOIN runs ON runs.parent = family.id) SELECT number FROM family"""
EXPIRE = [
    f"DELETE FROM records WHERE key IN (SELECT key FROM doomed AS runs CROSS JOIN records ON {JOURNAL})",
    *batches.EXPIRE,
    *(f"DELETE FROM {table} WHERE run IN doomed" for table in ("blobs", "logs", "inbox")),
    "DELETE FROM runs WHERE number IN doomed",
    "DROP TABLE doomed",
]
# Runs are numbered as they commit, which is in order of creation but for this much waiting on the store.
CREATION_SLACK = 120


class SqliteRuns:
    def __init__(self, database: Database, owners: Owners) -> None:
        self._database = database
        self._owners = owners

    def creating(self, run: Run, entries: Sequence[Entry], logs: Sequence[LogLine]) -> Write[None]:
        row = (*fixed_of(run), *changing_of(run), self._owners.enlist())
        shares = shares_of(run)

        def apply(db: Connection) -> None:
            added = db.execute(INSERT, row)
            if not added.rowcount or added.lastrowid is None:
                raise RunExists(run.id)
            _append(db, added.lastrowid, added.lastrowid * SPAN, entries, logs)
            totals.add(db, shares)

        return Write(apply, slow=_is_large(entries))

    def appending(self, run: Run, entries: Sequence[Entry], logs: Sequence[LogLine], *, update: bool) -> Write[None]:
        changing = changing_of(run) if update else None
        finished = update and run.state.finished
        shares = shares_of(run) if finished else ()

        def apply(db: Connection) -> None:
            number, key = _next_key(db, run)
            _append(db, number, key, entries, logs)
            if changing:
                db.execute(UPDATE, (*changing, number))
            if finished:
                db.execute("DELETE FROM inbox WHERE run = ?", (number,))
                totals.add(db, shares)

        return Write(apply, slow=_is_large(entries))

    def recording(self, run: Run, write: Write[T], entry: Callable[[T], Entry]) -> Write[T]:
        def apply(db: Connection) -> T:
            number, key = _next_key(db, run)
            result: T = write.apply(db)
            _append(db, number, key, [entry(result)], ())
            return result

        return Write(apply, slow=write.slow)

    def fenced(self, run: Run, write: Write[T]) -> Write[T]:
        def apply(db: Connection) -> Any:
            _next_key(db, run)
            return write.apply(db)

        return Write(apply, slow=write.slow)

    def labelling(self, run_id: str, labels: Mapping[str, str | None]) -> Write[bool]:
        query = f"UPDATE runs SET labels = json_patch(coalesce(labels, '{{}}'), ?) WHERE id = ? AND NOT ({UNFINISHED})"
        return Write(lambda db: db.execute(query, (json.dumps(dict(labels)), run_id)).rowcount > 0)

    async def claim(self, run: Run, length: int) -> bool:
        me = self._owners.enlist()

        def apply(db: Connection) -> bool:
            query = "SELECT owner FROM runs WHERE id = ? AND fence = ? AND state = ?"
            row = db.execute(query, (run.id, run.fence, run.state.value)).fetchone()
            if row is None or (not run.state.finished and self._owners.is_live_other(row[0])):
                return False
            if _next_key(db, run)[1] % SPAN != length:
                return False
            # Unfinished from this commit on, or a second claimant would take a finished run from under us.
            db.execute("UPDATE runs SET owner = ?, fence = fence + 1, state = 'queued' WHERE id = ?", (me, run.id))
            totals.add(db, shares_of(run, -1))
            return True

        claimed: bool = await self._database.commit(Write(apply))
        run.fence += claimed
        return claimed

    async def take_turn(self, run: Run, limit: int) -> bool:
        def is_taken(db: Connection) -> bool:
            query = "SELECT owner FROM runs WHERE lane = ? AND state IN ('running', 'paused') AND id != ?"
            owners = [owner for (owner,) in db.execute(query, (run.lane, run.id))]
            return sum(owner == self._owners.me or self._owners.is_live_other(owner) for owner in owners) >= limit

        def apply(db: Connection) -> bool:
            if is_taken(db):
                return False
            db.execute("UPDATE runs SET state = 'running' WHERE number = ?", _next_key(db, run)[:1])
            return True

        return not self._database.peek(is_taken) and await self._database.commit(Write(apply))

    async def get(self, run_id: str) -> Run | None:
        rows = self._database.rows(f"{SELECT} WHERE id = ?", (run_id,))
        return run_of(rows[0]) if rows else None

    async def matching(self, prefix: str) -> list[str]:
        query = "SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || 'g' LIMIT 5"
        return [run_id for (run_id,) in self._database.rows(query, (prefix,))]

    async def find(self, where: RunFilter, limit: int, offset: int = 0) -> list[Run]:
        def read(db: Connection) -> list[Run]:
            selected, values = _selected(db, where)
            query = f"SELECT {FIXED}, {CHANGING} {selected} ORDER BY number DESC LIMIT ? OFFSET ?"
            return [run_of(row) for row in db.execute(query, (*values, limit, offset))]

        return await self._database.read(read)

    async def count(self, where: RunFilter) -> int:
        def read(db: Connection) -> int:
            selected, values = _selected(db, where)
            return int(db.execute(f"SELECT count(*) {selected}", values).fetchone()[0])

        return await self._database.read(read)

    async def totals(
        self, by: Sequence[Dimension], since: float, until: float, sight: Sight | None = None
    ) -> dict[tuple[Any, ...], Sums]:
        return await self._database.read(lambda db: totals.read(db, by, since, until, sight))

    async def unowned(self, among: Sequence[str] | None = None) -> list[Run]:
        source = "runs" if among is None else "(SELECT value FROM json_each(?)) CROSS JOIN runs ON id = value"
        terms = f"{UNFINISHED} AND parent IS NULL"
        query = f"SELECT {FIXED}, {CHANGING}, owner FROM {source} WHERE {terms} ORDER BY +number"
        rows = self._database.rows(query, () if among is None else (json.dumps(among),))
        busy = set(filter(self._owners.is_live_other, {row[-1] for row in rows}))
        return [run_of(row[:-1]) for row in rows if row[-1] not in busy]

    async def entries(self, run_id: str, start: int = 0) -> list[bytes]:
        query = f"SELECT body FROM runs JOIN records ON {JOURNAL.replace(' AND', ' + ? AND')} WHERE id = ? ORDER BY key"
        return await self._database.read(lambda db: [body for (body,) in db.execute(query, (start, run_id))])

    async def entries_at(self, run_id: str, places: Sequence[int]) -> list[bytes]:
        query = f"""SELECT body FROM runs CROSS JOIN json_each(?) AS place
            CROSS JOIN records ON records.key = number * {SPAN} + place.value WHERE runs.id = ? ORDER BY place.key"""
        values = json.dumps(sorted(places)), run_id
        return await self._database.read(lambda db: [body for (body,) in db.execute(query, values)])

    async def outer_entries(self, run_id: str) -> list[bytes]:
        outer = " AND ".join(f"NOT instr(path, '{mark}')" for mark in REPEAT_MARKS)
        query = f"SELECT body FROM runs JOIN records ON {JOURNAL} WHERE id = ? AND {outer} ORDER BY key"
        return await self._database.read(lambda db: [body for (body,) in db.execute(query, (run_id,))])

    async def ends(self, run_id: str) -> list[bytes]:
        key = f"(SELECT {{}}(key) FROM records WHERE {JOURNAL})"
        query = f"""SELECT ends.body FROM runs JOIN records AS ends
            ON ends.key IN ({key.format("min")}, {key.format("max")}) WHERE id = ? ORDER BY ends.key"""
        return [body for (body,) in self._database.rows(query, (run_id,))]

    async def blobs(self, run_id: str, digests: Sequence[str]) -> dict[str, bytes]:
        query = """WITH RECURSIVE line (number, parent) AS (SELECT number, parent FROM runs WHERE id = ?
            UNION ALL SELECT runs.number, runs.parent FROM line JOIN runs ON runs.id = line.parent)
            SELECT body FROM line CROSS JOIN blobs ON run = number AND digest = ? LIMIT 1"""
        return await self._database.read(lambda db: {d: db.execute(query, (run_id, d)).fetchone()[0] for d in digests})

    async def logs(self, run_id: str, start: int = 0) -> list[LogLine]:
        return await self._database.read(lambda db: log_tables.of_run(db, run_id, start))

    async def search_logs(self, where: LogFilter, limit: int) -> list[FoundLine]:
        return await self._database.read(lambda db: log_tables.search(db, where, limit))

    def expiring(self, before: float, keep: int, noting: Noting | None = None) -> Write[list[str]]:
        def apply(db: Connection) -> list[str]:
            (newest,) = db.execute("SELECT max(number) FROM runs").fetchone()
            oldest = db.execute(OLDEST).fetchall()
            gone = [row[0] for row in oldest if row[2] < before or (keep and row[1] <= newest - keep)]
            db.execute(DOOMED, (json.dumps(gone),))
            for statement in EXPIRE:
                db.execute(statement)
            if gone and noting:
                noting(gone).apply(db)
            return gone

        return Write(apply, slow=True)

    async def post(self, run_id: str, key: str, body: bytes) -> bool:
        query = f"INSERT OR IGNORE INTO inbox SELECT number, ?, ? FROM runs WHERE id = ? AND {UNFINISHED}"
        return await self._database.commit(Write(lambda db: db.execute(query, (key, body, run_id)).rowcount > 0))

    async def letter(self, run_id: str, key: str) -> bytes | None:
        query = "SELECT body FROM runs JOIN inbox ON run = number WHERE id = ? AND key = ?"
        rows = self._database.rows(query, (run_id, key))
        return rows[0][0] if rows else None

    async def mail(self) -> list[tuple[str, str]]:
        query = "SELECT id, key FROM inbox CROSS JOIN runs ON number = run WHERE owner = ?"
        return self._database.rows(query, (self._owners.me,))


def add_all_to_totals(db: Connection) -> None:
    for row in db.execute(f"{SELECT} WHERE parent IS NULL"):
        totals.add(db, shares_of(run_of(row)))


def _selected(db: Connection, where: RunFilter) -> tuple[str, list[Any]]:
    state = where.state and where.state.value
    # One user may have started nearly every run, so any other index is the better one.
    is_by_user = where.user and not (where.name or where.parent or where.state not in (None, State.SUCCESS))
    given = {
        "name = ?": where.name,
        "kind = ?": where.kind,
        "parent = ?": where.parent,
        "user != '' AND user = ?" if is_by_user else "user = ?": where.user,
        "token = ? AND depth = 0": where.token,
        "state = ?" if where.state is State.SUCCESS else "state != 'success' AND state = ?": state,
        "number < (SELECT number FROM runs WHERE id = ?)": where.before,
        "instr(name, ?) = 1": where.prefix,
        "created >= ?": where.since,
        "created < ?": where.until,
        "number >= ?": where.since and _first_created_from(db, where.since - CREATION_SLACK),
        "number <= ?": where.until and _first_created_from(db, where.until + CREATION_SLACK),
    }
    terms = {term: value for term, value in given.items() if value is not None}
    roots = "1" if where.children or where.parent else "parent IS NULL"
    seen, values = in_sight(where.sight)
    source, labels = runs_with(where.labels or {})
    return f"FROM {source} WHERE {' AND '.join([roots, seen, *terms])}", [*labels, *values, *terms.values()]


def _first_created_from(db: Connection, time: float) -> int:
    """By bisection, which spares every commit an index on the time."""
    (newest,) = db.execute("SELECT max(number) FROM runs").fetchone()
    query = "SELECT created FROM runs WHERE number >= ? ORDER BY number LIMIT 1"
    return bisect_left(range(newest or 0), time, key=lambda number: db.execute(query, (number,)).fetchone()[0])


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
        log_tables.append(db, number, logs)


def _is_large(entries: Sequence[Entry]) -> bool:
    return any(entry.blobs for entry in entries)
