"""Runs' folders and uploads in the bucket that the setting `files` names, with the home as a cache of it."""

import asyncio
import os
import re
import shutil
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from flowmill.core.codec import encode
from flowmill.core.ids import derived_id, new_id
from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.core.run import run_folder
from flowmill.core.settings import Settings
from flowmill.files.local import UPLOADS, Stamp, stamp_of, stamps_in
from flowmill.files.run_bucket import RunBucket
from flowmill.files.service import Files
from flowmill.files.source import Source

MARK = ".flowmill-cached.tmp"
"""In each cached folder. Its time is the folder's last use, and its text tells a folder that was emptied meanwhile."""
IDLE_SECONDS = 600.0
AT_ONCE = 8
# In encoded values, where what follows a text is not marked off from it: so these name a file's folder only.
_UPLOAD = re.compile(rb"/runs/(uploads/[0-9a-f]{32})/")
_STORED = re.compile(rb"kestra:///((?:[\w-][\w.-]*/)+executions/\w+/([0-9a-f]{24})-[0-9a-f]{24})/")


class Copy(NamedTuple):
    version: str
    stamp: Stamp


@dataclass(slots=True)
class Folder:
    """A run's, or one upload's."""

    name: str
    path: Path
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    token: str = ""
    copies: dict[str, Copy] = field(default_factory=dict)
    """The files that are the same here and in the bucket, by their path in it."""
    borrowed: set[str] = field(default_factory=set)
    """Other folders whose files its run was handed."""
    is_partial: bool = False
    """A fetch is under way, or failed half-way."""
    saved_from: float = 0.0
    """When the last complete save began."""

    def is_intact(self) -> bool:
        with suppress(FileNotFoundError):
            return (self.path / MARK).read_text() == self.token
        return False

    def mark(self) -> None:
        if not self.is_intact():
            self.copies = {}
            self.path.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError), (self.path / MARK).open("x") as file:
                file.write(new_id())
            self.token = (self.path / MARK).read_text()
        os.utime(self.path / MARK)


class Mirror:
    """A fault is tried again for `store-patience`, and then raised as `Unavailable`."""

    def __init__(self, settings: Settings, files: Callable[[], Files]) -> None:
        self.bucket = RunBucket(settings.files, files)
        self._settings = settings
        self._folders: dict[str, Folder] = {}

    async def save(self, name: str) -> None:
        """Once this returns, the bucket has what was made, changed or deleted in the folder before the call."""
        if name in self._folders or run_folder(self._settings.home, name).exists():
            await self._patiently(partial(self._save, self._folder(name), time.monotonic()))

    async def fetch(self, name: str) -> None:
        """Bring the folder up to date with what other machines have saved."""
        await self._patiently(partial(self._fetch, self._folder(name), ""))

    async def fetch_named(self, values: Any, user: str = "") -> bool:
        """Fetch the uploads and stored files that occur in `values`, and keep them while the folder `user` is in use.

        Neither kind ever changes. One that the bucket lacks is left for its reader to miss. Says whether any came.
        """
        try:
            data = encode(values)
        except FlowmillError:  # which is reported where they are stored
            return False
        named = {(name.decode(), "") for name in _UPLOAD.findall(data)}
        named |= {(name.decode(), f"storage/{under.decode()}/") for under, name in _STORED.findall(data)}
        if named and user:
            self._folder(user).borrowed.update(name for name, _ in named)
        places = {each: run_folder(self._settings.home, each[0]) / each[1] for each in named}
        absent = {each for each, place in places.items() if not place.exists()}
        missing = absent | {each for each in named if self._is_partial(each[0])}
        await _each(partial(self._patiently, partial(self._fetch, self._folder(n), under)) for n, under in missing)
        for name in {name for name, _ in named}:
            self._touch(name)
        return any(places[each].exists() for each in absent)

    async def copy_of(self, name: str, path: str) -> Path | None:
        """The bucket's file, to be sent to a user. It is kept apart, since a worker here may be changing its own."""
        if (source := await self.bucket.find(f"{name}/{path}")) is None:
            return None
        folder = self._folder(f"copy-{derived_id(source.url, source.version)}")
        async with folder.lock:
            folder.mark()
            if not (copy := folder.path / path.rpartition("/")[2]).exists():
                await self.bucket.download(source, copy)
        return copy

    async def delete(self, names: Iterable[str]) -> None:
        async def delete(name: str) -> None:
            await _each([partial(self.bucket.delete, path) async for path, _ in self.bucket.under(f"{name}/")])

        await _each(partial(self._patiently, partial(delete, name)) for name in names)

    async def delete_uploads(self, before: float) -> int:
        found = self.bucket.under(f"{UPLOADS}/")
        old = [path async for path, source in found if source.modified and source.modified.timestamp() < before]
        await _each(partial(self.bucket.delete, path) for path in old)
        return len(old)

    async def tidy(self, in_use: Iterable[str], idle: float = IDLE_SECONDS) -> None:
        """Drop from the cache what no process has used lately. A folder that was never mirrored stays."""
        kept = {name for name, folder in self._folders.items() if folder.lock.locked()} | set(in_use)
        kept |= {other for name in kept & self._folders.keys() for other in self._folders[name].borrowed}
        for name in kept:
            self._touch(name)
        runs, before = run_folder(self._settings.home, ""), time.time() - idle
        marks = await asyncio.to_thread(lambda: [*runs.glob(f"*/{MARK}"), *runs.glob(f"{UPLOADS}/*/{MARK}")])
        for mark in marks:
            with suppress(FileNotFoundError):  # another process may be tidying too
                if mark.stat().st_mtime < before and str(mark.parent.relative_to(runs)) not in kept:
                    # Moved first, or a save could take the half-emptied folder for deletions.
                    gone = mark.parent.rename(runs / f"gone-{new_id()}")
                    await asyncio.to_thread(shutil.rmtree, gone, ignore_errors=True)
        for name, folder in list(self._folders.items()):
            if name not in kept and not folder.lock.locked() and not folder.path.exists():
                del self._folders[name]

    def _folder(self, name: str) -> Folder:
        if name not in self._folders:
            self._folders[name] = Folder(name, run_folder(self._settings.home, name))
        return self._folders[name]

    def _is_partial(self, name: str) -> bool:
        return name in self._folders and self._folders[name].is_partial

    def _touch(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.utime(run_folder(self._settings.home, name) / MARK)

    async def _save(self, folder: Folder, asked: float) -> None:
        if folder.token and not folder.is_intact():  # emptied under us, which deletes nothing
            await self._fetch(folder, "")
        async with folder.lock:
            if folder.saved_from > asked or not folder.path.exists():  # steps that end together share one save
                return
            began = time.monotonic()
            folder.mark()
            found, copies = await asyncio.to_thread(stamps_in, folder.path), folder.copies

            async def upload(path: str) -> None:
                if version := await self.bucket.upload(folder.path / path, f"{folder.name}/{path}"):
                    copies[path] = Copy(version, found[path])

            async def delete(path: str) -> None:
                await self.bucket.delete(f"{folder.name}/{path}")
                del copies[path]

            if folder.is_intact():
                await _each([partial(delete, path) for path in copies.keys() - found.keys()])
            await _each(partial(upload, p) for p in found if p not in copies or copies[p].stamp != found[p])
            folder.saved_from = began

    async def _fetch(self, folder: Folder, under: str) -> None:
        async with folder.lock:
            start = len(folder.name) + 1
            found = {path[start:]: source async for path, source in self.bucket.under(f"{folder.name}/{under}")}
            if not found and not folder.token:
                return
            folder.mark()
            copies = folder.copies

            async def download(path: str, source: Source) -> None:
                await self.bucket.download(source, folder.path / path)
                copies[path] = Copy(source.version, stamp_of(folder.path / path))

            for path in [path for path in copies if path.startswith(under) and path not in found]:
                with suppress(FileNotFoundError):
                    if copies.pop(path).stamp == stamp_of(folder.path / path):
                        (folder.path / path).unlink()
            folder.is_partial = True
            await _each(partial(download, p, s) for p, s in found.items() if copies.get(p, ("",))[0] != s.version)
            folder.is_partial = False

    async def _patiently(self, work: Callable[[], Awaitable[None]]) -> None:
        deadline, pause = time.monotonic() + self._settings.store_patience, 0.1
        while True:
            try:
                return await work()
            except OSError as error:
                cause = f"a run's files cannot be kept in {self._settings.home}: {error.strerror or error}"
                raise Unavailable("cannot-store-file", cause, "check the disk and its free space") from None
            except FlowmillError as error:
                if not isinstance(error, Unavailable) or time.monotonic() > deadline:
                    raise Unavailable(error.code, error.problem.cause, error.problem.fix) from None
            await asyncio.sleep(pause := min(2 * pause, 2))


async def _each(jobs: Iterable[Callable[[], Awaitable[None]]]) -> None:
    """A few at a time. None is still at work when this raises."""
    waiting = iter(list(jobs))

    async def work(first: Callable[[], Awaitable[None]]) -> None:
        await first()
        for job in waiting:
            await job()

    firsts = [job for _, job in zip(range(AT_ONCE), waiting, strict=False)]
    for outcome in await asyncio.gather(*map(work, firsts), return_exceptions=True):
        if outcome:
            raise outcome
