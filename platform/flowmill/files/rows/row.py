"""A row, and what a caller may say about a file of them."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

MAX_ROW = 8_000_000
"""Characters."""
BATCH_ROWS = 5000
BATCH_BYTES = 2**23
BATCH_CELLS = 10**6
MOST_CELLS = 100_000
"""In a table's header. Each short row is filled up to it."""
SHOWN = 200
"""Characters that a broken row keeps."""

Lines = Callable[[], Iterator[bytes]]
"""Gives a batch's results as lines of JSON, from the start each time."""
Batch = Any
"""Some rows: a `pyarrow.RecordBatch`, or a list of plain values, which are mostly dicts."""


def no_rows(names: Sequence[str]) -> Batch:
    """Gives a file or table its columns, and says nothing of their types."""
    import pyarrow as pa

    return pa.record_batch([pa.nulls(0)] * len(names), names=list(names))


class Row(NamedTuple):
    value: Any
    """A plain value. That of a broken row is the start of its text, or None."""
    line: int
    error: str | None = None
    """`FILE:LINE: cause; fix`, if the row is broken."""


class Layout(NamedTuple):
    """How rows lie in a file. What is not given follows the file's name or, in reading, its content."""

    format: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    columns: frozenset[str] = frozenset()
    """Names that may be read from a row. Some may not be columns at all."""
    compression: str | None = None
    """`gzip`, `zip` or `none`."""
    charset: str | None = None
    quote: str = '"'
    quote_all: bool = False
    line_end: str | None = None
    skip: int = 0
    """Lines at the top of delimited text that are not read."""
    guard: bool | None = None
    """Whether an apostrophe stands before a cell that a spreadsheet would run. By default, see `Delimited`."""
    root: str | None = None
    """The XML element that is written around the rows."""
    element: str | None = None
    """The XML element of a row: a name, or a path such as `/shop/orders/order`."""
    schema: Any = None
    """The Avro schema to write with, as a dict or as JSON."""

    @property
    def codec(self) -> str:
        """To read with. UTF-8 may start with a byte order mark."""
        name = codecs.lookup(self.charset or "utf-8").name
        return "utf-8-sig" if name == "utf-8" else name


class Fault(NamedTuple):
    """What is wrong with one row."""

    cause: str
    fix: str

    def row(self, file: str, line: int, text: str = "") -> Row:
        shown = text[:SHOWN].rstrip("\r\n").encode(errors="replace").decode()
        return Row(shown or None, line, f"{file}:{line}: {self.cause}; {self.fix}")


TOO_LONG = Fault(f"this row is longer than {MAX_ROW:,} characters", "split it")
NOT_UTF8 = Fault("this row is not UTF-8", 'save the file as UTF-8 (in Excel, as "CSV UTF-8")')
