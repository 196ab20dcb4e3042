"""Amazon Ion: text or binary is read, and text is written."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import IO, Any

from flowmill.core.problem import FlowmillError
from flowmill.expressions.pebble.ion import read_ion, to_ion
from flowmill.files.rows.names import Names
from flowmill.files.rows.opened import Opened
from flowmill.files.rows.output import to_new_line, write_joined
from flowmill.files.rows.row import Layout, Row
from flowmill.files.rows.table import Table

BINARY = b"\xe0\x01\x00\xea"
MOST_MB = 32
MOST_BYTES = MOST_MB * 2**20
"""For one value."""


class _Feed:
    """Stops the parser by ending the text. It would go on after an exception, for half a minute."""

    def __init__(self, data: IO[bytes]) -> None:
        self.held = 0
        self.failure: Exception | None = None
        self._data = data

    @property
    def is_over(self) -> bool:
        return self.held > MOST_BYTES

    def read(self, size: int) -> bytes:
        try:
            block = b"" if self.is_over or self.failure else self._data.read(size if size >= 0 else MOST_BYTES + 1)
        except Exception as error:
            block, self.failure = b"", error
        self.held += len(block)
        return block

    def __getattr__(self, name: str) -> Any:
        return getattr(self._data, name)


def read(opened: Opened) -> Iterator[Row]:
    """A row's `line` is its number in the file."""
    names, data, line = Names(opened.layout.columns), opened.unpacked(), 0
    if data.peek(3).startswith(BOM_UTF8):
        data.read(3)
    feed: Any = _Feed(data)
    try:
        for value in read_ion(feed):
            if feed.is_over or feed.failure:
                break
            line, feed.held = line + 1, 0
            yield names.row(value, opened.name, line)
    except FlowmillError as error:
        if error.code != "bad-ion":
            raise
        if not (feed.is_over or feed.failure):
            raise opened.error(error.code, f"value {line + 1} is not valid Ion", error.problem.fix) from None
    if feed.failure:
        raise feed.failure
    if feed.is_over:
        raise opened.error("file-too-large", f"value {line + 1} is over {MOST_MB} MB", "split it")


def write(stream: IO[bytes], layout: Layout, table: Table) -> None:
    write_joined(stream, (f"{to_ion(row)}\n".encode() for row in table.values()))


def append(file: IO[bytes], name: str, layout: Layout, table: Table) -> None:
    if file.read(len(BINARY)) == BINARY:
        raise FlowmillError("cannot-append", f"{name} is binary Ion, and rows are written as text", "use another file")
    to_new_line(file)
    write(file, layout, table)
