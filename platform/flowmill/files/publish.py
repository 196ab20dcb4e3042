"""Putting a file in place under a `mode`, once however often its task is resumed."""

import asyncio
import fcntl
import hashlib
import io
import json
import os
import shutil
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple
from weakref import WeakValueDictionary

from flowmill.core.ids import digest
from flowmill.core.problem import FlowmillError, Unavailable, nearest
from flowmill.core.run import family_folder
from flowmill.files.disk import explained, source_of
from flowmill.files.growing import Growing, grow, to_grow
from flowmill.files.mending import LOCKS, mend, undo_path
from flowmill.files.packing import BLOCK, packed
from flowmill.files.rows import Layout
from flowmill.files.rows.formats import unpack
from flowmill.files.rows.output import Sink, tail_of
from flowmill.files.rows.table import no_room
from flowmill.files.service import Files
from flowmill.files.source import Access, Source, already_there
from flowmill.files.splitting import sync

MODES = ("replace", "append", "create")
ENDS_ANEW = {"json": b"]", "xml": b"</"}
"""An append to these formats keeps the bytes only up to the last such mark."""

Render = Callable[[Any], object]

_turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class Note(NamedTuple):
    """What a task was about to put in place. Whether it did is told by whether the file now has those bytes."""

    before: str
    """The version that it was to replace."""
    length: int
    checksum: str
    """Of the bytes from `start` up to `length`."""
    start: int = 0


async def publish(
    files: Files, url: str, access: Access, mode: str, layout: Layout, write: Render, append: Render
) -> int:
    """Gives the file's size. `url` is as `check_writable` gave it. Both functions run on a thread.

    `write` fills an empty stream. `append` adds to a stand-in for the unpacked file, and is given it at its start.
    """
    if mode not in MODES:
        raise FlowmillError("bad-value", f"{mode!r} is not a mode", nearest(str(mode), MODES))
    if mode == "replace":
        return await _put(files, url, access, layout, write)
    noted = _note_path(url, access)
    async with _turn(url, noted and noted.parent):
        if noted and _undo_path(url, noted).exists():
            with explained("written", url):
                await asyncio.to_thread(mend, url, _undo_path(url, noted))
        old = await _existing(files, url, access)
        note = await asyncio.to_thread(_read_note, noted)
        if old and noted and mode == "append" and not note and (size := await _in_place(old, layout, append, noted)):
            return size
        with scratch() as draft:
            if old and (mode == "append" or note):
                with closing(await files.open(old, access)) as stream:
                    await asyncio.to_thread(unpack, stream, url, layout, draft)
                if note and note.before != old.version and await asyncio.to_thread(_is_done, note, draft, url, layout):
                    return old.size
            if old and mode == "create":
                raise already_there(url)
            is_empty = not draft.seek(0, os.SEEK_END)
            draft.seek(0)
            await asyncio.to_thread(write if is_empty else append, draft)
            if noted:
                await asyncio.to_thread(_write_note, noted, old.version if old else "", draft, layout)
            now = await _existing(files, url, access)
            if (now and now.version) != (old and old.version):
                raise _changed(url)
            draft.seek(0)
            return await _put(files, url, access, layout, partial(shutil.copyfileobj, draft), create=not old)


async def refuse_existing(files: Files, urls: list[str], access: Access) -> None:
    """For `create`, before the first of several files is written. Those that this task made earlier do not count."""
    for url in urls:
        if await files.exists(url, access):
            place = await files.check_writable(url, access)
            if not _read_note(_note_path(place, access)):
                raise already_there(place)


@contextmanager
def scratch() -> Iterator[IO[bytes]]:
    """A file with no name, so that not even a crash leaves it behind."""
    try:
        with TemporaryFile() as file:
            yield file
    except OSError as error:
        raise no_room(error) from None


async def _put(files: Files, url: str, access: Access, layout: Layout, write: Render, *, create: bool = False) -> int:
    size = 0

    def fill(stream: IO[bytes]) -> None:
        nonlocal size
        sink: Any = Sink(stream)
        with packed(sink, layout.compression, url) as inner:
            write(inner)
        size = sink.tell()

    await files.write(url, access, fill, create=create)
    return size


async def _in_place(old: Source, layout: Layout, append: Render, noted: Path) -> int | None:
    """Gives the new size, or None if the file is to be written anew."""

    def check() -> None:
        if source_of(old.url).version != old.version:
            raise _changed(old.url)

    with scratch() as added, explained("written", old.url), to_grow(old, layout) as file:
        if file is None:
            return None
        try:
            await asyncio.to_thread(append, Growing(file, added))
        except io.UnsupportedOperation:  # it holds no columns, and would start again
            return None
        size = old.size + added.tell()
        checksum = await asyncio.to_thread(_checksum, added, 0, added.tell())
        await asyncio.to_thread(_keep_note, noted, Note(old.version, size, checksum, old.size))
        growing = asyncio.ensure_future(asyncio.to_thread(grow, old, added, _undo_path(old.url, noted), check))
        try:
            await asyncio.shield(growing)
        finally:
            await asyncio.wait([growing])  # even a cancelled task keeps its turn until the file is whole
        return size


def _changed(url: str) -> Unavailable:
    return Unavailable("file-changed", f"{url} was changed while it was being written", "run this again")


def _undo_path(url: str, noted: Path) -> Path:
    return undo_path(_locks(noted.parent), url)


async def _existing(files: Files, url: str, access: Access) -> Source | None:
    return (await files.list(url, access))[0] if await files.exists(url, access) else None


def _note_path(url: str, access: Access) -> Path | None:
    try:
        return access.caller.folder() / f".wrote-{digest(f'{access.caller.idempotency_key} {url}'.encode())}"
    except FlowmillError:  # not called from a run
        return None


@asynccontextmanager
async def _turn(url: str, folder: Path | None) -> AsyncIterator[None]:
    """Of two appends at once, one would be lost. Processes that share a home take turns by a lock beside the runs."""
    async with _turns.setdefault(url, asyncio.Lock()):
        if folder is None:
            yield
            return
        locks = _locks(folder)
        locks.mkdir(exist_ok=True)
        with (locks / digest(url.encode())[:2]).open("a") as lock:
            while not _takes(lock):
                await asyncio.sleep(0.02)
            yield


def _locks(folder: Path) -> Path:
    """The same for every run of a home."""
    return family_folder(folder).with_name(LOCKS)


def _takes(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _read_note(path: Path | None) -> Note | None:
    try:
        return Note(*json.loads(path.read_bytes())) if path else None
    except (FileNotFoundError, ValueError):  # if it was cut short, nothing was put in place after it
        return None


def _write_note(path: Path, before: str, draft: IO[bytes], layout: Layout) -> None:
    length = draft.seek(0, os.SEEK_END)
    if mark := ENDS_ANEW.get(layout.format or ""):
        start, tail = tail_of(draft)
        length = start + len(tail.rpartition(mark)[0].rstrip() or tail)
    _keep_note(path, Note(before, length, _checksum(draft, 0, length)))


def _keep_note(path: Path, note: Note) -> None:
    path.write_text(json.dumps(note))
    sync([path, path.parent])


def _is_done(note: Note, draft: IO[bytes], url: str, layout: Layout) -> bool:
    if _checksum(draft, note.start, note.length) == note.checksum:
        return True
    if layout.format == "parquet":  # each append writes all of it anew
        cause = f"{url} has changed since this task was interrupted, so it may or may not hold the task's rows"
        raise FlowmillError("append-unsure", cause, "look in the file, and start a new run if they are missing")
    return False


def _checksum(file: IO[bytes], start: int, end: int) -> str:
    length = end - file.seek(start)
    checksum = hashlib.sha256()
    while length and (block := file.read(min(length, BLOCK))):
        checksum.update(block)
        length -= len(block)
    return checksum.hexdigest()
