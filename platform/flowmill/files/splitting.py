"""Cutting a file of lines into parts, in memory that does not grow with the file."""

import os
import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from flowmill.core.problem import FlowmillError

HELD_BYTES = 2**22
LONGEST_LINE_MB = 128
FEW_PARTS = 64
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) *(?:([KMGT])I?)?B?", re.IGNORECASE)


def parse_size(text: str | int) -> int:
    """Bytes in `512`, `10KB` or `1.5 MB`, where a KB is 1,024."""
    if not (parts := _SIZE.fullmatch(str(text).strip())):
        raise FlowmillError("bad-value", f"{str(text)[:60]!r} is not a size", "write it as 500KB or 10MB")
    return int(float(parts[1]) * 1024 ** " KMGT".index((parts[2] or " ").upper()))


def split_file(
    source: Path, folder: Path, size: int | None, partitions: int | None, rows: int, separator: str
) -> list[str]:
    """Write the parts into the new `folder`, and give their names in order. No part is empty.

    A part ends with the line that brings it to `size`. Partitions are dealt lines in turn.
    """
    if next(limit for limit in (size, partitions, rows) if limit is not None) < 1:
        raise FlowmillError("bad-value", "a batch's `bytes`, `partitions` or `rows` must be at least 1")
    folder.mkdir(parents=True)
    names: list[str] = []
    held: dict[int, bytearray] = defaultdict(bytearray)

    def flush() -> None:
        for part, data in held.items():
            with (folder / names[part]).open("ab") as file:
                file.write(data)
        held.clear()

    waiting = 0
    for part, line in dealt(_lines(source, separator.encode()), size, partitions, rows):
        if part == len(names):
            names.append(f"{part + 1}{source.suffix[:20]}")
        held[part] += line
        if (waiting := waiting + len(line)) > HELD_BYTES:
            flush()
            waiting = 0
    flush()
    sync([*(folder / name for name in names), folder])
    return names


def _lines(source: Path, ending: bytes) -> Iterator[bytes]:
    with source.open("rb") as file:
        if file.read(len(BOM_UTF8)) != BOM_UTF8:
            file.seek(0)
        while line := file.readline(LONGEST_LINE_MB * 2**20 + 2):
            if len(line := line.removesuffix(b"\n").removesuffix(b"\r")) > LONGEST_LINE_MB * 2**20:
                cause = f"a line of {source.name} is over {LONGEST_LINE_MB} MB"
                raise FlowmillError("file-too-large", cause, "put one row on each line")
            yield line + ending


def dealt(lines: Iterable[bytes], size: int | None, partitions: int | None, rows: int) -> Iterator[tuple[int, bytes]]:
    """Each line with the number of its part."""
    part = filled = 0
    for number, line in enumerate(lines):
        if size is None:
            yield number % partitions if partitions else number // rows, line
            continue
        yield part, line
        if (filled := filled + len(line)) >= size:
            part, filled = part + 1, 0


def sync(paths: list[Path]) -> None:
    """Wait until these files and folders are on disk."""
    if len(paths) > FEW_PARTS:
        os.sync()  # one wait for the disk, in place of thousands
        return
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
