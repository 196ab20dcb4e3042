"""Packing and unpacking files of internal storage."""

import asyncio
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import IO, Any, BinaryIO, Literal

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, TooLarge
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import FlowScope, FlowTask, Text, flow_task, spec
from flowmill.formats.flow.tasks.scripts_files import TextMap, text_map
from flowmill.formats.flow.tasks.transfer import copy_stream

MOST_FILES = 10_000
Algorithm = Literal["ZIP", "JAR", "TAR"]
Compression = Literal["GZIP", "BZIP2", "XZ"]
_MODULES = {"GZIP": "gzip", "BZIP2": "bz2", "XZ": "lzma"}
_ENDINGS = {"GZIP": ".gz", "BZIP2": ".bz2", "XZ": ".xz", None: ""}


@flow_task("compress.FileCompress")
@spec
class FileCompress(FlowTask):
    from_: Text
    compression: Compression

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        path = scope.storage.path(await scope.text(self.from_))

        def fill(target: BinaryIO) -> None:
            with path.open("rb") as source, _packing(target, self.compression) as packed:
                copy_stream(source, packed)

        return {"uri": await scope.storage.write(path.name + _ENDINGS[self.compression], fill)}


@flow_task("compress.FileDecompress")
@spec
class FileDecompress(FlowTask):
    from_: Text
    compression: Compression

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        path = scope.storage.path(await scope.text(self.from_))
        unpacking = Unpacking(path, self.compression, scope)
        with unpacking.opened() as source:
            name = path.name.removesuffix(_ENDINGS[self.compression])
            return {"uri": await scope.storage.write(name, partial(unpacking.copy, source))}


@flow_task("compress.ArchiveCompress")
@spec
class ArchiveCompress(FlowTask):
    from_: TextMap
    algorithm: Algorithm
    compression: Compression | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        paths = {name: scope.storage.path(uri) for name, uri in (await text_map(self.from_, scope)).items()}
        for name in paths:
            if {"", ".."} & set(name.replace("\\", "/").split("/")):
                cause = f"{name[:200]!r} is no name for a file in an archive"
                raise FlowmillError("bad-value", cause, "write it like reports/june.csv", self.at)

        def fill(target: BinaryIO) -> None:
            with _packing(target, self.compression) as packed:
                (_write_tar if self.algorithm == "TAR" else _write_zip)(packed, paths)

        name = f"{self.id}.{self.algorithm.lower()}{_ENDINGS[self.compression]}"
        return {"uri": await scope.storage.write(name, fill)}


@flow_task("compress.ArchiveDecompress")
@spec
class ArchiveDecompress(FlowTask):
    """A member's name is only a key of the output `files`, and never a path on disk. Links are left out."""

    from_: Text
    algorithm: Algorithm
    compression: Compression | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        unpacking, files = Unpacking(scope.storage.path(await scope.text(self.from_)), self.compression, scope), {}
        read = unpacking.tar if self.algorithm == "TAR" else unpacking.zip
        with unpacking.opened() as stream:
            members = read(stream)
            while member := await asyncio.to_thread(next, members, None):
                with closing(member[1]) as source:
                    files[member[0]] = await scope.storage.write(member[0], partial(unpacking.copy, source))
        return {"files": files}


class Unpacking:
    """Keeps what comes out of one file within the limits."""

    def __init__(self, path: Path, compression: Compression | None, scope: FlowScope) -> None:
        self._path, self._compression = path, compression
        self._most_mb, self._written = scope.services.settings.max_download_mb, 0

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        opener = import_module(_MODULES[self._compression]).open if self._compression else open
        with opener(self._path, "rb") as stream:
            yield stream

    def zip(self, stream: BinaryIO) -> Iterator[tuple[str, IO[bytes]]]:
        from zipfile import ZipFile

        from flowmill.files.packing import members

        with self._explained(), ZipFile(stream) as archive:
            found = members(archive, self._path.name, self._path.stat().st_size, as_named=True)
            self._allow(sum(member.file_size for member in found.values()), len(found))
            yield from ((name, archive.open(member)) for name, member in found.items())

    def tar(self, stream: BinaryIO) -> Iterator[tuple[str, IO[bytes]]]:
        import tarfile

        from flowmill.files.packing import MOST_MEMBERS

        with self._explained():
            stream.read(1)  # tarfile would hide why this fails, and try the broken decompressor again
            stream.seek(0)
        with self._explained(), tarfile.open(fileobj=stream, mode="r:*") as archive:
            # A tar has no table of contents, so it is read through once before anything is written.
            size = files = 0
            for entries, member in enumerate(archive, 1):
                size, files = size + member.size, files + member.isfile()
                self._allow(size, files if entries <= MOST_MEMBERS else entries)
            for member in archive:
                if member.isfile() and (source := archive.extractfile(member)):
                    yield member.name.removeprefix("./"), source

    def copy(self, source: IO[bytes], target: BinaryIO) -> None:
        while True:
            with self._explained():
                block = source.read(2**20)
            if not block:
                return
            self._written += len(block)
            self._allow(self._written)
            target.write(block)

    def _allow(self, size: int, count: int = 1) -> None:
        if count > MOST_FILES or size > self._most_mb * 2**20:
            cause = f"{self._path.name} holds over {MOST_FILES:,} files or {self._most_mb} MB"
            raise TooLarge("result-too-large", cause, "split it, or raise max-download-mb")

    def _explained(self) -> AbstractContextManager[None]:
        from lzma import LZMAError
        from tarfile import TarError

        from flowmill.files.packing import unpacking

        return unpacking(self._path.name, TarError, LZMAError, OSError)


def _packing(target: BinaryIO, compression: Compression | None) -> AbstractContextManager[Any]:
    from flowmill.files.packing import packed

    if compression in (None, "GZIP"):
        return packed(target, compression and "gzip", "")
    return closing(import_module(_MODULES[compression]).open(target, "wb"))


def _write_zip(stream: BinaryIO, paths: dict[str, Path]) -> None:
    from flowmill.files.packing import zipping
    from flowmill.files.rows.output import Sink

    forward: Any = Sink(stream)  # a compressed stream cannot go back
    with zipping(forward) as add:
        for name, path in paths.items():
            with path.open("rb") as source, add(name) as member:
                copy_stream(source, member)


def _write_tar(stream: BinaryIO, paths: dict[str, Path]) -> None:
    import tarfile

    with tarfile.open(fileobj=stream, mode="w|") as archive:
        for name, path in paths.items():
            member, status = tarfile.TarInfo(name), path.stat()
            member.size, member.mtime = status.st_size, int(status.st_mtime)
            with path.open("rb") as source:
                archive.addfile(member, source)
