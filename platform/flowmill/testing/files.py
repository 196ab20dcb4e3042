"""Stands in for buckets and file servers, and keeps what a run writes."""

import asyncio
import io
from base64 import b64decode
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from flowmill.app.services import Services
from flowmill.core.codec import Values
from flowmill.core.ids import digest
from flowmill.core.problem import NotFound
from flowmill.files import Access, Files
from flowmill.files.patterns import Pattern, is_glob
from flowmill.files.service import SCHEMES
from flowmill.files.source import Fill, Source, Sources, changed, not_a_file
from flowmill.files.threads import on_own_thread
from flowmill.testing.outside import Outside


class Remote:
    """Files that are elsewhere, by URL."""

    def __init__(self) -> None:
        self.contents: dict[str, bytes] = {}
        self.known: set[str] = set()
        """URLs of files and folders about which nothing need be asked, even if nothing is there."""

    def put(self, url: str, content: bytes | None) -> None:
        self.known.add(url.rstrip("/"))
        if content is not None:
            self.contents[url] = content

    def at(self, url: str) -> list[bytes | None]:
        """Nothing if it is not known, and None if it is known to be missing."""
        return [self.contents.get(url)] if self.covers(url) else []

    def covers(self, url: str) -> bool:
        while "//" in url:
            if url in self.known:
                return True
            url = url.rpartition("/")[0]
        return False


class StandInFiles(Files):
    def __init__(self, outside: Outside, services: Services, real: Services, remote: Remote) -> None:
        super().__init__(services.settings, services.network, lambda _: None, services.store)
        self._outside, self._real, self._remote = outside, real, remote
        self._written: dict[str, bytes | None] = {}
        self._sizes: dict[Path, int] = {}
        """Of local files that were about to be written. A large one grows where it lies, without `write`."""

    def take_written(self) -> dict[str, bytes | None]:
        """Each file since the last call, by the name it was written under. None for one that was deleted."""
        grown = [path for path, size in self._sizes.items() if path.is_file() and path.stat().st_size > size]
        written = self._written | {self._name(str(path)): path.read_bytes() for path in grown}
        self._written, self._sizes = {}, {}
        return written

    async def check_writable(self, url: str, access: Access) -> str:
        place = await super().check_writable(url, access)
        if (path := Path(place)).is_absolute() and path.is_file():
            self._sizes.setdefault(path, path.stat().st_size)
        return place

    async def write(self, url: str, access: Access, fill: Fill, *, create: bool = False) -> None:
        await super().write(url, access, fill, create=create)
        (source,) = await self.list(url, access)
        self._written[self._name(url)] = await self.read(source, access)
        if Path(url) in self._sizes:
            self._sizes[Path(url)] = source.size

    async def delete(self, source: Source, access: Access) -> None:
        await super().delete(source, access)
        self._written[self._name(source.url)] = None

    async def create_bucket(self, url: str, access: Access) -> str:
        self._remote.put(url, None)
        return "us-east-1"

    async def _find(self, url: str, access: Access) -> tuple[Any, str]:
        scheme, has_host, rest = url.partition("://")
        if not (has_host and scheme.lower() in SCHEMES):
            return await super()._find(url, access)
        return _Place(self._outside, self._real, self._remote, access), f"{scheme.lower()}://{rest}"

    def _name(self, url: str) -> str:
        return url.removeprefix(f"{self._settings.project}/")


class _Place:
    """Does for whole URLs what `Files` promises."""

    def __init__(self, outside: Outside, real: Services, remote: Remote, access: Access) -> None:
        self._outside, self._real, self._remote, self._access = outside, real, remote, access
        self._contents = remote.contents

    async def list(self, url: str) -> Sources:
        if url in self._contents:
            return [self._source(url)]
        pattern = Pattern.of_glob(url) if is_glob(url) else Pattern(f"{url.rstrip('/')}/")
        if not (self._under(pattern) or self._remote.covers(pattern.folder)):
            await self._fetch(url, pattern)
        found = [url] if url in self._contents else self._under(pattern)
        if not (found or is_glob(url) or url.endswith("/")):
            raise NotFound("file-not-found", f"there is no file or folder {url}", "check the name")
        return [self._source(each) for each in found]

    async def read(self, url: str, source: Source) -> bytes:
        if url not in self._contents or self._source(url).version != source.version:
            raise changed(source)
        return self._contents[url]

    async def open(self, url: str, source: Source) -> BinaryIO:
        return io.BytesIO(await self.read(url, source))

    async def exists(self, url: str) -> bool:
        return url in self._contents

    def locate(self, url: str) -> str:
        return url

    async def check_writable(self, url: str) -> str:
        if url.endswith("/") or url.count("/") < 3:
            raise not_a_file(url)
        return url

    async def write(self, url: str, fill: Fill, *, create: bool) -> None:
        await self.check_writable(url)
        stream = _Kept()
        await on_own_thread(lambda: fill(stream))
        self._remote.put(url, stream.getvalue())

    async def delete(self, url: str) -> None:
        self._contents.pop(url, None)

    def _under(self, pattern: Pattern) -> Any:
        folder = pattern.folder
        return sorted(url for url in self._contents if url.startswith(folder) and pattern.takes(url[len(folder) :]))

    def _source(self, url: str) -> Source:
        content = self._contents[url]
        return Source(url, digest(content), len(content), datetime.fromtimestamp(self._outside.clock.start, UTC))

    async def _fetch(self, url: str, pattern: Pattern) -> None:
        async def real() -> Values:
            files, access = self._real.files, self._access
            sources = await files.list(url, access)
            contents = await asyncio.gather(*(files.read(source, access) for source in sources))
            return {source.url: _plain(content) for source, content in zip(sources, contents, strict=True)}

        is_folder = is_glob(url) or url.endswith("/")
        missing = {pattern.folder: "a/folder/"} if is_folder else {url: f"fixtures/{url.rpartition('/')[2]}"}
        mock = await self._outside.recorded("reads a remote file", {"url": url}, {"files": missing}, real)
        for name, content in (await self._outside.outcome(mock)).items():
            self._remote.put(name, content.encode() if isinstance(content, str) else b64decode(content["base64"]))


class _Kept(io.BytesIO):
    def close(self) -> None:
        """A writer may close what it is given."""


def _plain(content: bytes) -> Any:
    try:
        return content.decode()
    except UnicodeError:
        return {"base64": content}
