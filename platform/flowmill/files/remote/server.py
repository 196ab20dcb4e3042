"""Files on one SFTP or FTP server."""

from __future__ import annotations

import asyncio
import io
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from posixpath import dirname, join
from typing import BinaryIO, TypeVar, cast

from flowmill.core.problem import Denied, FlowmillError, NotFound, Unavailable
from flowmill.files.patterns import Pattern, is_glob
from flowmill.files.remote.link import Entry, Link
from flowmill.files.remote.links import Links
from flowmill.files.remote.streams import Abort, Download, Sink
from flowmill.files.source import Fill, Source, Sources, already_there, changed, draft_name, not_a_file

AT_ONCE = 4
_BAD_PATH = re.compile(r"(^|/)\.\.?(/|$)|[\x00-\x1f\x7f\ud800-\udfff]")
T = TypeVar("T")


class Server:
    """Does for a server's paths what `Files` promises."""

    def __init__(self, root: str, links: Links) -> None:
        self._root, self.links = root, links
        # Apart, since a writer may be waiting for what it reads from the same server.
        self._readers = ThreadPoolExecutor(AT_ONCE, "flowmill-read")
        self._writers = ThreadPoolExecutor(AT_ONCE, "flowmill-write")

    async def list(self, path: str) -> Sources:
        def work(link: Link) -> Sources | None:
            entry = link.stat(path.rstrip("/") or path)
            if entry and not entry.is_folder:
                return [self._source(path.rstrip("/"), entry)]
            pattern = Pattern.of_glob(path) if is_glob(path) and not entry else Pattern(join(path, ""))
            if not entry and not (is_glob(path) and link.stat(pattern.folder.rstrip("/") or pattern.folder)):
                return None
            return sorted(self._under(link, pattern))

        if (found := await self._soon("list", path, work)) is None:
            raise _missing(f"{self._root}/{path}")
        return found

    async def read(self, path: str, source: Source) -> bytes:
        return await asyncio.wrap_future(self._readers.submit(self._fetch, path, source, 0, source.size))

    async def open(self, path: str, source: Source) -> BinaryIO:
        def fetch(start: int, end: int) -> memoryview:
            return memoryview(self._readers.submit(self._fetch, path, source, start, end).result())

        await asyncio.wrap_future(self._readers.submit(self._fetch, path, source, 0, 0))
        return io.BufferedReader(Download(fetch, source.size), 2**16)

    async def exists(self, path: str) -> bool:
        entry = await self._soon("read", path, lambda link: link.stat(path))
        return entry is not None and not entry.is_folder

    def locate(self, path: str) -> str:
        return f"{self._root}/{path}"

    async def check_writable(self, path: str) -> str:
        def work(link: Link) -> None:
            self._require_file(link, path)
            draft = join(dirname([path, *_missing_folders(link, path)][-1]), draft_name())
            with link.writing(draft, path):
                pass
            link.remove(draft)

        await self._soon("write", path, work)
        return self.locate(path)

    async def write(self, path: str, fill: Fill, *, create: bool) -> None:
        abandoned = threading.Event()
        try:
            await asyncio.wrap_future(self._writers.submit(self._write, path, fill, create, abandoned))
        finally:
            abandoned.set()

    async def delete(self, path: str) -> None:
        def work(link: Link) -> None:
            if link.stat(path):
                link.remove(path)

        await self._soon("delete", path, work)

    def _under(self, link: Link, pattern: Pattern) -> Iterator[Source]:
        folders = [""]
        while folders:
            folder = folders.pop()
            for last, entry in link.entries(pattern.folder + folder).items():
                name = folder + last
                if not last or "/" in last:
                    continue
                if entry.is_folder and pattern.enters(name):
                    folders.append(f"{self._checked(name)}/")
                elif not entry.is_folder and pattern.takes(name):
                    yield self._source(self._checked(pattern.folder + name), entry)

    def _fetch(self, path: str, source: Source, start: int, end: int) -> bytes:
        """Whatever stops a read, the file is not at fault, and must not be taken for a broken one."""
        try:
            with self._using("read", path) as link:
                data = link.read(path, start, end) if start < end else b""
                entry = link.stat(path)
        except NotFound:
            raise changed(source) from None
        except FlowmillError as error:
            raise Unavailable(error.code, error.problem.cause, error.problem.fix) from None
        if entry is None or self._source(path, entry).version != source.version or len(data) != end - start:
            raise changed(source)
        return data

    def _write(self, path: str, fill: Fill, create: bool, abandoned: threading.Event) -> None:
        draft, is_begun = join(dirname(path), draft_name()), False
        try:
            with self._using("write", path) as link:
                self._require_file(link, path)
                for folder in reversed(_missing_folders(link, path)):
                    with suppress(PermissionError):  # another writer was first, or else the next step will say
                        link.make_folder(folder)
                is_begun = True
                with (
                    link.writing(draft, path) as send,
                    io.BufferedWriter(Sink(send, abandoned), Sink.MOST) as stream,
                ):
                    fill(cast(BinaryIO, stream))
                if abandoned.is_set():
                    raise Abort
                if not create:
                    _replace(link, draft, path)
                elif not _create(link, draft, path):
                    raise already_there(f"{self._root}/{path}")
        except BaseException:
            if is_begun:
                with suppress(FlowmillError), self._using("delete", draft) as link:
                    link.remove(draft)
            raise

    def _require_file(self, link: Link, path: str) -> None:
        if not path or path.endswith("/") or ((entry := link.stat(path)) and entry.is_folder):
            raise not_a_file(f"{self._root}/{path}")

    def _source(self, path: str, entry: Entry) -> Source:
        version = f"{entry.size}-{entry.modified.timestamp() if entry.modified else ''}"
        return Source(f"{self._root}/{path}", version, entry.size, entry.modified)

    def _checked(self, path: str) -> str:
        if _BAD_PATH.search(path):
            cause = f"{path[:200]!r} at {self._root} has a part that is `.` or `..`, or is not printable UTF-8"
            raise FlowmillError("bad-key", cause, "use another name")
        return path

    async def _soon(self, verb: str, path: str, work: Callable[[Link], T]) -> T:
        def run() -> T:
            with self._using(verb, path) as link:
                return work(link)

        return await asyncio.wrap_future(self._readers.submit(run))

    @contextmanager
    def _using(self, verb: str, path: str) -> Iterator[Link]:
        url = f"{self._root}/{self._checked(path)}"
        try:
            with self.links.borrowed() as link:
                yield link
        except FileNotFoundError:
            raise _missing(url) from None
        except PermissionError as error:
            cause = f"the server refused to {verb} {url}: {str(error)[:200]}"
            raise Denied("storage-denied", cause, "check the path, the user's rights and the free space") from None
        except OSError as error:
            cause = f"the server failed to {verb} {url}: {str(error)[:200] or 'it did not answer'}"
            raise Unavailable("storage-unavailable", cause, "check the server, then try again") from None


def _missing(url: str) -> NotFound:
    fix = "check the path: it starts at the server's root for SFTP, and at the user's folder for FTP"
    return NotFound("file-not-found", f"there is no file or folder {url}", fix)


def _missing_folders(link: Link, path: str) -> list[str]:
    """Those above `path`, the deepest first."""
    missing = []
    while (path := dirname(path)).strip("/") and not link.stat(path):
        missing.append(path)
    return missing


def _create(link: Link, draft: str, path: str) -> bool:
    """Whether the name was free."""
    if link.stat(path):
        return False
    try:
        link.rename(draft, path, replace=False)
    except PermissionError:
        if link.stat(path):
            return False
        raise
    return True


def _replace(link: Link, draft: str, path: str) -> None:
    try:
        link.rename(draft, path, replace=True)
    except PermissionError:
        if not link.stat(path):
            raise
        # This server renames onto no file. The older one is kept until the new one has its name.
        older = f"{draft}.old"
        link.rename(path, older, replace=False)
        try:
            link.rename(draft, path, replace=False)
        except OSError:
            link.rename(older, path, replace=False)
            raise
        with suppress(OSError):
            link.remove(older)
