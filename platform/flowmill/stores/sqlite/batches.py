"""Batch jobs, their rows, and the record that `only-new` keeps."""

from collections.abc import Callable, Mapping, Sequence
from sqlite3 import Connection
from typing import Any, TypeVar

from flowmill.core.ids import derived_id
from flowmill.core.jsontext import to_json
from flowmill.stores.batches import PAGE_BYTES, Claim, Mark, Spare, Status, StoredJob, StoredRow
from flowmill.stores.sqlite.database import Database
from flowmill.stores.write import Write

T = TypeVar("T")

# As with a run's records, a row's key is its job's number and then its own.
SPAN = 2**36
SCHEMA = [
    # `estate` is its record and recipe, for as long as it may hold paid work that a later job could use.
    """CREATE TABLE batch_jobs (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, run INTEGER NOT NULL, state BLOB, estate TEXT)""",
    "CREATE INDEX batch_jobs_by_estate ON batch_jobs (estate) WHERE estate NOT NULL",
    "CREATE INDEX batch_jobs_by_run ON batch_jobs (run)",
    """CREATE TABLE batch_rows (key INTEGER PRIMARY KEY, digest TEXT NOT NULL, status INTEGER NOT NULL,
        round INTEGER NOT NULL, source INTEGER NOT NULL, position INTEGER NOT NULL,
        input BLOB NOT NULL, result BLOB NOT NULL, journal BLOB)""",
    f"CREATE INDEX batch_failures ON batch_rows (key) WHERE status = {Status.FAILED}",
    """CREATE TABLE batch_spares (job INTEGER, digest TEXT, number INTEGER, status INTEGER NOT NULL,
        result BLOB NOT NULL, journal BLOB, PRIMARY KEY (job, digest, number))""",
    "CREATE TABLE batch_parts (job INTEGER, token TEXT, body BLOB NOT NULL, PRIMARY KEY (job, token))",
    """CREATE TABLE batch_claims (record TEXT, url TEXT, version TEXT, job TEXT, is_open INTEGER NOT NULL, body BLOB,
        PRIMARY KEY (record, url, version))""",
    "CREATE INDEX batch_claims_by_job ON batch_claims (job) WHERE job NOT NULL",
    # By a hash of the URL, which may hold a token.
    "CREATE TABLE batch_results (file TEXT PRIMARY KEY, job TEXT NOT NULL, record TEXT NOT NULL) WITHOUT ROWID",
]
DOOMED = "SELECT number FROM batch_jobs WHERE run IN doomed"
EXPIRE = [
    f"""DELETE FROM batch_rows WHERE key IN (SELECT key FROM ({DOOMED}) CROSS JOIN batch_rows
        ON key BETWEEN number * {SPAN} AND number * {SPAN} + {SPAN - 1})""",
    *(f"DELETE FROM {table} WHERE job IN ({DOOMED})" for table in ("batch_spares", "batch_parts")),
    "DELETE FROM batch_jobs WHERE run IN doomed",
]
CLAIM = "SELECT url, version, job, is_open, body FROM batch_claims"
JOBS = "batch_jobs JOIN runs ON runs.number = run"
UNFINISHED = "runs.state IN ('queued', 'running', 'paused')"
HOLDER = f"(SELECT runs.id FROM {JOBS} WHERE batch_jobs.id = batch_claims.job AND {UNFINISHED})"
IN_JOB = f"key BETWEEN ?1 * {SPAN} AND ?1 * {SPAN} + {SPAN - 1}"
IS_DONE, NOT_FAILED = f"status = {Status.DONE}", f"status != {Status.FAILED}"


class SqliteBatches:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def state(self, job: str) -> bytes | None:
        rows = self._database.rows("SELECT state FROM batch_jobs WHERE id = ?", (job,))
        return rows[0][0] if rows else None

    async def states(self, run_id: str) -> dict[str, bytes]:
        query = "SELECT jobs.id, jobs.state FROM runs JOIN batch_jobs AS jobs ON run = runs.number WHERE runs.id = ?"
        return dict(self._database.rows(query, (run_id,)))

    async def in_family(self, run_id: str) -> list[StoredJob]:
        query = """WITH RECURSIVE family (number, id, depth) AS (SELECT number, id, 0 FROM runs WHERE id = ? UNION ALL
                SELECT runs.number, runs.id, family.depth + 1 FROM family JOIN runs ON runs.parent = family.id)
            SELECT jobs.number, jobs.id, family.id, jobs.state FROM family
            CROSS JOIN batch_jobs AS jobs ON run = family.number ORDER BY depth, jobs.number"""
        return await self._database.read(lambda db: [StoredJob(*row) for row in db.execute(query, (run_id,))])

    async def latest(self, before: int | None, limit: int) -> list[StoredJob]:
        query = """SELECT jobs.number, jobs.id, runs.id, jobs.state FROM batch_jobs AS jobs
            CROSS JOIN runs ON runs.number = run WHERE jobs.number < ? ORDER BY jobs.number DESC LIMIT ?"""
        values = (2**62 if before is None else before, limit)
        return await self._database.read(lambda db: [StoredJob(*row) for row in db.execute(query, values)])

    def opening(self, job: str, run_id: str, state: bytes) -> Write[None]:
        query = "INSERT OR IGNORE INTO batch_jobs SELECT NULL, ?, number, ?, NULL FROM runs WHERE id = ?"
        return _executing(query, job, state, run_id)

    def saving(
        self, job: str, state: bytes | None, rows: Sequence[StoredRow] = (), used: Sequence[Spare] = ()
    ) -> Write[None]:
        def apply(db: Connection) -> None:
            number = _number(db, job)
            if state is not None:
                db.execute("UPDATE batch_jobs SET state = ? WHERE number = ?", (state, number))
            _put_rows(db, number, rows)
            if used:
                query = "DELETE FROM batch_spares WHERE job = ? AND digest = ? AND number = ?"
                db.executemany(query, [(number, spare.digest, spare.number) for spare in used])

        return Write(apply, slow=sum(len(row.input) + len(row.result) for row in rows) > PAGE_BYTES)

    def saving_after(self, job: str, write: Write[T], row: Callable[[T], StoredRow]) -> Write[T]:
        def apply(db: Connection) -> T:
            result: T = write.apply(db)
            _put_rows(db, _number(db, job), [row(result)])
            return result

        return Write(apply, slow=write.slow)

    async def marks(self, job: str, start: int, stop: int) -> dict[int, Mark]:
        base = self._database.peek(lambda db: _number(db, job)) * SPAN
        query = "SELECT key, digest, status, round, journal FROM batch_rows WHERE key >= ? AND key < ?"
        return {key - base: Mark(*rest) for key, *rest in self._database.rows(query, (base + start, base + stop))}

    async def rows(self, job: str, start: int, stop: int, limit: int, *, failed: bool = False) -> list[StoredRow]:
        source = f"INDEXED BY batch_failures WHERE status = {Status.FAILED} AND" if failed else "WHERE"
        query = f"SELECT * FROM batch_rows {source} key >= ? AND key < ? ORDER BY key LIMIT ?"

        def read(db: Connection) -> list[StoredRow]:
            base, rows, size = _number(db, job) * SPAN, [], 0
            for key, *rest in db.execute(query, (base + start, base + min(stop, SPAN), limit)):
                rows.append(row := StoredRow(key - base, *rest))
                if (size := size + len(row.input) + len(row.result)) > PAGE_BYTES:
                    break
            return rows

        return await self._database.read(read)

    def clearing(self, job: str) -> Write[bool]:
        return _in_one_step(lambda db: _clear(db, _number(db, job), "1", spares=True))

    def shrinking(self, job: str, *, keep_spares: bool) -> Write[bool]:
        return _in_one_step(lambda db: _clear(db, _number(db, job), NOT_FAILED, spares=not keep_spares))

    def setting_aside(self, job: str) -> Write[bool]:
        return _in_one_step(lambda db: _set_aside(db, _number(db, job), _number(db, job)))

    def sparing(self, job: str, spares: Sequence[Spare]) -> Write[None]:
        def apply(db: Connection) -> None:
            number = _number(db, job)
            query = "INSERT OR IGNORE INTO batch_spares VALUES (?, ?, ?, ?, ?, ?)"
            db.executemany(query, [(number, *spare) for spare in spares])

        return Write(apply)

    async def spares(self, job: str, digests: Sequence[str]) -> list[Spare]:
        # No more for one digest than there are rows to take them, however often a file repeats a row.
        query = "SELECT digest, number, status, result, journal FROM batch_spares WHERE job = ? AND digest = ? LIMIT ?"

        def read(db: Connection) -> list[Spare]:
            number, wanted = _number(db, job), dict.fromkeys(digests, 0)
            for digest in digests:
                wanted[digest] += 1
            return [Spare(*row) for each in wanted.items() for row in db.execute(query, (number, *each))]

        return await self._database.read(read)

    async def has_spares(self, job: str) -> bool:
        query = "SELECT 1 FROM batch_spares WHERE job = ? LIMIT 1"
        return self._database.peek(lambda db: bool(db.execute(query, (_number(db, job),)).fetchall()))

    async def parts(self, job: str) -> dict[str, bytes]:
        query = "SELECT token, body FROM batch_parts WHERE job = ? ORDER BY rowid"
        return await self._database.read(lambda db: dict(db.execute(query, (_number(db, job),))))

    def putting_part(self, job: str, token: str, part: bytes | None) -> Write[None]:
        number = "(SELECT number FROM batch_jobs WHERE id = ?)"
        if part is None:
            return _executing(f"DELETE FROM batch_parts WHERE job = {number} AND token = ?", job, token)
        return _executing(f"INSERT OR REPLACE INTO batch_parts VALUES ({number}, ?, ?)", job, token, part)

    async def claims(self, record: str) -> list[Claim]:
        query = f"{CLAIM} WHERE record = ? ORDER BY url"
        return await self._database.read(lambda db: [Claim(*row) for row in db.execute(query, (record,))])

    async def records(self) -> list[str]:
        query = "SELECT DISTINCT record FROM batch_claims ORDER BY record"
        return await self._database.read(lambda db: [record for (record,) in db.execute(query)])

    def claiming(
        self, record: str, job: str, files: Sequence[tuple[str, str]]
    ) -> Write[tuple[list[Claim], dict[str, int]]]:
        offered = "SELECT value ->> 0, value ->> 1 FROM json_each(?2)"
        wanted = f"record = ?1 AND (url, version) IN ({offered}) AND is_open"
        given = (record, to_json(files).decode())

        def apply(db: Connection) -> tuple[list[Claim], dict[str, int]]:
            db.execute("UPDATE batch_claims SET job = NULL WHERE job = ?", (job,))
            db.execute(f"INSERT OR IGNORE INTO batch_claims SELECT ?1, *, NULL, 1, NULL FROM ({offered})", given)
            holders = f"SELECT {HOLDER} AS holder, count(*) FROM batch_claims WHERE {wanted} GROUP BY holder"
            held = {run: count for run, count in db.execute(holders, given) if run}
            db.execute(f"UPDATE batch_claims SET job = ?3 WHERE {wanted} AND {HOLDER} IS NULL", (*given, job))
            return [Claim(*row) for row in db.execute(f"{CLAIM} WHERE job = ?", (job,))], held

        return Write(apply, slow=True)

    def inheriting(self, record: str, job: str, recipe: str) -> Write[bool]:
        return _in_one_step(lambda db: _inherit(db, _number(db, job), derived_id(record, recipe)))

    def releasing(self, record: str, job: str, left: Mapping[tuple[str, str], tuple[bool, bytes]]) -> Write[None]:
        query = "UPDATE batch_claims SET is_open = ?, body = ? WHERE record = ? AND url = ? AND version = ? AND job = ?"

        def apply(db: Connection) -> None:
            db.executemany(query, [(*what, record, *file, job) for file, what in left.items()])
            db.execute("UPDATE batch_claims SET job = NULL WHERE job = ?", (job,))

        return Write(apply, slow=len(left) > 100)

    def reopening(self, record: str, read: Sequence[Claim], bodies: Sequence[bytes]) -> Write[list[Claim]]:
        query = f"""UPDATE batch_claims SET is_open = 1, body = ?
            WHERE record = ? AND url = ? AND version = ? AND body = ? AND {HOLDER} IS NULL"""

        def apply(db: Connection) -> list[Claim]:
            pairs = zip(read, bodies, strict=True)
            return [c for c, body in pairs if db.execute(query, (body, record, c.url, c.version, c.body)).rowcount]

        return Write(apply, slow=len(read) > 100)

    def forgetting(self, record: str, url: str | None = None) -> Write[int]:
        query = f"DELETE FROM batch_claims WHERE record = ? AND url = coalesce(?, url) AND {HOLDER} IS NULL"
        return Write(lambda db: db.execute(query, (record, url)).rowcount, slow=True)

    def reserving(self, url: str, job: str, record: str) -> Write[bool]:
        query = "INSERT INTO batch_results VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET job = ?2 WHERE job = ?2"
        return Write(lambda db: db.execute(query, (derived_id(url), job, record)).rowcount > 0)

    async def writers(self, urls: Sequence[str]) -> dict[str, str]:
        query = "SELECT record FROM batch_results WHERE file = ?"
        return await self._database.read(
            lambda db: {u: r for u in urls for (r,) in db.execute(query, (derived_id(u),))}
        )


def _executing(query: str, *values: Any) -> Write[None]:
    def apply(db: Connection) -> None:
        db.execute(query, values)

    return Write(apply)


def _in_one_step(move: Callable[[Connection], None]) -> Write[bool]:
    def apply(db: Connection) -> bool:
        move(db)
        return False

    return Write(apply, slow=True)


def _number(db: Connection, job: str) -> int:
    """0 for a job that does not exist, and so has nothing."""
    rows = db.execute("SELECT number FROM batch_jobs WHERE id = ?", (job,)).fetchall()
    return rows[0][0] if rows else 0


def _put_rows(db: Connection, job: int, rows: Sequence[StoredRow]) -> None:
    query = f"INSERT OR REPLACE INTO batch_rows VALUES ({job * SPAN} + ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    db.executemany(query, rows)


def _set_aside(db: Connection, job: int, heir: int) -> None:
    # Numbered by key, which no spare from a provider or from another job has.
    status = f"iif({IS_DONE}, status, {Status.BEGUN})"
    rows = f"SELECT ?2, digest, key, {status}, result, journal FROM batch_rows WHERE {IN_JOB}"
    db.execute(f"INSERT OR IGNORE INTO batch_spares {rows} AND ({IS_DONE} OR journal NOT NULL)", (job, heir))
    # Another job's failures stay with it, to be looked at.
    _clear(db, job, "1" if job == heir else NOT_FAILED, spares=False)
    db.execute(f"UPDATE batch_rows SET journal = NULL WHERE {IN_JOB}", (job,))


def _inherit(db: Connection, heir: int, estate: str) -> None:
    finished = f"SELECT batch_jobs.number FROM {JOBS} WHERE estate = ? AND NOT {UNFINISHED}"
    for (job,) in db.execute(finished, (estate,)).fetchall():
        _set_aside(db, job, heir)
        for table in ("batch_spares", "batch_parts"):
            db.execute(f"UPDATE OR IGNORE {table} SET job = ? WHERE job = ?", (heir, job))
        db.execute("UPDATE batch_jobs SET estate = NULL WHERE number = ?", (job,))
    db.execute("UPDATE batch_jobs SET estate = ? WHERE number = ?", (estate, heir))


def _clear(db: Connection, job: int, rows: str, *, spares: bool) -> None:
    db.execute(f"DELETE FROM batch_rows WHERE {IN_JOB} AND {rows}", (job,))
    if spares:
        db.execute("DELETE FROM batch_spares WHERE job = ?", (job,))
