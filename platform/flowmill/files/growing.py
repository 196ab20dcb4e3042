"""Adding to a large file on this machine where it lies, so that the cost does not grow with the file."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from flowmill.files.mending import OFFSET_BYTES, link_of, mend
from flowmill.files.packing import BLOCK
from flowmill.files.rows import Layout
from flowmill.files.source import Source
from flowmill.files.splitting import sync

LEAST_BYTES = 2**20
"""A smaller file costs little to write anew, which is safer."""
WRITTEN_ANEW = ("json", "xml", "parquet")
"""New rows do not go at the end of these."""


class Growing:
    """Reads as the file does, and keeps what is written apart from it."""

    def __init__(self, file: IO[bytes], added: IO[bytes]) -> None:
        self._file, self.write = file, added.write

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


@contextmanager
def to_grow(old: Source, layout: Layout) -> Iterator[IO[bytes] | None]:
    """The file, open for reading. None if it is to be written anew, as it is while a task reads it."""
    is_fit = os.path.isabs(old.url) and layout.compression == "none" and layout.format not in WRITTEN_ANEW
    if not is_fit or old.size < LEAST_BYTES or os.stat(old.url).st_nlink > 1:
        yield None
        return
    with open(old.url, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            yield None
            return
        yield file


def grow(old: Source, added: IO[bytes], undo: Path, before: Callable[[], None]) -> None:
    """`undo` holds what is being added until all of it is on disk. `before` may call the write off."""
    try:
        link_of(undo).unlink(missing_ok=True)
        link_of(undo).symlink_to(old.url)
        with undo.open("wb") as file:
            file.write(old.size.to_bytes(OFFSET_BYTES))
            added.seek(0)
            shutil.copyfileobj(added, file, BLOCK)
        sync([undo, undo.parent])
        before()
        with open(old.url, "ab") as file:
            added.seek(0)
            shutil.copyfileobj(added, file, BLOCK)
        sync([Path(old.url)])
    finally:
        mend(old.url, undo)
