"""Cutting rows into files, each of which is whole in its format."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import aclosing, closing, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from typing import IO, NamedTuple

from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.files.conversion import DELIMITED
from flowmill.files.packing import BLOCK, bare
from flowmill.files.publish import refuse_existing, scratch
from flowmill.files.rows import Batch, Layout
from flowmill.files.rows.cells import Delimited
from flowmill.files.rows.formats import for_writing, write_table
from flowmill.files.rows.table import Spool, Table, as_text
from flowmill.files.splitting import dealt
from flowmill.files.transfer import Item, Made, Transfer

MOST_PARTS = 10_000


class Cut(NamedTuple):
    """One of the three."""

    rows: int | None = None
    size: int | None = None
    parts: int | None = None


class _Part(NamedTuple):
    start: int
    end: int
    rows: int


async def split(transfer: Transfer, items: list[Item], to: str, cut: Cut) -> list[Made]:
    """In order, as `to` with a number before its ending. All parts are made before the first is put in place.

    If one then fails, those that are new are deleted. A part that has replaced an older one stays.
    """
    if not items:
        return []
    if to.endswith("/"):
        to += transfer.renamed(items[0].name.rpartition("/")[2])
    source, target = transfer.conversion(items[0], to)
    if source.format == target.format and not transfer.reading:  # the parts are like the whole
        transfer = replace(transfer, reading=target._replace(compression=None, guard=source.guard))
    layout = for_writing(to, target)
    await transfer.files.check_writable(_numbered(to, 1), transfer.access)
    with closing(Spool()) as table, scratch() as drafts:
        async with aclosing(transfer.batches(items, to)) as batches:
            await table.fill(batches)
        parts = await asyncio.to_thread(_draft, table, layout, cut, drafts)
        return await _publish(transfer, {_numbered(to, at): part for at, part in enumerate(parts, 1)}, layout, drafts)


def _numbered(url: str, number: int) -> str:
    stem = os.path.splitext(bare(url))[0]
    return f"{stem}-{number:05}{url[len(stem) :]}"


async def _publish(transfer: Transfer, parts: dict[str, _Part], layout: Layout, drafts: IO[bytes]) -> list[Made]:
    files, access = transfer.files, transfer.access
    if transfer.mode == "create":
        await refuse_existing(files, list(parts), access)
    made, new = [], []
    try:
        for url, part in parts.items():
            is_new = not await files.exists(url, access)
            made.append((await transfer.put(url, layout, partial(_copy, drafts, part)))._replace(rows=part.rows))
            new += [url] * is_new
    except FlowmillError:
        with suppress(FlowmillError):  # the first failure says more
            for url in new:
                await files.delete((await files.list(url, access))[0], access)
        raise
    return made


def _copy(drafts: IO[bytes], part: _Part, target: IO[bytes]) -> None:
    for start in range(drafts.seek(part.start), part.end, BLOCK):
        target.write(drafts.read(min(BLOCK, part.end - start)))


def _draft(table: Spool, layout: Layout, cut: Cut, drafts: IO[bytes]) -> list[_Part]:
    """Writes the parts one after another. They all get the columns and types of the whole."""
    counts, batches = _counts(table, layout, cut), table.batches()
    if layout.format in ("parquet", "avro") and not layout.schema:
        from flowmill.files.rows.arrow import batches_as, schema_of

        batches = batches_as(schema_of(table), table)
    parts = []
    rest: Batch = []
    for count in counts:
        with closing(Spool()) as part:
            while missing := count - part.count:
                rest = rest if len(rest) else next(batches)
                part.extend([_head(rest, missing)])
                rest = rest[missing:]
            if layout.format in DELIMITED:
                part.names = table.names
            start = drafts.tell()
            write_table(drafts, layout, part)
        parts.append(_Part(start, drafts.tell(), count))
    return parts


def _head(batch: Batch, count: int) -> Batch:
    # A slice of Arrow would be spooled with all that it was cut from.
    return batch[:count] if type(batch) is list or count >= len(batch) else batch.take(list(range(count)))


def _counts(table: Spool, layout: Layout, cut: Cut) -> list[int]:
    """The rows in each part. None is empty."""
    total = table.count
    if cut.size:
        numbers = (part for part, _ in dealt(_lines(table, layout), cut.size, None, 0))
        counts = (sum(1 for _ in rows) for _, rows in groupby(numbers))
    elif cut.rows:
        counts = (min(cut.rows, total - start) for start in range(0, total, cut.rows))
    else:
        parts = min(cut.parts or 1, total)
        counts = (total // parts + (part < total % parts) for part in range(parts))
    if len(kept := list(islice(counts, MOST_PARTS + 1))) > MOST_PARTS:
        raise FlowmillError("too-many-parts", f"this would make more than {MOST_PARTS:,} parts", "make them larger")
    return kept


def _lines(table: Table, layout: Layout) -> Iterator[bytes]:
    """Each row as it is measured: as it will be written in a format of lines, and else as JSON."""
    if layout.format in DELIMITED:
        text = Delimited(layout, table.names)
        return (text.of([row]).encode(errors="replace") for row in table.values())
    if layout.format == "lines":
        return (f"{as_text(row) or ''}\n".encode(errors="replace") for row in table.values())
    return (to_json(row) + b"\n" for row in table.values())
