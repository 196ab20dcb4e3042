"""The bucket that the setting `files` names. It holds each file under the path that it has in `runs/` of a home."""

import asyncio
import re
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import quote, unquote

from flowmill.core.problem import FlowmillError, NotFound
from flowmill.files.service import BUCKETS, Files
from flowmill.files.source import Fill, Source, draft_name

if TYPE_CHECKING:
    from flowmill.files.remote.bucket import Bucket

BLOCK = 2**20
_UNFIT = re.compile("[%\x00-\x1f\x7f\udc80-\udcff]")


def is_plain(path: str) -> bool:
    """Whether it stays inside the folder that it is joined to."""
    return "\0" not in path and not {"", ".", ".."} & set(path.split("/"))


class RunBucket:
    def __init__(self, url: str, files: Callable[[], Files]) -> None:
        if not (parts := re.fullmatch(rf"({'|'.join(BUCKETS)})://([\w.-]+)((?:/[\w.-]+)*)/?", url)):
            fix = "write s3://bucket or s3://bucket/folder, or likewise gs:// or az://, with keys in the environment"
            raise FlowmillError("bad-setting", "`files` is not a bucket's URL", fix)
        self._scheme, self._name, self._files = parts[1], parts[2], files
        self._prefix = f"{parts[3]}/runs/"[1:]

    async def check(self) -> None:
        """Raises unless it can be listed and written."""
        await anext(self.under("check/"), None)
        await (await self._bucket()).check_writable(self._key("check/check"))

    async def under(self, folder: str) -> AsyncIterator[tuple[str, Source]]:
        """`folder` is empty, or ends with a slash."""
        async for source in (await self._bucket()).everything(self._key(folder)):
            if is_plain(path := unquote(_key_of(source).removeprefix(self._prefix), errors="surrogateescape")):
                yield path, source

    async def find(self, path: str) -> Source | None:
        with suppress(NotFound, UnicodeEncodeError):
            if is_plain(path) and len(self._key(path).encode()) <= 1024:
                return await (await self._bucket()).head(self._key(path))
        return None

    async def open(self, source: Source) -> BinaryIO:
        return await (await self._bucket()).open(_key_of(source), source)

    async def write(self, path: str, fill: Fill) -> None:
        await (await self._bucket()).write(self._key(path), fill, create=False)

    async def upload(self, file: Path, path: str) -> str | None:
        """Gives its version, or None if the file has gone."""
        try:
            stream = file.open("rb")
        except FileNotFoundError:
            return None
        with stream:
            await self.write(path, lambda target: shutil.copyfileobj(stream, target, BLOCK))
        return source.version if (source := await self.find(path)) else None

    async def download(self, source: Source, file: Path) -> None:
        """The file appears whole."""
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(draft_name())
        try:
            with closing(await self.open(source)) as stream, draft.open("wb") as target:
                await asyncio.to_thread(shutil.copyfileobj, stream, target, BLOCK)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)

    async def delete(self, path: str) -> None:
        await (await self._bucket()).delete(self._key(path))

    async def _bucket(self) -> "Bucket":
        return await self._files().own_bucket(self._scheme, self._name)

    def _key(self, path: str) -> str:
        return self._prefix + _UNFIT.sub(lambda unfit: quote(unfit[0], errors="surrogateescape"), path)


def _key_of(source: Source) -> str:
    return source.url.split("/", 3)[3]
