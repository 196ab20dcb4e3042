"""A remote file as a stream that a thread reads or writes, holding only a few blocks in memory."""

import asyncio
import io
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any, BinaryIO, cast

from flowmill.core.problem import TooLarge
from flowmill.files.source import Fill
from flowmill.files.threads import on_own_thread


class Abort(Exception):
    """Raised in place of an upload's next part, which makes obstore abort it."""


class Download(io.RawIOBase):
    """Fetches a block at a time: a connection held open would not outlast a slow batch."""

    FIRST_BLOCK = 2**20
    BLOCK = 8 * 2**20

    def __init__(self, fetch: Callable[[int, int], memoryview], size: int) -> None:
        self._fetch, self._size = fetch, size
        self._block = memoryview(b"")
        self._start = self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("cannot seek to before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any, /) -> int:
        if self._position >= self._size:
            return 0
        offset = self._position - self._start
        if not 0 <= offset < len(self._block):
            # A reader that jumps about may want little from each place.
            length = self.BLOCK if offset == len(self._block) > 0 else self.FIRST_BLOCK
            self._block = self._fetch(self._position, min(self._position + length, self._size))
            self._start, offset = self._position, 0
        piece = self._block[offset : offset + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)


class Sink(io.RawIOBase):
    """Passes on what is written, until the write is given up."""

    MOST = 2 * 2**20

    def __init__(self, send: Callable[[bytes], object], abandoned: threading.Event) -> None:
        self._send, self._abandoned = send, abandoned
        self._written = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any, /) -> int:
        if self._abandoned.is_set():
            raise Abort
        piece = bytes(memoryview(data)[: self.MOST])
        self._send(piece)
        self._written += len(piece)
        return len(piece)


class Upload(io.RawIOBase):
    """Sends a small file in one request, and a larger one in parts while it is being written."""

    PART = 8 * 2**20

    def __init__(
        self, put: Callable[[bytes | AsyncIterator[bytes]], Coroutine[Any, Any, None]], most_parts: int
    ) -> None:
        self._put, self._most_parts = put, most_parts
        self._loop = asyncio.get_running_loop()
        self._held = bytearray()
        self._written = 0
        self._parts: asyncio.Queue[bytes | None] = asyncio.Queue(1)
        self._sending: asyncio.Task[None] | None = None
        self._aborted = False

    async def run(self, fill: Fill) -> None:
        def work() -> None:
            with io.BufferedWriter(self, 2**18) as stream:
                fill(cast(BinaryIO, stream))

        try:
            await on_own_thread(work)
            if self._sending is None:
                return await self._put(bytes(self._held))
            await self._send(bytes(self._held))
            await self._send(None)
            await asyncio.shield(self._sending)
        except BaseException:
            await self._abort()
            raise

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any, /) -> int:
        if self._aborted:
            raise Abort
        taken = memoryview(data)[: self.PART - len(self._held)]
        if self._written + len(taken) > (most := self._most_parts * self.PART):
            cause = f"a file in this bucket has at most {self._most_parts:,} parts, which is {most // 2**30} GiB"
            raise TooLarge("file-too-large", cause, "split it, or pack it by ending its name in .gz")
        self._held += taken
        self._written += len(taken)
        if len(self._held) == self.PART:
            part, self._held = bytes(self._held), bytearray()
            asyncio.run_coroutine_threadsafe(self._send(part), self._loop).result()
        return len(taken)

    async def _send(self, part: bytes | None) -> None:
        """Wait for room, or for the upload to fail. None ends the file."""
        if self._aborted:
            raise Abort
        self._sending = self._sending or asyncio.create_task(self._put(self._queued()))
        queueing = asyncio.create_task(self._parts.put(part))
        try:
            await asyncio.wait([queueing, self._sending], return_when=asyncio.FIRST_COMPLETED)
        finally:
            queueing.cancel()
        if self._sending.done():
            self._sending.result()

    async def _queued(self) -> AsyncIterator[bytes]:
        while (part := await self._parts.get()) is not None and not self._aborted:
            yield part
        if self._aborted:
            raise Abort

    async def _abort(self) -> None:
        """Cancelling the upload instead would leave its parts in the bucket, to be paid for."""
        self._aborted = True
        if self._sending:
            with suppress(asyncio.QueueFull):
                self._parts.put_nowait(None)
            with suppress(Exception):
                await self._sending
