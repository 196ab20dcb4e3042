"""Files on this machine."""

import asyncio
import errno
import fcntl
import io
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

from flowmill.core.problem import FlowmillError, NotFound, Unavailable, nearest
from flowmill.core.settings import Settings
from flowmill.files.bounds import Bounds
from flowmill.files.mending import mend_after_crashes
from flowmill.files.patterns import Pattern, is_clutter, is_glob
from flowmill.files.source import Access, Fill, Source, already_there, changed, draft_name, not_a_file
from flowmill.files.threads import on_own_thread

BUFFER = 2**20
_LASTING = {errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG, errno.ELOOP}


class Disk:
    """Does for paths what `Files` promises."""

    def __init__(self, settings: Settings, access: Access) -> None:
        self._bounds = Bounds(settings, access)

    async def list(self, name: str) -> list[Source]:
        with explained("read", name):
            return await asyncio.to_thread(_list, name, self._bounds)

    async def read(self, path: str, source: Source) -> bytes:
        def whole() -> bytes:
            with _Unchanged(path, source) as stream:
                return stream.readall()

        return await asyncio.to_thread(whole)

    async def open(self, path: str, source: Source) -> BinaryIO:
        return io.BufferedReader(_Unchanged(path, source), BUFFER)

    async def exists(self, name: str) -> bool:
        return any(self._bounds.may_read(place) and os.path.isfile(place) for place in self._bounds.places(name))

    def locate(self, name: str) -> str:
        with explained("written", name):
            return str(self._target(name))

    async def check_writable(self, name: str) -> str:
        with explained("written", name):
            target = self._target(name)
            draft = next(folder for folder in target.parents if folder.exists()) / draft_name()
            draft.touch(exist_ok=False)
            draft.unlink()
        return str(target)

    async def write(self, name: str, fill: Fill, *, create: bool) -> None:
        abandoned = threading.Event()
        try:
            with explained("written", name):
                target = self._target(name)
                await on_own_thread(lambda: _replace(target, fill, create, abandoned))
        finally:
            abandoned.set()

    async def delete(self, name: str) -> None:
        with explained("deleted", name):
            await asyncio.to_thread(self._target(name).unlink, missing_ok=True)

    def _target(self, name: str) -> Path:
        target = next(self._bounds.each_place(name), None)
        if target is None or not self._bounds.may_write(target):
            fix = "write in the project or the run's folder, to a name that is not a dot-file, YAML or Python"
            raise FlowmillError("file-not-writable", f"a definition may not write to {name[:200]!r}", fix)
        exists = target.exists()
        if name.endswith("/") or (exists and not target.is_file()):
            raise not_a_file(name)
        if exists and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
        return target


def _list(name: str, bounds: Bounds) -> list[Source]:
    mend_after_crashes(bounds.home)  # another process of this home may have died since this one began
    places, named = bounds.places_to_read(name), bounds.is_granted_glob(name)
    for place in filter(bounds.may_read, places):
        if place.is_file():
            return [source_of(str(place))]
        if place.is_dir():
            return _under(place, Pattern(""), bounds, granted=bounds.is_granted(place))
    if is_glob(name):
        pattern = Pattern.of_glob(name)
        places = bounds.places_to_read(pattern.folder)
        for place in places:
            if (named or bounds.may_read(place)) and place.is_dir():
                return _under(place, pattern, bounds, granted=named or bounds.is_granted(place))
    if not places or not (named or bounds.may_read(places[0])):
        raise _out_of_bounds(f"{name[:200]!r} is not")
    missing = places[0]
    beside = missing.parent.glob("*") if bounds.may_read(missing.parent) else ()
    fix = nearest(missing.name, [each.name for each in beside if not is_clutter(each.name)], "check the path")
    raise NotFound("file-not-found", f"there is no file or folder {missing}", fix)


def _under(root: Path, pattern: Pattern, bounds: Bounds, *, granted: bool) -> list[Source]:
    """Links are followed: anywhere from a granted folder, else within bounds. No file is given twice."""
    found: dict[str, str] = {}
    folders: list[tuple[str, str, tuple[str, ...]]] = [(str(root), "", ())]
    while folders:
        folder, prefix, above = folders.pop()
        for entry in list(os.scandir(folder)):
            name, path, is_folder = prefix + entry.name, entry.path, entry.is_dir()
            if not (pattern.enters(name) if is_folder else entry.is_file() and pattern.takes(name)):
                continue
            if entry.is_symlink():
                path = os.path.realpath(path)
                if not granted and not bounds.may_read(Path(path)):
                    raise _out_of_bounds(f"{entry.path} is a link to something that is not")
            if not is_folder:
                found[path] = min(name, found.get(path, name))
            elif path not in (*above, folder, str(bounds.home)):
                folders.append((path, f"{name}/", (*above, folder)))
    sources = []
    for path in sorted(found, key=found.__getitem__):
        with suppress(FileNotFoundError):  # a draft that was renamed meanwhile
            sources.append(source_of(path))
    return sources


def _out_of_bounds(subject: str) -> FlowmillError:
    fix = "put it in the project, under a name that does not start with a dot, or name it on the command line"
    return FlowmillError("file-not-readable", f"{subject} in the project or in this run's folder", fix)


def source_of(path: str) -> Source:
    status = os.stat(path)
    return Source(path, _version(status), status.st_size, datetime.fromtimestamp(status.st_mtime, UTC))


def _version(status: os.stat_result) -> str:
    return f"{status.st_size}-{status.st_mtime_ns}"


class _Unchanged(io.FileIO):
    """Looks at the file after each read, so that no byte of another version is passed on."""

    def __init__(self, path: str, source: Source) -> None:
        self._source = source
        with explained("read", path):
            try:
                super().__init__(path)
            except FileNotFoundError:
                raise changed(source) from None
        with suppress(OSError):  # tells an append to make a new file, and leave this one as it is
            fcntl.flock(self, fcntl.LOCK_SH | fcntl.LOCK_NB)
        try:
            self._check()
        except Unavailable:
            self.close()
            raise

    def readinto(self, buffer: Any, /) -> int:
        with explained("read", self._source.url):
            count = super().readinto(buffer)
            self._check()
        return count

    def readall(self) -> bytes:
        with explained("read", self._source.url):
            data = super().readall()
            self._check()
        return data

    def _check(self) -> None:
        if _version(os.fstat(self.fileno())) != self._source.version:
            raise changed(self._source)


def _replace(target: Path, fill: Fill, create: bool, abandoned: threading.Event) -> None:
    if new_folders := list(takewhile(lambda folder: not folder.exists(), target.parents)):
        target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.parent / draft_name()
    try:
        with draft.open("xb", buffering=0) as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            # A stream of its own, which `fill` is free to close.
            with open(file.fileno(), "wb", BUFFER, closefd=False) as stream:
                fill(stream)
            os.fsync(file.fileno())
        if abandoned.is_set():
            return
        if create:
            _create(draft, target)
        else:
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    for entry in (target, *new_folders):
        folder = os.open(entry.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _create(draft: Path, target: Path) -> None:
    try:
        target.hardlink_to(draft)  # unlike a rename, it fails if the name is taken
    except OSError:
        if target.exists():
            raise already_there(str(target)) from None
        draft.replace(target)  # this file system has no hard links


@contextmanager
def explained(verb: str, name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"{name[:200]} cannot be {verb}: {error.strerror or error}"
        if error.errno in _LASTING:
            code = "file-not-readable" if verb == "read" else "file-not-writable"
            raise FlowmillError(code, cause, "check the path and its permissions") from None
        raise Unavailable("storage-unavailable", cause, "check the disk and its free space, then try again") from None
