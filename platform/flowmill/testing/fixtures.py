"""What a test starts from: files, databases, documents and kept values."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from flowmill.app.mill import Flowmill
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, Invalid, NotFound, Position, Problem
from flowmill.formats.workflow.memory import Kept
from flowmill.formats.workflow.tests import Fixture, Test
from flowmill.testing.files import Remote
from flowmill.testing.suites import Suite

DATABASE_FILES = (".sql", ".db", ".sqlite", ".sqlite3")


def fixture_problems(test: Test, suite: Suite) -> Iterator[Problem]:
    named = [("files", url, given) for url, given in test.files.items() if isinstance(given, str)]
    named += [("databases", url, given) for url, given in test.databases.items() if _is_path(given)]
    for key, url, name in named:
        try:
            _find(name, suite)
        except FlowmillError as error:
            yield replace(error.problem, at=test.locate(test.written[key], url))


def lay_files(test: Test, suite: Suite, project: Path, remote: Remote) -> None:
    for url, given in test.files.items():
        with _placed(test.locate(test.written["files"], url)):
            for name, content in _contents(url, given, suite):
                if "://" in name:
                    remote.put(name, content)
                else:
                    _put(project, name, content)


def lay_databases(test: Test, suite: Suite, project: Path) -> None:
    for url, given in test.databases.items():
        from flowmill.testing.databases import create_database

        with _placed(test.locate(test.written["databases"], url)):
            create_database(url, _find(given, suite) if _is_path(given) else given, project)


async def fill_store(test: Test, workflow: str, mill: Flowmill) -> None:
    if test.keep:
        await Kept(mill.store, mill.secrets.redactor, workflow).set(test.keep)
    if test.documents:
        from flowmill.documents.texts import Embed
        from flowmill.stores.documents import Put

        with _placed(test.locate(test.written, "documents")):
            await mill.documents.put([Put(each.name, each.value, each.metadata) for each in test.documents], Embed())


@contextmanager
def _placed(at: Position) -> Iterator[None]:
    try:
        yield
    except FlowmillError as error:
        raise Invalid([replace(error.problem, at=at)]) from None
    except OSError as error:
        raise Invalid([Problem("bad-fixture", f"this cannot be set up: {error.strerror}", "", at)]) from None


def _is_path(given: str) -> bool:
    return given.lower().endswith(DATABASE_FILES)


def _find(name: str, suite: Suite) -> Path:
    for folder in (suite.file.parent, suite.root):
        path = Path(os.path.realpath(folder / name.replace("\0", "")))
        if name and os.path.exists(path) and path.is_relative_to(suite.root):
            return path
    fix = "give a path in the project, from the test's folder or from the top; or write {text: ...}"
    raise NotFound("fixture-not-found", f"there is no fixture {name!r:.200}", fix)


def _contents(url: str, given: str | Fixture | None, suite: Suite) -> Iterator[tuple[str, bytes | None]]:
    if given is None:
        yield url, None
    elif isinstance(given, Fixture):
        yield url, _as_file(url, given.rows or []) if given.text is None else given.text.encode(errors="replace")
    elif (path := _find(given, suite)).is_dir():
        yield (folder := f"{url.rstrip('/')}/"), None
        yield from (
            (f"{folder}{file.relative_to(path)}", file.read_bytes()) for file in path.rglob("*") if file.is_file()
        )
    else:
        yield url + path.name if url.endswith("/") else url, path.read_bytes()


def _as_file(url: str, rows: list[object]) -> bytes:
    """In the format that the name tells."""
    from flowmill.files.rows import Layout
    from flowmill.files.rows.formats import for_writing, write_table
    from flowmill.files.rows.table import Spool

    if url.endswith(".jsonl"):
        return b"".join(to_json(row) + b"\n" for row in rows)
    stream, table = io.BytesIO(), Spool()
    table.extend([rows])
    write_table(stream, for_writing(url, Layout()), table)
    table.close()
    return stream.getvalue()


def _put(project: Path, name: str, content: bytes | None) -> None:
    from shutil import rmtree

    path = (project / name).resolve()
    if project not in path.parents:
        raise FlowmillError("bad-fixture", f"{name!r} is not in the project", "write a URL, or a path from its top")
    if path.is_dir():
        rmtree(path)
    path.unlink(missing_ok=True)
    (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
    if content is not None:
        path.write_bytes(content)
