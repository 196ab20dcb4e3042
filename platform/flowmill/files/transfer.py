"""Copying files from any place to any other: as they are, packed or unpacked, or converted."""

import asyncio
import os
import shutil
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any, NamedTuple

from flowmill.core.problem import FlowmillError
from flowmill.files.conversion import Conversion
from flowmill.files.export import batches_from, write_rows
from flowmill.files.packing import BLOCK, ENDINGS, bare, compression_of, inside, members, unpacking, zipping
from flowmill.files.publish import publish, refuse_existing
from flowmill.files.rows import Batch, Layout
from flowmill.files.rows.formats import format_of, unpack
from flowmill.files.service import SMALL, Files
from flowmill.files.source import Access, Source

AT_ONCE = 4
SMALL_AT_ONCE = 16
"""A small file takes little memory, and nearly all its time is spent waiting for a server or a sync."""
RAW = Layout(compression="none")


class Item(NamedTuple):
    """A file to take: one that was listed, or one in a zip."""

    url: str
    name: str
    """Its path from the folder that was named."""
    open: Callable[[], Awaitable[IO[bytes]]]
    is_small: bool = False


class Made(NamedTuple):
    url: str
    size: int
    rows: int | None = None
    """None where only bytes were moved."""


@dataclass(frozen=True)
class Transfer:
    files: Files
    access: Access
    options: Layout
    reading: Layout | None = None
    """As `Conversion.between` takes the two."""
    mode: str = "replace"
    _namers: dict[str, Callable[[Source], str]] = field(default_factory=dict, init=False)

    def item(self, pattern: str, source: Source) -> Item:
        """For a file that listing `pattern` gave."""
        if pattern not in self._namers:
            self._namers[pattern] = self.files.namer(pattern, self.access)
        name = self._namers[pattern](source)
        return Item(source.url, name, partial(self.files.open, source, self.access), source.size <= SMALL)

    async def copy(self, items: list[Item], to: str) -> list[Made]:
        """Into a folder, if `to` ends with a slash. Else into one zip, or one file that takes the rows of all."""
        if to.endswith("/"):
            return await self._into_folder(items, to)
        if not items:
            return []
        is_archive = compression_of(to, self.options.compression) == "zip" and not (
            self.options.format or format_of(to)
        )
        if is_archive and [compression_of(item.name) for item in items] != ["zip"]:
            return [await self._archive(items, to)]
        return [await self._into_file(items, to)]

    async def batches(self, items: list[Item], to: str = "") -> AsyncGenerator[Batch]:
        """The rows of all, read for the file `to`. With none, every option is the source's."""
        for item in items:
            layout = self.conversion(item, to).source if to else self.reading or self.options
            with closing(await item.open()) as stream:
                async for batch in batches_from(stream, item.url, layout):
                    yield batch

    def conversion(self, item: Item, to: str) -> Conversion:
        return Conversion.between(item.name, to, self.options, self.reading)

    def renamed(self, name: str) -> str:
        """With the endings of the format and compression that were asked for."""
        name, format, told = inside(name), self.options.format, format_of(name)
        ending = ENDINGS[self.options.compression] if self.options.compression else name[len(bare(name)) :]
        if format and told != format and (told not in (None, "text") or (self.reading and self.reading.format)):
            return f"{os.path.splitext(bare(name))[0]}.{'txt' if format == 'text' else format}{ending}"
        return bare(name) + ending

    async def _into_folder(self, items: list[Item], folder: str) -> list[Made]:
        unzips = self.options.compression not in (None, "zip")
        zips = {
            item
            for item in items
            if unzips and compression_of(item.name, (self.reading or Layout()).compression) == "zip"
        }
        taken: dict[str, str] = {}
        at_once = SMALL_AT_ONCE if all(item.is_small for item in items) else AT_ONCE
        made = await self._each([item for item in items if item not in zips], folder, taken, at_once)
        for item in filter(zips.__contains__, items):
            made += await self._extract(item, folder, taken)
        return made

    async def _each(self, items: list[Item], folder: str, taken: dict[str, str], at_once: int) -> list[Made]:
        """All names are checked before the first file is written."""
        plan = [(item, folder + self.renamed(item.name)) for item in items]
        for item, url in plan:
            if (other := taken.setdefault(url, item.url)) != item.url:
                raise FlowmillError("bad-name", f"{other} and {item.url} would both be {url}", "copy them apart")
        if self.mode == "create":
            await refuse_existing(self.files, [url for _, url in plan], self.access)
        waiting, made, failures = enumerate(plan), dict[int, Made](), dict[int, Exception]()

        async def work() -> None:
            """After a failure no copy begins, and those under way end."""
            for place, (item, url) in waiting:
                if failures:
                    return
                try:
                    made[place] = await self._into_file([item], url)
                except Exception as error:
                    failures[place] = error

        async with asyncio.TaskGroup() as workers:
            for _ in plan[:at_once]:
                workers.create_task(work())
        if failures:
            raise failures[min(failures)]
        return [made[place] for place in range(len(plan))]

    async def _extract(self, item: Item, folder: str, taken: dict[str, str]) -> list[Made]:
        from zipfile import ZipFile

        # What the zip holds is taken as it is, packed or not.
        options = self.options._replace(compression="gzip" if self.options.compression == "gzip" else None)
        inner = replace(self, options=options, reading=self.reading and self.reading._replace(compression=None))
        above = item.name[: item.name.rfind("/") + 1]
        with (
            closing(await item.open()) as stream,
            unpacking(item.url),
            await asyncio.to_thread(ZipFile, stream) as archive,
        ):
            found = [
                Item(f"{item.url}/{name}", above + name, partial(asyncio.to_thread, archive.open, entry))
                for name, entry in members(archive, item.url, stream.seek(0, os.SEEK_END)).items()
            ]
            return await inner._each(found, folder, taken, 1)

    async def _into_file(self, items: list[Item], to: str) -> Made:
        conversion = self.conversion(items[0], to)
        source, target = conversion
        is_joined = len(items) > 1 or (self.mode == "append" and target.format not in (None, "text"))
        is_zip_of_rows = source.compression == "zip" and source.format is None and target.format not in (None, "text")
        if is_joined and target.format is None:
            fix = "end `to` with / for a folder, with .zip, or with a format such as .csv to join their rows"
            raise FlowmillError("bad-value", f"{len(items)} files cannot be copied to one name", fix)
        if is_joined or is_zip_of_rows or conversion.changes_rows:
            async with aclosing(self.batches(items, to)) as batches:
                written = await write_rows(self.files, to, self.access, batches, target, self.mode)
            return Made(written.url, written.size, written.rows)
        if source.compression == target.compression and self.mode != "append":
            source = target = RAW
        with closing(await items[0].open()) as stream:
            return await self.put(to, target, partial(unpack, stream, items[0].url, source))

    async def _archive(self, items: list[Item], to: str) -> Made:
        loop, names = asyncio.get_running_loop(), [inside(item.name) for item in items]
        if self.mode == "append" or len(set(names)) < len(names):
            cause = "a zip cannot be appended to" if self.mode == "append" else "two of the files have one name"
            raise FlowmillError("bad-value", cause, "make another archive")

        async def opened(item: Item) -> IO[bytes]:
            return await item.open()

        def write(target: IO[bytes]) -> None:
            with zipping(target) as add:
                for item, name in zip(items, names, strict=True):
                    with asyncio.run_coroutine_threadsafe(opened(item), loop).result() as stream, add(name) as member:
                        shutil.copyfileobj(stream, member, BLOCK)

        return await self.put(to, RAW, write)

    async def put(self, to: str, layout: Layout, write: Callable[[Any], object]) -> Made:
        """A file of the bytes that `write` gives, which runs on a thread."""

        def append(file: IO[bytes]) -> None:
            file.seek(0, os.SEEK_END)
            write(file)

        # A replacement fails by itself before much is sent; the other modes first fill a draft.
        find = self.files.locate if self.mode == "replace" else self.files.check_writable
        url = await find(to, self.access)
        layout = Layout(compression=compression_of(to, layout.compression))
        return Made(url, await publish(self.files, url, self.access, self.mode, layout, write, append))
