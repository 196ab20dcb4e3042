"""The lines that runs log, with a full-text index."""

import json
import re
from collections.abc import Sequence
from sqlite3 import Connection
from typing import get_args

from flowmill.core.caller import Level
from flowmill.core.run import PATH_MARKS, FoundLine, LogLine
from flowmill.stores.runs import LogFilter
from flowmill.stores.sqlite.sight import in_sight

SCHEMA = [
    """CREATE TABLE logs (
        line INTEGER PRIMARY KEY, run INTEGER NOT NULL, time REAL NOT NULL, level TEXT NOT NULL,
        path TEXT NOT NULL, message TEXT NOT NULL)""",
    "CREATE INDEX logs_by_run ON logs (run)",
    "CREATE VIRTUAL TABLE log_words USING fts5 (message, content=logs, content_rowid=line, columnsize=0)",
    """CREATE TRIGGER logs_added AFTER INSERT ON logs BEGIN
        INSERT INTO log_words (rowid, message) VALUES (new.line, new.message); END""",
    """CREATE TRIGGER logs_deleted AFTER DELETE ON logs BEGIN
        INSERT INTO log_words (log_words, rowid, message) VALUES ('delete', old.line, old.message); END""",
]
LEVELS = get_args(Level)
OF_RUNS = "run IN (SELECT number FROM runs WHERE id IN (SELECT value FROM json_each(?)))"
OF_NAME = "run IN (SELECT number FROM runs WHERE name = ?)"
FEW = 2000


def append(db: Connection, run: int, lines: Sequence[LogLine]) -> None:
    db.executemany("INSERT INTO logs VALUES (NULL, ?, ?, ?, ?, ?)", [(run, *line) for line in lines])


def of_run(db: Connection, run_id: str, start: int) -> list[LogLine]:
    query = """SELECT time, level, path, message FROM runs JOIN logs ON run = number
        WHERE id = ? ORDER BY line LIMIT -1 OFFSET ?"""
    return [LogLine(*row) for row in db.execute(query, (run_id, start))]


def search(db: Connection, where: LogFilter, limit: int) -> list[FoundLine]:
    # Each word is quoted, so that none is read as an operator.
    words = " ".join('"' + word.replace('"', '""') + '"' for word in where.words.replace("\0", " ").split())
    source, line = (
        ("log_words CROSS JOIN logs ON line = log_words.rowid", "log_words.rowid") if words else ("logs", "line")
    )
    given = {
        "log_words MATCH ?": words or None,
        OF_NAME if where.name and not words and _is_rare(db, where.name) else "name = ?": where.name,
        f"{line} < ?": where.before,
        OF_RUNS: None if where.runs is None else json.dumps(where.runs),
        "path || '/' GLOB ?": where.path and re.sub(r"[*?[]", r"[\g<0>]", where.path) + f"[{PATH_MARKS}]*",
    }
    terms = {term: value for term, value in given.items() if value is not None}
    levels = ", ".join(f"'{level}'" for level in LEVELS[LEVELS.index(where.level or LEVELS[0]) :])
    seen, values = in_sight(where.sight)
    query = f"""SELECT line, id, name, time, level, path, logs.message FROM {source} CROSS JOIN runs ON number = run
        WHERE {" AND ".join([f"level IN ({levels})", seen, *terms])} ORDER BY {line} DESC LIMIT ?"""
    rows = db.execute(query, (*values, *terms.values(), limit))
    return [FoundLine(row[0], row[1], row[2], LogLine(*row[3:])) for row in rows]


def _is_rare(db: Connection, name: str) -> bool:
    """Then sorting its lines is quicker than reading everyone's, newest first, until a page is full."""
    query = "SELECT count(*) FROM (SELECT 1 FROM runs LEFT JOIN logs ON run = number WHERE name = ? LIMIT ?)"
    return bool(db.execute(query, (name, FEW)).fetchone()[0] < FEW)
