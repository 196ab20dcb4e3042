"""A row, and what a caller may say about how to read one."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

MAX_ROW = 8_000_000
"""Characters."""
SHOWN = 200
"""Characters that a broken row keeps."""

Lines = Callable[[], Iterator[bytes]]
"""Gives a batch's results as lines of JSON, from the start each time."""


class Row(NamedTuple):
    value: Any
    """A plain value. That of a broken row is the start of its text, or None."""
    line: int
    error: str | None = None
    """`FILE:LINE: cause; fix`, if the row is broken."""


class Reading(NamedTuple):
    format: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    columns: frozenset[str] = frozenset()
    """Names that may be read from a row. Some may not be columns at all."""


class Fault(NamedTuple):
    """What is wrong with one row."""

    cause: str
    fix: str

    def row(self, file: str, line: int, text: str = "") -> Row:
        shown = text[:SHOWN].rstrip("\r\n").encode(errors="replace").decode()
        return Row(shown or None, line, f"{file}:{line}: {self.cause}; {self.fix}")


TOO_LONG = Fault(f"this row is longer than {MAX_ROW:,} characters", "split it")
NOT_UTF8 = Fault("this row is not UTF-8", 'save the file as UTF-8 (in Excel, as "CSV UTF-8")')
