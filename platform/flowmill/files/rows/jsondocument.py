"""One JSON array."""

from itertools import chain, repeat
from typing import BinaryIO

from flowmill.files.rows.jsonlines import read
from flowmill.files.rows.opened import write_joined
from flowmill.files.rows.row import Lines

__all__ = ["read", "write"]


def write(stream: BinaryIO, format: str, lines: Lines) -> None:
    rows = chain.from_iterable(zip(chain([b"\n"], repeat(b",\n")), lines(), strict=False))
    write_joined(stream, chain([b"["], rows, [b"\n]\n"]))
