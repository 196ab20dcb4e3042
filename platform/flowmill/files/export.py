"""Rows to a file and back, wherever the file is, in memory that does not grow with it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from contextlib import closing
from typing import IO, NamedTuple

from flowmill.files.rows import Batch, Layout
from flowmill.files.service import Files
from flowmill.files.source import Access, Source

__all__ = ["Batch", "Layout", "Written", "batches_from", "read_batches", "write_rows"]

BY_NAME = Layout()


class Written(NamedTuple):
    url: str
    """As `Files.list` would give it."""
    rows: int
    """How many were written now, without those that an appended file held before."""
    size: int
    """Bytes in the whole file."""


async def write_rows(
    files: Files,
    url: str,
    access: Access,
    batches: AsyncIterable[Batch] | Iterable[Batch],
    layout: Layout = BY_NAME,
    mode: str = "replace",
) -> Written:
    """Write one file, which appears whole or not at all. `mode` is `replace`, `append` or `create`.

    Batches may differ in their columns and types. An empty Arrow batch gives its columns to a file with no rows.
    A task that is resumed or retried appends once.
    """
    from flowmill.files.publish import publish
    from flowmill.files.rows.formats import append_table, for_writing, write_table
    from flowmill.files.rows.table import Spool

    layout = for_writing(url, layout)
    url = await files.check_writable(url, access)
    with closing(Spool()) as table:
        await table.fill(batches)
        size = await publish(
            files,
            url,
            access,
            mode,
            layout,
            lambda stream: write_table(stream, layout, table),
            lambda file: append_table(file, url, layout, table),
        )
    return Written(url, table.count, size)


async def read_batches(
    files: Files, source: str | Source, access: Access, layout: Layout = BY_NAME
) -> AsyncGenerator[Batch]:
    """The rows of a file, folder or glob. Parquet comes as Arrow, the rest as lists. A broken row is an error."""
    for each in await files.list(source, access) if isinstance(source, str) else [source]:
        with closing(await files.open(each, access)) as stream:
            async for batch in batches_from(stream, each.url, layout):
                yield batch


async def batches_from(stream: IO[bytes], name: str, layout: Layout) -> AsyncGenerator[Batch]:
    """As `read_batches`, of a file that is open."""
    from flowmill.files.rows.formats import batches_in

    batches = batches_in(stream, name, layout)
    while (batch := await asyncio.to_thread(next, batches, None)) is not None:
        yield batch
