"""The lines that runs log. Each carries its words, and what decides who may see it, so a search reads nothing else."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import aclosing
from typing import get_args

from pymongo import IndexModel

from flowmill.core.caller import Level
from flowmill.core.run import PATH_MARKS, FoundLine, LogLine
from flowmill.stores.mongo.database import Database
from flowmill.stores.mongo.keys import Doc, given, plain, starting, text
from flowmill.stores.mongo.run_docs import in_sight
from flowmill.stores.mongo.transaction import Transaction
from flowmill.stores.runs import LogFilter

LOGS = "logs"
INDEXES = {LOGS: [IndexModel([field, "_id"]) for field in ("run", "words", "name", "level")]}
LEVELS = get_args(Level)
WORD, ACCENT = re.compile(r"[^\W_]+"), re.compile("[\u0300-\u036f]")
LONGEST_WORD, MOST_WORDS = 40, 1000
ANY = "*"
"""Stands for the words of a line that has too many to index. Every search reads such a line."""


def docs_of(lines: Sequence[LogLine]) -> list[Doc]:
    docs = []
    for time, level, path, message in lines:
        words = {word[:LONGEST_WORD] for word in _words(message)}
        line = {"time": time, "level": level, "path": text(path), "message": message.encode(errors="surrogatepass")}
        docs.append(line | {"words": list(words) if len(words) <= MOST_WORDS else [ANY]})
    return docs


async def append(transaction: Transaction, run: Doc, docs: Sequence[Doc]) -> None:
    about = {"run": run["_id"]} | {field: run[field] for field in ("name", "user", "audience", "guard")}
    for number, doc in zip(await transaction.numbers(len(docs)), docs, strict=True):
        transaction.insert(LOGS, {"_id": number, **about, **doc})


async def of_run(database: Database, run_id: str, start: int) -> list[LogLine]:
    found = await database.find(LOGS, {"run": text(run_id)}, sort="_id", fields=LogLine._fields, skip=start)
    return [line_in(doc) for doc in found]


async def search(database: Database, where: LogFilter, limit: int) -> list[FoundLine]:
    # What is typed without a space, such as `a.csv`, must occur in that order.
    phrases = [words for typed in where.words.replace("\0", " ").split() if (words := _words(typed))]
    if not limit or (where.words.strip() and not phrases):
        return []
    terms = {
        "name": where.name,
        "level": where.level and {"$in": LEVELS[LEVELS.index(where.level) :]},
        "_id": None if where.before is None else {"$lt": where.before},
        "run": None if where.runs is None else {"$in": [text(run) for run in where.runs]},
        "path": starting(where.path) if where.path else None,
        "$and": [{"words": {"$in": [word[:LONGEST_WORD], ANY]}} for words in phrases for word in words] or None,
    }
    found = []
    docs = database.scan(LOGS, given(terms) | in_sight(where.sight), "-_id", batch_size=limit + 1)
    async with aclosing(docs):
        async for doc in docs:
            line = line_in(doc)
            if _is_within(line.path, where.path) and _holds(line.message, phrases):
                found.append(FoundLine(doc["_id"], plain(doc["run"]), plain(doc["name"]), line))
                if len(found) == limit:
                    break
    return found


def _words(message: str) -> list[str]:
    return WORD.findall(ACCENT.sub("", unicodedata.normalize("NFD", message.casefold())))


def _holds(message: str, phrases: list[list[str]]) -> bool:
    spaced = f" {' '.join(_words(message))} " if phrases else ""
    return all(f" {' '.join(words)} " in spaced for words in phrases)


def _is_within(path: str, start: str | None) -> bool:
    return start is None or (path + "/")[len(start)] in PATH_MARKS


def line_in(doc: Doc) -> LogLine:
    return LogLine(doc["time"], doc["level"], plain(doc["path"]), doc["message"].decode(errors="surrogatepass"))
