"""Data files as the values of documents."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import Any

from flowmill.core.problem import FlowmillError, Position
from flowmill.files.rows import Layout, read_rows

MAX_MEGABYTES = 16


def _text(text: str, file: str) -> str:
    return text


def _json(text: str, file: str) -> Any:
    # Not orjson, which rounds long whole numbers such as ids.
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        at = Position(file, error.lineno, error.colno)
        fix = "for one value on each line, write `filetype: jsonl`" if error.msg == "Extra data" else "correct it here"
        raise FlowmillError("bad-json", f"this is not JSON: {error.msg}", fix, at) from None
    except (ValueError, RecursionError):
        cause = "the JSON is nested too deeply, or holds a number with thousands of digits"
        raise FlowmillError("bad-json", cause, "simplify it", Position(file, 1)) from None


def _rows(text: str, file: str, layout: Layout, code: str) -> Iterator[Any]:
    """A document is stored whole, so one broken row refuses the file."""
    try:
        for row in read_rows(BytesIO(text.encode()), file, layout):
            if row.error:
                at = Position(file, row.line)
                cause, _, fix = row.error.removeprefix(f"{at}: ").rpartition("; ")
                raise FlowmillError(code, cause, fix, at)
            yield row.value
    except FlowmillError as error:
        raise FlowmillError(code, error.problem.cause, error.problem.fix, error.problem.at) from None


def _json_lines(text: str, file: str) -> list[Any]:
    return list(_rows(text, file, Layout("jsonl"), "bad-json"))


def _table(format: str, text: str, file: str) -> list[Any]:
    # Any column of a document may be read, so none may share its name.
    first: dict[str, str] = next(_rows(text, file, Layout(format), "bad-csv"), {})
    return list(_rows(text, file, Layout(format, columns=frozenset(first)), "bad-csv"))


READERS: dict[str, Callable[[str, str], Any]] = {
    "json": _json,
    "jsonl": _json_lines,
    "csv": partial(_table, "csv"),
    "tsv": partial(_table, "tsv"),
    "markdown": _text,
    "text": _text,
    "html": _text,
}
"""By filetype. Each takes a file's text and its name for messages."""

SHORT_NAMES = {"md": "markdown", "txt": "text", "htm": "html", "ndjson": "jsonl"}
