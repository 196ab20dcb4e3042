"""Amazon Ion: text or binary is read, and text is written."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import IO, Any

from flowmill.core.problem import FlowmillError
from flowmill.expressions.pebble.ion import read_ion, to_ion
from flowmill.files.rows.names import Names
from flowmill.files.rows.opened import Checked, Opened
from flowmill.files.rows.output import to_new_line, write_joined
from flowmill.files.rows.row import Layout, Row
from flowmill.files.rows.table import Table

BINARY = b"\xe0\x01\x00\xea"
MOST_MB = 32
MOST_BYTES = MOST_MB * 2**20
"""For one value."""


def read(opened: Opened) -> Iterator[Row]:
    """A row's `line` is its number in the file."""
    names, data, line = Names(opened.layout.columns), opened.unpacked(), 0
    if data.peek(3).startswith(BOM_UTF8):
        data.read(3)
    held = 0

    def check(block: bytes) -> None:
        nonlocal held
        if (held := held + len(block)) > MOST_BYTES:
            opened.failure = opened.error("file-too-large", f"value {line + 1} is over {MOST_MB} MB", "split it")
            raise opened.failure

    checked: Any = Checked(data, MOST_BYTES, check)
    try:
        for line, value in enumerate(read_ion(checked), 1):
            held = 0
            yield names.row(value, opened.name, line)
    except FlowmillError as error:
        if error.code != "bad-ion":
            raise
        raise opened.error(error.code, f"value {line + 1} is not valid Ion", error.problem.fix) from None


def write(stream: IO[bytes], layout: Layout, table: Table) -> None:
    write_joined(stream, (f"{to_ion(row)}\n".encode() for row in table.values()))


def append(file: IO[bytes], name: str, layout: Layout, table: Table) -> None:
    if file.read(len(BINARY)) == BINARY:
        raise FlowmillError("cannot-append", f"{name} is binary Ion, and rows are written as text", "use another file")
    to_new_line(file)
    write(file, layout, table)
