"""The start of a file, in a form that can be shown."""

from itertools import islice
from pathlib import Path
from typing import Any, Literal, TypedDict

from flowmill.core.jsontext import jsonable
from flowmill.core.problem import FlowmillError
from flowmill.files.rows.formats import format_of, read_rows
from flowmill.files.rows.row import Layout

MOST_ROWS = 50
MOST_BYTES = 50_000
IMAGES = {f".{ending}": f"image/{ending}" for ending in ("png", "jpeg", "gif", "webp", "avif")}
IMAGES |= {".jpg": "image/jpeg", ".svg": "image/svg+xml"}
DOCUMENTS = (None, "text", "lines", "xml", "json")


class Preview(TypedDict):
    kind: Literal["rows", "text", "image", "other"]
    rows: list[Any]
    text: str
    cut: bool
    """The file has more."""


def preview_of(path: Path) -> Preview:
    """A file of rows that cannot be read as such is shown as text."""
    if path.suffix.lower() in IMAGES:
        return Preview(kind="image", rows=[], text="", cut=False)
    if format_of(path.name) not in DOCUMENTS and (rows := _rows(path)):
        return Preview(kind="rows", rows=jsonable(rows[:MOST_ROWS]), text="", cut=len(rows) > MOST_ROWS)
    with path.open("rb") as file:
        start = file.read(MOST_BYTES + 1)
    if b"\0" in start:
        return Preview(kind="other", rows=[], text="", cut=True)
    text = start[:MOST_BYTES].decode("utf-8-sig", errors="replace")
    return Preview(kind="text", rows=[], text=text, cut=len(start) > MOST_BYTES)


def _rows(path: Path) -> list[Any]:
    try:
        with path.open("rb") as file:
            rows = list(islice(read_rows(file, path.name, Layout()), MOST_ROWS + 1))
    except FlowmillError:
        return []
    return [] if any(row.error for row in rows) else [row.value for row in rows]
