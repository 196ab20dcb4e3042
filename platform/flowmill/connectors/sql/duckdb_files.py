"""Finding the files that a DuckDB query reads, so that it may be allowed those and no others.

A file that is not found here is merely refused by DuckDB.
"""

import asyncio
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from flowmill.connectors.sql.base import Context, Query
from flowmill.connectors.sql.statements import Statement, Token, value_of
from flowmill.core.ids import derived_id, new_id
from flowmill.core.problem import FlowmillError, NotFound
from flowmill.files.bounds import Bounds, real
from flowmill.files.disk import Disk
from flowmill.files.source import Source

_READER = re.compile(r"read_\w+|parquet_\w+|sniff_csv")
_BY_ENDING = {".parquet": "read_parquet", ".json": "read_json", ".jsonl": "read_json", ".ndjson": "read_json"}


class Reach(NamedTuple):
    files: tuple[str, ...] = ()
    folder: Path | None = None


async def with_files(script: Sequence[Statement], query: Query, context: Context) -> tuple[list[Statement], Reach]:
    """The statements with each file's real path in place of its name."""
    allowed: set[str] = set()
    result = []
    for statement in script:
        tokens = list(statement.tokens)
        for place, position in _places(statement):
            token = tokens[place]
            if token.kind == "value" and query.values is None:
                continue
            given = value_of(token, query.values or {}) if token.kind == "value" else _unquoted(token.text)
            names = given if isinstance(given, list) else [given]
            if token.kind == "value" and context.access.admit:
                await context.access.admit([str(name) for name in names if not _in_folder(str(name), query.folder)])
            paths = [path for name in names for path in await _paths(str(name), query.folder, context)]
            allowed.update(paths)
            tokens[place] = Token("quoted", _written(paths, position))
        result.append(statement._replace(tokens=tuple(tokens)))
    return result, Reach(tuple(sorted(allowed)), query.folder)


def _places(statement: Statement) -> Iterator[tuple[int, str]]:
    """Each token that names a file, and whether it stands as a `table`, an `argument` or an `item` of a list."""
    before = ["", ""]
    callers: list[str] = []
    in_list = False
    for place, token in enumerate(statement.tokens):
        if token.kind == "space":
            continue
        follows_reader = before[1] == "(" and bool(_READER.fullmatch(before[0]))
        if token.kind == "value" or token.text.startswith("'"):
            # `from` also stands in `trim(both from 'a')` and `is distinct from 'a'`.
            in_call = bool(callers) and callers[-1] in ("trim", "extract", "substring", "overlay")
            if follows_reader or in_list:
                yield place, "item" if in_list else "argument"
            elif before[1] in ("from", "join") and before[0] != "distinct" and not in_call:
                yield place, "table"
        elif token.text == "(":
            callers.append(before[1])
        elif token.text == ")":
            del callers[-1:]
        elif token.text in ("[", "]"):
            in_list = follows_reader and token.text == "["
        before = [before[1], token.text.lower()]


async def _paths(name: str, folder: Path | None, context: Context) -> list[str]:
    if "://" in name:
        cause = "DuckDB may not reach the network"
        raise FlowmillError("sql-refused", cause, "fetch the file with a `file` or `http` task, and query the copy")
    if path := _in_folder(name, folder):
        return [str(path)]
    sources = await Disk(context.settings, context.access).list(name)
    if not sources:
        raise NotFound("file-not-found", f"no file matches {name[:200]!r}", "check the path")
    return await asyncio.to_thread(_expendable, sources, Bounds(context.settings, context.access), context)


def _in_folder(name: str, folder: Path | None) -> Path | None:
    return path if folder and (path := real(folder / name)).is_relative_to(folder) else None


def _expendable(sources: list[Source], bounds: Bounds, context: Context) -> list[str]:
    """DuckDB may write whatever it may read, so it gets a copy of a file that a definition may only read."""
    paths: list[str] = []
    for source in sources:
        path = Path(source.url)
        if not bounds.may_write(path):
            copy = real(context.access.caller.folder()) / "duckdb" / derived_id(source.url) / path.name
            copy.parent.mkdir(parents=True, exist_ok=True)
            draft = copy.with_name(f".{new_id()}")
            path = Path(shutil.copyfile(path, draft)).replace(copy)
        paths.append(str(path))
    return paths


def _unquoted(text: str) -> str:
    return text[1:-1].replace("''", "'")


def _written(paths: list[str], position: str) -> str:
    listed = ", ".join("'" + path.replace("'", "''") + "'" for path in paths)
    if len(paths) == 1 or position == "item":
        return listed
    if position == "argument":
        return f"[{listed}]"
    ending = Path(paths[0].lower().removesuffix(".gz")).suffix if paths else ""
    return f"{_BY_ENDING.get(ending, 'read_csv')}([{listed}])"
