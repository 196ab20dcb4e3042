"""The rows of a batch's input, in order, a page at a time."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass
from io import BytesIO
from typing import Any, BinaryIO

from flowmill.batch.claims import Leftover
from flowmill.batch.patience import Patience, PatientReader
from flowmill.core.ids import digest
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.files import Access, Files, Source
from flowmill.files.rows import Layout, Row, read_rows

PAGE_ROWS = 1000
PAGE_BYTES = 4 * 2**20
PAGE_SECONDS = 0.25
"""Rows of many small files do not wait longer than this for a full page."""
SMALL_FILE = 2**20
FILES_AHEAD = 32
"""Small files are fetched this many at once, since each costs a round trip."""
LIST = "list"


@dataclass(slots=True)
class Item:
    number: int
    source: int
    position: int
    value: Any
    json: bytes
    digest: str
    error: str | None
    """Why it could not be read, with file and line."""
    journal: bytes | None = None
    failed_before: bool = False


def list_source(rows: list[Any]) -> Source:
    data = to_json(rows)
    return Source(LIST, digest(data), len(data))


class Input:
    """May be read any number of times. The counts describe the reading so far."""

    def __init__(
        self,
        files: Files,
        access: Access,
        sources: Sequence[Source],
        reading: Layout,
        *,
        rows: list[Any] | None,
        leftovers: Sequence[Leftover] | None,
        limit: int | None,
        patience: float = 0,
    ) -> None:
        """`rows` are those of a list. `leftovers` say for each source which of its rows to take."""
        self.sources = sources
        self._files, self._access, self._reading = files, access, reading
        self._rows, self._leftovers, self._limit = rows, leftovers, limit
        self._patience = patience
        self._size = sum(source.size for source in sources)
        self._start()

    @property
    def expected(self) -> int | None:
        """How many rows there will be, going by the bytes read."""
        if self.is_read:
            return self.count
        guess = max(round(self.count * self._size / self._bytes_read), self.count) if self._bytes_read else None
        return min(guess, self._limit) if guess and self._limit else guess

    async def pages(self) -> AsyncGenerator[list[Item], None]:
        self._start()
        page: list[Item] = []
        size, bytes_before, due = 0, 0, time.monotonic() + PAGE_SECONDS
        async with aclosing(self._streams()) as streams:
            async for source, stream in streams:
                self.firsts.append(self.count)
                reader = None if isinstance(stream, list) else read_rows(stream, source.url, self._reading)
                items = self._items(iter(stream if isinstance(stream, list) else reader or ()))
                # A small file is in memory. Any other may wait for the network, so it is read on a thread.
                quick = source.size <= SMALL_FILE and not source.url.endswith((".gz", ".xlsx", ".parquet"))
                while taken := _take(items) if quick or not reader else await asyncio.to_thread(_take, items):
                    share = reader.fraction if reader else self.count / len(self._rows) if self._rows else 1
                    self._bytes_read = bytes_before + source.size * share
                    page += taken
                    size += sum(len(item.json) for item in taken)
                    if len(page) >= PAGE_ROWS or size >= PAGE_BYTES or time.monotonic() > due:
                        yield page
                        page, size, due = [], 0, time.monotonic() + PAGE_SECONDS
                bytes_before += source.size
                if self.cut_at is not None:
                    break
        self.is_read = True
        if page:
            yield page

    def _start(self) -> None:
        self.count = 0
        self.firsts: list[int] = []
        """The number of each source's first row."""
        self.cut_at: int | None = None
        """Where in the last source that was read the limit stopped the reading, if it did."""
        self.is_read = False
        self._bytes_read = 0.0

    def _items(self, rows: Iterator[Row]) -> Iterator[Item]:
        source = len(self.firsts) - 1
        leftover = self._leftovers[source] if self._leftovers else None
        for position, row in enumerate(_to_the_break(rows)):
            if leftover is None or leftover.is_new(position):
                if self.count == self._limit:
                    self.cut_at = position
                    return
                json = to_json(row.value)
                self.count += 1
                yield Item(self.count - 1, source, position, row.value, json, digest(json), row.error)

    async def _read(self, source: Source) -> bytes:
        return await Patience(source.url, self._patience).see_through(lambda: self._files.read(source, self._access))

    async def _open(self, source: Source) -> BinaryIO:
        stream = await Patience(source.url, self._patience).see_through(lambda: self._files.open(source, self._access))
        return PatientReader(stream, source.url, self._patience) if "://" in source.url else stream

    async def _streams(self) -> AsyncGenerator[tuple[Source, BinaryIO | list[Row]], None]:
        if self._rows is not None:
            for source in self.sources:
                yield source, [Row(row, 0) for row in self._rows]
            return
        fetching: deque[asyncio.Task[bytes]] = deque()
        small = (source for source in self.sources if source.size <= SMALL_FILE)
        try:
            for source in self.sources:
                while len(fetching) < FILES_AHEAD and (ahead := next(small, None)):
                    fetching.append(asyncio.create_task(self._read(ahead)))
                try:
                    is_small = source.size <= SMALL_FILE
                    stream = BytesIO(await fetching.popleft()) if is_small else await self._open(source)
                except FlowmillError as error:
                    yield source, [_broken(error)]
                    continue
                with closing(stream):
                    yield source, stream
        finally:
            for task in fetching:
                task.cancel()
            await asyncio.gather(*fetching, return_exceptions=True)


def _take(items: Iterator[Item]) -> list[Item]:
    taken, size = [], 0
    for item in items:
        taken.append(item)
        if (size := size + len(item.json)) >= PAGE_BYTES or len(taken) == PAGE_ROWS:
            break
    return taken


def _to_the_break(rows: Iterator[Row]) -> Iterator[Row]:
    try:
        yield from rows
    except FlowmillError as error:
        yield _broken(error)


def _broken(error: FlowmillError) -> Row:
    """A file that cannot be read on counts as one broken row, so that it holds up no other. Its store may recover."""
    if isinstance(error, Unavailable):
        raise error
    return Row(None, 0, " ".join(str(error).split()))
