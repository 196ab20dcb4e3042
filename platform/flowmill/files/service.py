"""One way to list, read and write files, wherever they are."""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO

from flowmill.core.caller import Caller
from flowmill.core.problem import Denied, FlowmillError, nearest
from flowmill.core.settings import Settings
from flowmill.files.source import Access, Fill, Source, already_there

if TYPE_CHECKING:
    from flowmill.files.disk import Disk
    from flowmill.files.remote.bucket import Bucket
    from flowmill.files.remote.buckets import Buckets
    from flowmill.files.remote.host import Host, Network
    from flowmill.files.remote.server import Server
    from flowmill.files.remote.servers import Servers
    from flowmill.stores.store import Store

BUCKETS = ("s3", "gs", "az")
SERVERS = ("sftp", "ftp", "ftps")
SCHEMES = (*BUCKETS, *SERVERS)
SMALL = 2**18
"""Bytes of a file that costs less to hold in memory than to ask for."""
_URL = re.compile(r"([A-Za-z][\w+.-]*)://([^/]*)/?(.*)", re.DOTALL)


class Files:
    """A URL is one of `SCHEMES`, then a bucket and a key or a host and a path, as typed; anything else is a path.

    Faults of the storage that may pass are `Unavailable`.
    """

    def __init__(self, settings: Settings, network: Network, guard: Callable[[str], None], store: Store) -> None:
        """`guard` is given each credential of the operator's that is used, to mask it. `store` keeps host keys."""
        self._settings, self._network, self._guard, self._store = settings, network, guard, store
        self._buckets: Buckets | None = None
        self._servers: Servers | None = None

    async def list(self, pattern: str, access: Access) -> list[Source]:
        """A file, all that is under a folder, or what a glob matches, in name order and without clutter.

        A name that is neither a file nor a folder is `NotFound`. An empty folder or glob gives nothing.
        """
        place, name = await self._find(pattern, access)
        return await place.list(name)

    async def read(self, source: Source, access: Access) -> bytes:
        """The whole of a file that `list` gave. `Unavailable` if it has changed since."""
        place, name = await self._find(source.url, access)
        return await place.read(name, source)

    async def open(self, source: Source, access: Access) -> BinaryIO:
        """A seekable stream of a file that `list` gave, to be read on a thread. `Unavailable` once it changes."""
        place, name = await self._find(source.url, access)
        if source.size <= SMALL and _URL.match(source.url):  # in one request, where a stream takes two
            return io.BytesIO(await place.read(name, source))
        return await place.open(name, source)

    async def exists(self, url: str, access: Access) -> bool:
        """True also where a bucket will not say, so that nothing is written over on a guess."""
        place, name = await self._find(url, access)
        return await place.exists(name)

    async def locate(self, url: str, access: Access) -> str:
        """A name to write to, as `list` would give it. Unlike `check_writable`, it asks no server."""
        place, name = await self._find(url, access)
        return place.locate(name)

    async def check_writable(self, url: str, access: Access) -> str:
        """Prove that `url` can be written, and leave it as it is. Returns it as `list` would give it."""
        place, name = await self._find(url, access)
        return await place.check_writable(name)

    async def write(self, url: str, access: Access, fill: Fill, *, create: bool = False) -> None:
        """Run `fill` on a thread. The file appears whole when it returns; if it raises, an older file stays.

        With `create`, an older file always stays, and is a `Conflict`.
        """
        place, name = await self._find(url, access)
        if create and await place.exists(name):
            raise already_there(url)
        await place.write(name, fill, create=create)

    async def delete(self, source: Source, access: Access) -> None:
        """Delete a file that `list` gave. It may be gone already."""
        place, name = await self._find(source.url, access)
        await place.delete(name)

    def namer(self, pattern: str, access: Access) -> Callable[[Source], str]:
        """For each file that `list` gave for `pattern`: its path from the folder that was named, else its last name."""
        from flowmill.files.bounds import Bounds
        from flowmill.files.patterns import Pattern, is_glob

        folder = (Pattern.of_glob(pattern).folder if is_glob(pattern) else pattern).removeprefix("file://")
        named = _URL.fullmatch(folder)
        folders = [named[3]] if named else map(str, Bounds(self._settings, access).places_to_read(folder))
        starts = [each and f"{each.rstrip('/')}/" for each in folders]

        def name(source: Source) -> str:
            path = remote[3] if (remote := _URL.fullmatch(source.url)) else source.url
            return next((path[len(start) :] for start in starts if path.startswith(start)), path.rpartition("/")[2])

        return name

    async def create_bucket(self, url: str, access: Access) -> str:
        """For an `s3://` URL. One that these keys own already is left as it is. Returns the region."""
        from flowmill.files.remote.bucket import Bucket
        from flowmill.files.remote.s3 import create

        place, _ = await self._find(url, access)
        assert isinstance(place, Bucket)
        return await create(url.split("/")[2], place.connection, self._host())

    async def own_bucket(self, scheme: str, name: str) -> Bucket:
        """For Flowmill itself, with the operator's credentials."""
        return await self._bucket(scheme, name, Access(lambda _: {}, Caller()))

    async def close(self) -> None:
        if self._servers:
            self._servers.close()
        self._buckets = self._servers = None

    async def _find(self, url: str, access: Access) -> tuple[Disk | Bucket | Server, str]:
        if not url or re.search("[\0\ud800-\udc7f\udd00-\udfff]", url):
            raise FlowmillError("bad-url", f"{url[:200]!r} is not a file's name", "give a path, or s3://bucket/key")
        parts = _URL.fullmatch(url)
        if parts is None or url.startswith("file:///"):
            from flowmill.files.disk import Disk

            return Disk(self._settings, access), url.removeprefix("file://")
        scheme = parts[1].lower()
        if scheme not in SCHEMES:
            fix = nearest(f"{scheme}://", [f"{each}://" for each in SCHEMES], "use s3://, sftp:// or a path")
            raise FlowmillError("bad-url", f"files cannot be reached over {scheme}://", fix)
        if scheme in SERVERS:
            from flowmill.files.remote.servers import Servers

            self._servers = self._servers or Servers(self._host())
            return await self._servers.get(scheme, parts[2], access), parts[3]
        if f"{self._settings.files}/".startswith(f"{scheme}://{parts[2].lower()}/"):
            cause = f"{scheme}://{parts[2]} holds the files of all runs, so no definition may name it"
            raise Denied("bucket-reserved", cause, "keep your own data in another bucket")
        return await self._bucket(scheme, parts[2], access), parts[3]

    async def _bucket(self, scheme: str, name: str, access: Access) -> Bucket:
        if self._buckets is None:
            from flowmill.files.remote.buckets import Buckets

            self._buckets = Buckets(self._host())
        return await self._buckets.get(scheme, name, access)

    def _host(self) -> Host:
        from flowmill.files.remote.host import Host

        return Host(self._settings, self._network, self._guard, self._store)
