"""A file being read: its bytes, its text, and how far the reading has come."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, pairwise
from typing import IO, Any, TypeVar

from flowmill.core.problem import FlowmillError, Position
from flowmill.files.packing import Gunzipped
from flowmill.files.rows.row import MAX_ROW, NOT_UTF8, TOO_LONG, Fault, Layout

T = TypeVar("T")

BLOCK = 2**16
GZIP = b"\x1f\x8b"
FENCE = re.compile(r"```\w*\s*")


class Opened(io.RawIOBase):
    """Stands between the caller's stream and libraries, which would close it and hide its errors."""

    def __init__(self, stream: IO[bytes], name: str, format: str, layout: Layout, *, in_order: bool = False) -> None:
        """`in_order` is for a stream in which seeking is slow."""
        self.name, self.format, self.layout = name, format, layout
        self.failure: Exception | None = None
        self.progress: float | None = None
        """Set by a format that does not read its bytes in order."""
        self.columns: list[str] = []
        """Set by a format that names them before its first row."""
        self._stream, self._in_order = stream, in_order
        self._gunzipped: Gunzipped | None = None
        self._size = self._read = 0
        self._held = ExitStack()

    @property
    def fraction(self) -> float:
        if self.progress is not None:
            return self.progress
        return min(self._read / self._size, 1.0) if self._size else 0.0

    @property
    def taken(self) -> int:
        """Bytes read so far, once unpacked."""
        return self._gunzipped.count if self._gunzipped else self._read

    def error(self, code: str, cause: str, fix: str, line: int = 0) -> FlowmillError:
        return FlowmillError(code, cause, fix, Position(self.name, line))

    def pieces(self, newline: str | None = None) -> Iterator[str]:
        """The text by lines, one that is too long in several pieces. Bytes that are not UTF-8 become surrogates."""
        text = io.TextIOWrapper(self.unpacked(), self.layout.codec, "surrogateescape", newline)
        return iter(partial(text.readline, MAX_ROW + 1), "")

    def random_access(self) -> IO[bytes]:
        """The bytes, by way of a temporary file if they only come in order."""
        from shutil import copyfileobj
        from tempfile import TemporaryFile

        self.progress = 0.0
        data: IO[bytes] = self.unpacked()
        if self.seekable() and not self._gunzipped:
            return data
        copy = self._held.enter_context(TemporaryFile())  # noqa: SIM115
        copyfileobj(data, copy)
        copy.seek(0)
        return copy

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return not self._in_order and self._stream.seekable()

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._watched(self._stream.seek, offset, whence)

    def readinto(self, buffer: Any) -> int:
        filled = 0
        # A peek at the start sees only one read, however little the stream gives at a time.
        while filled < min(len(buffer), 64) and (data := self._watched(self._stream.read, len(buffer) - filled)):
            buffer[filled : filled + len(data)] = data
            filled += len(data)
        self._read += filled
        return filled

    def close(self) -> None:
        self._held.close()
        super().close()

    def unpacked(self) -> Any:
        """The bytes, as a buffered stream. Call it once."""
        if self.seekable():
            self._size = self.seek(0, io.SEEK_END)
            self.seek(0)
        data = self._buffered = io.BufferedReader(self, BLOCK)  # kept, since collecting it would close us
        # By content, since some stores unpack a file on the way.
        if data.peek(2)[:2] != GZIP:
            return data
        self._gunzipped = Gunzipped(data, self.name, lambda: self._size or self._read)
        return io.BufferedReader(self._gunzipped, BLOCK)

    def _watched(self, call: Callable[..., T], *arguments: int) -> T:
        try:
            return call(*arguments)
        except FlowmillError as error:
            self.failure = error
            raise


def unfenced(pieces: Iterator[str]) -> Iterator[str]:
    """With blank lines for the Markdown fence that data copied from a chat comes in."""
    first = next(pieces, "")
    if not FENCE.fullmatch(first):
        return chain([first] if first else [], pieces)
    pairs = pairwise(chain(["\n"], pieces, [""]))
    return ("\n" if FENCE.fullmatch(piece) and not after.strip() else piece for piece, after in pairs)


def whole_lines(pieces: Iterator[str]) -> Iterator[str]:
    """Of a line that is too long, only the first piece."""
    for piece in pieces:
        yield piece
        while len(piece) > MAX_ROW and piece[-1] not in "\r\n":
            piece = next(pieces, "")


def fault_in(text: str) -> Fault | None:
    if len(text) > MAX_ROW:
        return TOO_LONG
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return NOT_UTF8
    return None
