"""What the writers of all formats share."""

import codecs
import io
from collections.abc import Iterable
from typing import IO, Any

from flowmill.core.problem import FlowmillError
from flowmill.files.rows.opened import BLOCK
from flowmill.files.rows.row import Layout


class Sink(io.RawIOBase):
    """Gives libraries the methods that they expect of a file, and keeps them from closing it or seeking."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._size = stream, 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._stream.write(data := bytes(data))
        self._size += len(data)
        return len(data)

    def tell(self) -> int:
        return self._size


def write_joined(stream: IO[bytes], parts: Iterable[bytes]) -> None:
    """In few writes, since each may be costly."""
    held = bytearray()
    for part in parts:
        held += part
        if len(held) >= BLOCK:
            stream.write(bytes(held))
            held.clear()
    stream.write(bytes(held))


def write_text(
    stream: IO[bytes], layout: Layout, texts: Iterable[str], *, errors: str = "", goes_on: bool = False
) -> None:
    """In the layout's charset. Text that `goes_on` from other text gets no byte order mark."""
    charset = codecs.lookup(layout.charset or "utf-8")
    # In Unicode only half a surrogate pair can fail, which is no character.
    encoder = charset.incrementalencoder(errors or ("backslashreplace" if "utf" in charset.name else "strict"))
    if goes_on:
        encoder.encode("")
    try:
        write_joined(stream, map(encoder.encode, texts))
    except UnicodeEncodeError as error:
        cause = f"{layout.charset} has no character {error.object[error.start]!r}"
        raise FlowmillError("bad-row", cause, "remove `charset`, to write UTF-8") from None


def tail_of(file: IO[bytes]) -> tuple[int, bytes]:
    """The file's last bytes, and where they start."""
    return file.seek(max(file.seek(0, io.SEEK_END) - BLOCK, 0)), file.read()


def to_new_line(file: IO[bytes], layout: Layout | None = None) -> None:
    """Go to the end, and end the last line if it is open."""
    if not tail_of(file)[1].rstrip(b"\0").endswith((b"\n", b"\r")):
        layout = layout or Layout()
        write_text(file, layout, [layout.line_end or "\n"], goes_on=True)
