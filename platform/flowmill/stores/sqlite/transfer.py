"""The SQLite store's rows, out and in."""

import sqlite3
from collections.abc import AsyncGenerator
from contextlib import closing
from sqlite3 import Connection

from flowmill.core.codec import decode
from flowmill.core.ids import digest
from flowmill.core.problem import Unavailable
from flowmill.core.run import REPEAT_MARKS
from flowmill.stores.documents import Embedding
from flowmill.stores.filter_keys import key
from flowmill.stores.sqlite import batches, definitions, runs, totals
from flowmill.stores.sqlite.database import Database
from flowmill.stores.sqlite.document_embeddings import attach, outdate
from flowmill.stores.transfer import OWN_SHELF, TABLES, Row
from flowmill.stores.write import Write

IS_OUTER = " AND ".join(f"NOT instr(path, '{mark}')" for mark in REPEAT_MARKS)
LENGTH = f"(SELECT coalesce(max(key) % {runs.SPAN} + 1, 0) FROM records WHERE {runs.JOURNAL})"
OF_RUN, OF_JOB = "CROSS JOIN runs ON runs.number = run", "CROSS JOIN batch_jobs j ON j.number = job"
OUT = {
    "definitions": f"{definitions.SELECT} ORDER BY version",
    "runs": f"SELECT {runs.FIXED}, {runs.CHANGING}, {LENGTH} FROM runs ORDER BY number",
    "records": f"""SELECT id, key % {runs.SPAN}, {IS_OUTER}, body FROM records
        CROSS JOIN runs ON number = key / {runs.SPAN} ORDER BY key""",
    "blobs": f"SELECT id, digest, body FROM blobs {OF_RUN}",
    "logs": f"SELECT id, time, level, path, message FROM logs {OF_RUN} ORDER BY line",
    "letters": f"SELECT id, key, body FROM inbox {OF_RUN}",
    "totals": "SELECT * FROM totals",
    "jobs": f"SELECT j.id, runs.id, j.state, estate FROM batch_jobs j {OF_RUN} ORDER BY j.number",
    "rows": f"""SELECT id, key % {batches.SPAN}, digest, status, round, source, position, input, result, journal
        FROM batch_rows CROSS JOIN batch_jobs ON number = key / {batches.SPAN} ORDER BY key""",
    "spares": f"SELECT id, digest, s.number, status, result, journal FROM batch_spares s {OF_JOB}",
    "parts": f"SELECT id, token, body FROM batch_parts p {OF_JOB} ORDER BY p.rowid",
    "claims": "SELECT * FROM batch_claims",
    "results": "SELECT * FROM batch_results",
    "documents": """SELECT d.id, d.name, created, updated, metadata, value, stale, text, selector, model, vector
        FROM documents d LEFT JOIN document_texts t ON t.n = d.n
        LEFT JOIN document_spaces s ON s.name = t.name AND in_use = 1
        LEFT JOIN document_vectors v ON v.n = d.n AND space = s.id ORDER BY d.n""",
    "audit": "SELECT id, time, user, token, action, subject, details, error FROM audit ORDER BY number",
    "shelves": f"SELECT * FROM shelves WHERE +shelf != '{OWN_SHELF}' ORDER BY rowid",
}
IN = {
    "definitions": definitions.INSERT,
    # Of a record's path, only whether it has a mark is ever asked.
    "records": f"""INSERT INTO records
        SELECT number * {runs.SPAN} + ?2, iif(?3, '', '{REPEAT_MARKS[0]}'), ?4 FROM runs WHERE id = ?1""",
    "blobs": "INSERT INTO blobs SELECT number, ?2, ?3 FROM runs WHERE id = ?1",
    "logs": "INSERT INTO logs SELECT NULL, number, ?2, ?3, ?4, ?5 FROM runs WHERE id = ?1",
    "letters": "INSERT INTO inbox SELECT number, ?2, ?3 FROM runs WHERE id = ?1",
    "totals": totals.ADD,
    "jobs": "INSERT INTO batch_jobs SELECT NULL, ?1, number, ?3, ?4 FROM runs WHERE id = ?2",
    "claims": "INSERT INTO batch_claims VALUES (?, ?, ?, ?, ?, ?)",
    "results": "INSERT INTO batch_results VALUES (?, ?, ?)",
}
NOBODY = "nobody"
OWN_TABLES = """SELECT name FROM sqlite_master
    WHERE type = 'table' AND name NOT GLOB 'sqlite_*' AND name NOT GLOB 'log_words*' AND name != 'shelves'"""


class SqliteTransfer:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def rows(self) -> AsyncGenerator[tuple[str, Row]]:
        try:
            with closing(sqlite3.connect(self._database.path, isolation_level=None)) as db:
                db.execute("BEGIN")
                for table in TABLES:
                    for row in db.execute(OUT[table]):
                        yield table, row
        except sqlite3.Error as error:
            cause = f"the store {self._database.path} cannot be read: {error}"
            raise Unavailable("store-unavailable", cause, "flowmill doctor") from None

    def adding(self, table: str, rows: list[Row]) -> Write[None]:
        def apply(db: Connection) -> None:
            self._database.memo.outdate()
            if table == "runs":
                db.executemany(runs.INSERT, [(*row[:-1], NOBODY) for row in rows])
            elif table == "documents":
                for row in rows:
                    _add_document(db, row)
            else:
                db.executemany(IN[table], rows)

        return Write(apply, slow=True)

    async def is_empty(self) -> bool:
        return await self._database.read(lambda db: not any(db.execute(query).fetchone() for query in OUT.values()))

    async def clear(self) -> None:
        def apply(db: Connection) -> None:
            self._database.memo.outdate()
            for (table,) in db.execute(OWN_TABLES).fetchall():
                db.execute(f"DELETE FROM {table}")
            db.execute("DELETE FROM shelves WHERE shelf != ?", (OWN_SHELF,))

        await self._database.commit(Write(apply, slow=True))


def _add_document(db: Connection, row: Row) -> None:
    id_, name, created, updated, metadata, value, stale, text, selector, model, vector = row
    values = (id_, name, digest(key(decode(metadata))), created, updated, metadata, value)
    number = db.execute("INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", values).lastrowid or 0
    if vector:
        attach(db, number, name, Embedding(model, vector, decode(text), selector))
        if stale:
            outdate(db, number, name, name)
    elif text:
        db.execute("INSERT INTO document_texts VALUES (?, ?, 1, '', ?, ?)", (number, name, selector, text))
