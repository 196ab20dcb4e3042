"""The whole content of some files, for a caller that holds it in memory."""

import asyncio
import io
from contextlib import aclosing, closing
from typing import Any

from flowmill.core.codec import Values, encode
from flowmill.core.problem import FlowmillError, Position
from flowmill.files.packing import compression_of
from flowmill.files.rows import Batch, Layout
from flowmill.files.rows.formats import format_of, unpack
from flowmill.files.rows.table import values_of
from flowmill.files.transfer import Item, Transfer


async def read_whole(transfer: Transfer, items: list[Item], megabytes: float) -> Values:
    """`text` holds the files of text, one after another, and `rows` the rows of the others."""
    layout, room = transfer.reading or transfer.options, _Room(megabytes)
    rows: list[Any] = []
    texts = []

    def take(batch: Batch) -> None:
        room.use(len(encode(values := values_of(batch))))
        rows.extend(values)

    for item in items:
        compression = compression_of(item.name, layout.compression)
        if (layout.format or format_of(item.name) or ("" if compression == "zip" else "text")) == "text":
            with closing(await item.open()) as stream:
                texts.append(
                    await asyncio.to_thread(_text, stream, item.url, layout._replace(compression=compression), room)
                )
            continue
        async with aclosing(transfer.batches([item])) as batches:
            async for batch in batches:
                await asyncio.to_thread(take, batch)
    return {"rows": rows, "count": len(rows), "text": "".join(texts) if texts else None}


class _Room:
    def __init__(self, megabytes: float) -> None:
        self._megabytes, self._used = megabytes, 0

    def use(self, size: int) -> None:
        self._used += size
        if self._used > self._megabytes * 2**20:
            cause = f"what was read is over the limit of {self._megabytes} MB for a task's result"
            raise FlowmillError("value-too-large", cause, "use `copy`, `split` or a `batch` task, which stream it")


def _text(stream: Any, name: str, layout: Layout, room: _Room) -> str:
    class Held(io.BytesIO):
        def write(self, data: Any) -> int:
            room.use(len(data))
            return super().write(data)

    unpack(stream, name, layout, held := Held())
    held.seek(0)
    try:
        return io.TextIOWrapper(held, layout.codec).read()
    except UnicodeError:
        fix = "set `charset`, or `format` if it is a file of rows"
        raise FlowmillError(
            "file-not-utf8", f"this is not {layout.charset or 'UTF-8'} text", fix, Position(name)
        ) from None
