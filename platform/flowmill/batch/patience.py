"""Sitting out an outage of a bucket or server that answered when the job began."""

import asyncio
import io
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import count
from typing import Any, BinaryIO, TypeVar

from flowmill.core.problem import Unavailable

T = TypeVar("T")


class Patience:
    """For one piece of work, which can be done again."""

    def __init__(self, url: str, seconds: float) -> None:
        self._seconds = seconds if "://" in url else 0
        self._pauses: Iterator[float] = (min(0.25 * 2**number, 4) for number in count())
        self._deadline: float | None = None

    def pause_after(self, error: Unavailable) -> float:
        """Raises the error if no more is to be tried."""
        self._deadline = self._deadline or time.monotonic() + self._seconds
        if error.code != "storage-unavailable" or time.monotonic() >= self._deadline:
            raise error
        return next(self._pauses)

    async def see_through(self, work: Callable[[], Awaitable[T]], is_abandoned: Callable[[], bool] = bool) -> T:
        while True:
            try:
                return await work()
            except Unavailable as error:
                if is_abandoned():
                    raise
                await asyncio.sleep(self.pause_after(error))


class PatientReader(io.BufferedReader):
    """To be read on a thread. Closing it ends a wait."""

    def __init__(self, stream: BinaryIO, url: str, seconds: float) -> None:
        self._closing = threading.Event()
        super().__init__(_Rereading(stream, url, seconds, self._closing), 2**16)

    def close(self) -> None:
        self._closing.set()
        super().close()


class _Rereading(io.RawIOBase):
    def __init__(self, stream: Any, url: str, seconds: float, closing: threading.Event) -> None:
        self._stream, self._url, self._seconds, self._closing = stream, url, seconds, closing

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return int(self._stream.seek(offset, whence))

    def readinto(self, buffer: Any, /) -> int:
        position, patience = self._stream.tell(), Patience(self._url, self._seconds)
        while True:
            try:
                return int(self._stream.readinto(buffer))
            except Unavailable as error:
                if self._closing.wait(patience.pause_after(error)):
                    raise
            self._stream.seek(position)

    def close(self) -> None:
        self._stream.close()
        super().close()
