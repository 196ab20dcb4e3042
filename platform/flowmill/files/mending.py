"""Taking off a file what an append in place left half written.

While a file grows, a note beside the runs holds its old size and all that is being added, and a link there names it.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from flowmill.core.ids import digest
from flowmill.core.run import run_folder

LOCKS = ".locks"
OFFSET_BYTES = 8
_BLOCK = 2**20


def undo_path(locks: Path, path: str) -> Path:
    return locks / f"{digest(path.encode(errors='surrogateescape'))}.undo"


def link_of(undo: Path) -> Path:
    return undo.with_suffix(".file")


def mend(path: str, undo: Path) -> None:
    """A whole addition stays, and so does anyone else's."""
    with suppress(FileNotFoundError), undo.open("rb") as meant, open(path, "r+b") as file:
        start = int.from_bytes(meant.read(OFFSET_BYTES))
        there, whole = file.seek(0, os.SEEK_END) - start, undo.stat().st_size - OFFSET_BYTES
        file.seek(start)
        is_ours, is_torn = 0 < there <= whole, there < whole
        while is_ours and (block := file.read(_BLOCK)):
            if block != (wanted := meant.read(len(block))):
                # After a power cut, what had not reached the disk may read as zeros.
                is_ours, is_torn = all(byte in (0, right) for byte, right in zip(block, wanted, strict=True)), True
        if is_ours and is_torn:
            file.truncate(start)
            os.fsync(file.fileno())
    undo.unlink(missing_ok=True)
    link_of(undo).unlink(missing_ok=True)


def mend_after_crashes(home: Path) -> None:
    """A file that is growing now is locked, and is left to its writer."""
    locks = run_folder(home, LOCKS)
    names = os.listdir(locks) if os.path.isdir(locks) else []
    for link in [locks / name for name in names if name.endswith(".file")]:
        with suppress(OSError):
            if not link.exists():  # its file has gone
                mend(os.readlink(link), link.with_suffix(".undo"))
                continue
            with link.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                mend(os.readlink(link), link.with_suffix(".undo"))
