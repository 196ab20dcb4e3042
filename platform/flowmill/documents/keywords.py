"""A BM25 index of one space's texts. It is a cache on this machine, which catches up from the store's changes."""

import asyncio
import json
import re
import sqlite3
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from flowmill.core.problem import Unavailable
from flowmill.documents.index import Hit
from flowmill.stores.documents import EmbeddingStore, Space

T = TypeVar("T")

BATCH = 1000
MOST_TERMS = 100
SCHEMA = """PRAGMA journal_mode = WAL; BEGIN IMMEDIATE;
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(text, tokenize = 'porter unicode61 remove_diacritics 2');
    CREATE TABLE IF NOT EXISTS progress AS SELECT 0 AS position; COMMIT"""
# Scripts that put no space between words are indexed by the character, and searched for by pairs of them.
UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
# Manuals seldom hold the words that questions begin with, so BM25 would take them for telling ones.
FILLERS = frozenset(
    """a about an and are as at be by can could did do does for from how i if in is it me my of on or our s should so
    that the there this to was we what when where which who why will with would you your""".split()  # noqa: SIM905
)


def match_for(query: str) -> str:
    """Any of the query's words, each quoted, so that none is read as an operator."""
    terms: list[str] = []
    for written in _plain(query).lower().split():
        words = re.findall(r"[^\W_]+", _spaced(written))
        if UNSPACED.search(written) and len(words) > 1:
            terms += [*map(" ".join, pairwise(words)), *(word for word in words if not UNSPACED.match(word))]
        else:
            terms += [*words, " ".join(words)]  # `no-model-key` counts for most where it stands whole
    telling = [term for term in terms if term and term not in FILLERS] or filter(None, terms)
    return " OR ".join(f'"{term}"' for term in list(dict.fromkeys(telling))[-MOST_TERMS:])


class KeywordIndexes:
    """One SQLite file for each space, which this machine's processes share."""

    def __init__(self, folder: Path, store: EmbeddingStore) -> None:
        self._folder, self._store = folder, store
        self._feeding = asyncio.Lock()

    async def catch_up(self, space: Space) -> int:
        """Gives the sequence number up to which the index holds every change."""
        position = await self._use(space, _position)
        if position == await self._store.head(space):
            return position
        async with self._feeding:
            position = await self._use(space, _position)
            if position > (head := await self._store.head(space)):  # the store was put back from a backup
                self._discard(space.id)
                position = 0
            if not position:
                held = {file.stem for file in self._folder.glob("*.db")}
                for gone in held - {each.id for each in await self._store.spaces(None)}:
                    self._discard(gone)
            while position < head and (changes := await self._store.changes(space, position, BATCH)):
                texts = await self._store.texts([change.number for change in changes if change.vector])
                rows = [(change.number, texts.get(change.number)) for change in changes]
                position = await self._use(space, _feeder(rows, position, changes[-1].sequence))
        return position

    async def best(self, space: Space, match: str, limit: int, among: Sequence[int] | None = None) -> list[Hit]:
        """Best first, each with its BM25 score."""
        # The plus keeps SQLite from running the match once for each number.
        within = "" if among is None else "AND +rowid IN (SELECT value FROM json_each(:among))"
        query = (
            f"SELECT rowid, -bm25(words) FROM words WHERE words MATCH :match {within} ORDER BY 2 DESC, 1 LIMIT :limit"
        )
        values = {"match": match, "limit": limit, "among": json.dumps(among)}
        return await self._use(space, lambda db: db.execute(query, values).fetchall())

    async def _use(self, space: Space, work: Callable[[sqlite3.Connection], T]) -> T:
        def use() -> T:
            self._folder.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._folder / f"{space.id}.db", timeout=60, isolation_level=None)) as db:
                db.execute("PRAGMA synchronous = NORMAL")
                if not db.execute("SELECT 1 FROM sqlite_master").fetchall():
                    db.executescript(SCHEMA)
                return work(db)

        try:
            return await asyncio.to_thread(use)
        except (OSError, sqlite3.DatabaseError) as error:
            fix = "check its permissions and the free space, or delete the folder, which is rebuilt at no charge"
            raise Unavailable(
                "index-unavailable", f"the index in {self._folder} cannot be used: {error}", fix
            ) from None

    def _discard(self, space_id: str) -> None:
        for file in self._folder.glob(f"{space_id}.db*"):
            file.unlink(missing_ok=True)


def _position(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT position FROM progress").fetchone()[0])


def _feeder(rows: list[tuple[int, str | None]], start: int, end: int) -> Callable[[sqlite3.Connection], int]:
    def feed(db: sqlite3.Connection) -> int:
        db.execute("BEGIN IMMEDIATE")
        if (position := _position(db)) != start:  # another process was quicker
            return position
        db.executemany("DELETE FROM words WHERE rowid = ?", (row[:1] for row in rows))
        added = ((number, _spaced(_plain(text))) for number, text in rows if text)
        db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", added)
        db.execute("UPDATE progress SET position = ?", (end,))
        db.execute("COMMIT")
        return end

    return feed


def _plain(text: str) -> str:
    # A value that is embedded whole is JSON, where the `n` of a line break would join the next word.
    text = re.sub(r"\\[nrt]", " ", text) if text.startswith(("{", "[")) else text
    return unicodedata.normalize("NFKC", text.encode(errors="replace").decode())


def _spaced(text: str) -> str:
    return UNSPACED.sub(r" \g<0> ", text)
