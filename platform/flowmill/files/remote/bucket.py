"""Files in one bucket."""

from __future__ import annotations

import asyncio
import io
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, BinaryIO

from flowmill.core.problem import Denied, FlowmillError, NotFound, Unavailable
from flowmill.files.patterns import Pattern, is_glob
from flowmill.files.remote.errors import FAILURES, bad_key, explain
from flowmill.files.remote.host import Connection
from flowmill.files.remote.streams import Abort, Download, Upload
from flowmill.files.source import Fill, Source, Sources, already_there, changed, not_a_file

if TYPE_CHECKING:
    from obstore import ObjectMeta

PAGE = 1000
HEADS_AT_ONCE = 32
PARTS_AT_ONCE = 3
_BAD_KEY = re.compile(r"^/|//|(^|/)\.\.?(/|$)|[\x00-\x1f\x7f\ud800-\udfff]")


class Bucket:
    """Does for keys what `Files` promises."""

    def __init__(self, root: str, connection: Connection) -> None:
        self.is_stale = False
        """Whether to connect afresh: after a failure, the address or the credentials may be other ones."""
        self._root, self.connection, self._store = root, connection, connection.store

    async def list(self, key: str) -> Sources:
        if not key or key.endswith("/"):
            return await self._under(Pattern.of_glob(key) if is_glob(key) else Pattern(key))
        try:
            return [await self.head(key)]
        except FlowmillError as error:
            if isinstance(error, Unavailable):
                raise
            failure = error  # an answer to HEAD has no body, so the listing will say more
        if is_glob(key):
            return await self._under(Pattern.of_glob(key))
        if found := await self._under(Pattern(f"{key}/")):
            return found
        with self._explained("list", key):
            if await anext(self._store.list(key, chunk_size=1), None):
                return []  # a folder with nothing but its marker or clutter
        if not isinstance(failure, NotFound):
            raise failure
        fix = "check the name; end it with / for a folder that may be empty, or * for all names that start so"
        raise NotFound("file-not-found", f"there is no file or folder {self._root}/{key}", fix)

    async def everything(self, folder: str) -> AsyncIterator[Source]:
        """All keys under it, with no regard to globs or clutter, as they come."""
        with self._explained("list", folder):
            async for page in self._store.list(folder, chunk_size=PAGE):
                for meta in page:
                    yield self._source(meta)

    async def read(self, key: str, source: Source) -> bytes:
        with self._reading(key, source):
            answer = await self._store.get_async(key)
            _require(source, answer.meta)
            return bytes(await answer.bytes_async())

    async def open(self, key: str, source: Source) -> BinaryIO:
        def fetch(start: int, end: int) -> memoryview:
            with self._reading(key, source):
                answer = self._store.get(key, options={"range": (start, end)})
                _require(source, answer.meta)
                return memoryview(answer.bytes())

        with self._reading(key, source):
            _require(source, await self._store.head_async(key))
        return io.BufferedReader(Download(fetch, source.size), 2**16)

    async def exists(self, key: str) -> bool:
        try:
            await self.head(key)
        except NotFound:
            return False
        except Denied:
            pass
        return True

    def locate(self, key: str) -> str:
        return f"{self._root}/{key}"

    async def check_writable(self, key: str) -> str:
        """Beginning an upload takes the same right as writing, and shows in no listing and no notification."""
        self._require_file(key)
        # Azure hears of an upload only with its first block, whose answer obstore awaits before it sends a second.
        # Those blocks stay uncommitted, so they go under a name of their own.
        is_azure = self._root.startswith("az:")
        probe = f"{key[: key.rfind('/') + 1]}.flowmill-check" if is_azure else key
        accepted = False

        def parts() -> Iterator[bytes]:
            nonlocal accepted
            yield from [b"-", b"-"] if is_azure else []
            accepted = True
            raise Abort

        with self._explained("write", key):
            try:
                await self._store.put_async(probe, parts(), use_multipart=True, chunk_size=1, max_concurrency=1)
            except Exception:
                if not accepted:  # else it is our own exception, or we lack the right to abort
                    raise
        return self.locate(key)

    async def write(self, key: str, fill: Fill, *, create: bool) -> None:
        async def put(content: bytes | AsyncIterator[bytes]) -> None:
            with self._explained("write", key):
                in_parts = not isinstance(content, bytes)
                await self._store.put_async(
                    key,
                    content,
                    mode="create" if create and not in_parts else None,
                    use_multipart=in_parts,
                    chunk_size=Upload.PART,
                    max_concurrency=PARTS_AT_ONCE,
                )

        def fill_if_free(stream: BinaryIO) -> None:
            """An upload in parts takes no condition, so this looks as late as it can."""
            fill(stream)
            if asyncio.run_coroutine_threadsafe(self.exists(key), loop).result():
                raise already_there(f"{self._root}/{key}")

        self._require_file(key)
        loop = asyncio.get_running_loop()
        await Upload(put, 50_000 if self._root.startswith("az:") else 10_000).run(fill_if_free if create else fill)

    async def delete(self, key: str) -> None:
        self._require_file(key)
        with suppress(NotFound), self._explained("delete", key):
            await self._store.delete_async(key)

    async def head(self, key: str) -> Source:
        with self._explained("read", key):
            return self._source(await self._store.head_async(key))

    async def _under(self, pattern: Pattern) -> Sources:
        folder, found = pattern.folder, {}
        with self._explained("list", folder):
            async for page in self._pages(pattern):
                for meta in page:
                    key = meta["path"]
                    # A marker `a/` is listed as `a`, and must not displace a file of that name.
                    if (
                        len(key) > len(folder)
                        and (meta["size"] or key not in found)
                        and pattern.takes(key[len(folder) :])
                    ):
                        found[key] = self._source(meta)
        # Only asking for it tells an empty file from a folder's marker.
        folders = {key.rpartition("/")[0] for key in found}
        empty = [key for key, source in found.items() if not source.size]
        markers = folders.intersection(empty)
        unsure = [key for key in empty if key not in markers]
        for start in range(0, len(unsure), HEADS_AT_ONCE):
            keys = unsure[start : start + HEADS_AT_ONCE]
            answers = await asyncio.gather(*map(self.exists, keys))
            markers.update(key for key, is_file in zip(keys, answers, strict=True) if not is_file)
        return [found[key] for key in sorted(found.keys() - markers)]

    async def _pages(self, pattern: Pattern) -> AsyncIterator[Sequence[ObjectMeta]]:
        if pattern.is_flat:
            yield (await self._store.list_with_delimiter_async(pattern.folder or None))["objects"]
        else:
            async for page in self._store.list(pattern.folder or None, chunk_size=PAGE):
                yield page

    def _source(self, meta: ObjectMeta) -> Source:
        return Source(f"{self._root}/{meta['path']}", _version(meta), meta["size"], meta["last_modified"])

    def _require_file(self, key: str) -> None:
        if not key or key.endswith("/"):
            raise not_a_file(f"{self._root}/{key}")

    @contextmanager
    def _reading(self, key: str, source: Source) -> Iterator[None]:
        """Whatever stops a read, the file is not at fault, and must not be taken for a broken one."""
        try:
            with self._explained("read", key):
                yield
        except NotFound:
            raise changed(source) from None
        except FlowmillError as error:
            raise Unavailable(error.code, error.problem.cause, error.problem.fix) from None

    @contextmanager
    def _explained(self, verb: str, key: str) -> Iterator[None]:
        if _BAD_KEY.search(key):
            raise bad_key(repr(f"{self._root}/{key}"))
        try:
            yield
        except FAILURES as error:
            failure = explain(error, verb, self._root, key, self.connection)
            self.is_stale |= not isinstance(failure, NotFound)
            raise failure from None


def _version(meta: ObjectMeta) -> str:
    # Azure quotes a tag in a header and not in a listing.
    return (meta["e_tag"] or "").strip('"') or f"{meta['size']}-{int(meta['last_modified'].timestamp())}"


def _require(source: Source, meta: ObjectMeta) -> None:
    if _version(meta) != source.version:
        raise changed(source)
