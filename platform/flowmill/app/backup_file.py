"""A backup on disk: gzip, whose checksum finds damage, around pages that each begin with their length."""

import gzip
import os
import zlib
from collections.abc import AsyncIterator
from pathlib import Path

from flowmill.core.codec import decode, encode
from flowmill.core.problem import FlowmillError
from flowmill.files.source import already_there, draft_name
from flowmill.files.splitting import sync
from flowmill.stores.transfer import Page

TITLE = b"flowmill backup "
FORMAT = 2


async def write_backup(path: Path, pages: AsyncIterator[Page], *, replace: bool) -> None:
    """The file appears whole or not at all, and only its owner may read it."""
    if path.is_dir() or (path.exists() and not replace):
        raise already_there(str(path))
    draft = path.with_name(draft_name())
    try:
        with (
            open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
            gzip.GzipFile("", "wb", 1, file) as packed,
        ):
            packed.write(b"%s%d\n" % (TITLE, FORMAT))
            async for table, rows in pages:
                data = encode([table, [list(row) for row in rows]])
                packed.write(len(data).to_bytes(8) + data)
        sync([draft])
        draft.replace(path)
        sync([path.parent])
    except OSError as error:
        cause = f"the backup {path} cannot be written: {error.strerror or error}"
        raise FlowmillError("file-not-writable", cause, "check the folder and its free space") from None
    finally:
        draft.unlink(missing_ok=True)


def check_backup(path: Path) -> None:
    """Reads it all, and raises unless it is whole and of a known format."""
    if not path.is_file():
        raise FlowmillError("file-not-found", f"there is no file {path}", "give one that `flowmill backup` wrote")
    title = b""
    try:
        with gzip.open(path) as packed:
            title = packed.readline(40)
            if not title.startswith(TITLE):
                raise gzip.BadGzipFile
            if (found := int(title.removeprefix(TITLE))) > FORMAT:
                cause = f"the backup {path} has format {found}, and this Flowmill reads up to {FORMAT}"
                raise FlowmillError("backup-too-new", cause, "upgrade Flowmill")
            while packed.read(2**20):
                pass
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError):
        what = "is damaged or cut short" if title.startswith(TITLE) else "is not a backup, or its start is damaged"
        raise FlowmillError("bad-backup", f"{path} {what}", "copy it again, or take an earlier backup") from None


async def read_backup(path: Path) -> AsyncIterator[Page]:
    """Of a file that `check_backup` has passed."""
    with gzip.open(path) as packed:
        packed.readline()
        while length := packed.read(8):
            table, rows = decode(packed.read(int.from_bytes(length)))
            yield table, rows
