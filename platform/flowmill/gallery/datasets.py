"""Data files as the values of documents."""

import csv
import json
from collections import Counter
from collections.abc import Callable
from io import StringIO
from typing import Any

from flowmill.core.problem import FlowmillError, Position

MAX_MEGABYTES = 16


def _text(text: str, file: str) -> str:
    return text


def _json(text: str, file: str, first_line: int = 1) -> Any:
    # Not orjson, which rounds long whole numbers such as ids.
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        at = Position(file, first_line + error.lineno - 1, error.colno)
        fix = "for one value on each line, write `filetype: jsonl`" if error.msg == "Extra data" else "correct it here"
        raise FlowmillError("bad-json", f"this is not JSON: {error.msg}", fix, at) from None
    except (ValueError, RecursionError):
        cause = "the JSON is nested too deeply, or holds a number with thousands of digits"
        raise FlowmillError("bad-json", cause, "simplify it", Position(file, first_line)) from None


def _json_lines(text: str, file: str) -> list[Any]:
    return [_json(line, file, number) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def _csv(text: str, file: str) -> list[dict[str, str]]:
    """Rows by the names in the first one. Cells stay text."""
    header = text.lstrip().partition("\n")[0]
    unquoted = "".join(header.split('"')[::2])
    delimiter = header[4] if len(header) == 5 and header.startswith("sep=") else max(",;\t", key=unquoted.count)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    names: list[str] = []
    rows = []
    line = 1
    try:
        for cells in reader:
            if names and any(cell.strip() for cell in cells):
                rows.append(_row(names, cells))
            elif any(cell.strip() for cell in cells) and cells != ["sep=", ""]:
                names = _column_names(cells)
            line = reader.line_num + 1
    except csv.Error as error:
        fix = "name every column once, in the first row; put double quotes around a cell that holds a separator"
        raise FlowmillError("bad-csv", f"this is not a row of the table: {error}", fix, Position(file, line)) from None
    return rows


def _column_names(cells: list[str]) -> list[str]:
    names = [cell.strip() for cell in cells]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise csv.Error(f"two columns are named {repeated[0]!r}")
    return names


def _row(names: list[str], cells: list[str]) -> dict[str, str]:
    for column, cell in enumerate(cells):
        if cell.strip() and (column >= len(names) or not names[column]):
            raise csv.Error(f"it has a value in column {column + 1}, which the first row does not name")
    padded = cells + [""] * (len(names) - len(cells))
    return {name: cell for name, cell in zip(names, padded, strict=False) if name}


READERS: dict[str, Callable[[str, str], Any]] = {
    "json": _json,
    "jsonl": _json_lines,
    "csv": _csv,
    "markdown": _text,
    "text": _text,
    "html": _text,
}
"""By filetype. Each takes a file's text and its name for messages."""

SHORT_NAMES = {"md": "markdown", "txt": "text", "htm": "html", "ndjson": "jsonl", "tsv": "csv"}
