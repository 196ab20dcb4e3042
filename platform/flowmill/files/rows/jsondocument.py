"""One JSON array."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain, repeat
from typing import IO, TYPE_CHECKING

from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.files.rows.jsonlines import read
from flowmill.files.rows.opened import BLOCK
from flowmill.files.rows.output import tail_of, write_joined
from flowmill.files.rows.row import Layout

if TYPE_CHECKING:
    from flowmill.files.rows.table import Table

__all__ = ["append", "read", "write", "write_lines"]


def write(stream: IO[bytes], layout: Layout, table: "Table") -> None:
    write_lines(stream, map(to_json, table.values()))


def write_lines(stream: IO[bytes], lines: Iterator[bytes]) -> None:
    stream.write(b"[")
    _finish(stream, b"\n", lines)


def append(file: IO[bytes], name: str, layout: Layout, table: "Table") -> None:
    is_array = file.read(BLOCK).removeprefix(BOM_UTF8).lstrip().startswith(b"[")
    start, tail = tail_of(file)
    if not (is_array and tail.rstrip().endswith(b"]")):
        raise FlowmillError("cannot-append", f"{name} is not one JSON array", "use another file, or `format: jsonl`")
    kept = tail.rstrip()[:-1].rstrip()
    file.truncate(file.seek(start + len(kept)))
    _finish(file, b"\n" if kept.endswith((b"[", b",")) else b",\n", map(to_json, table.values()))


def _finish(stream: IO[bytes], first: bytes, lines: Iterator[bytes]) -> None:
    rows = chain.from_iterable(zip(chain([first], repeat(b",\n")), lines, strict=False))
    write_joined(stream, chain(rows, [b"\n]\n"]))
