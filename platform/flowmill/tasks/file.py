"""The `file` task."""

import re
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from flowmill.core.codec import Values
from flowmill.core.ids import derived_id
from flowmill.core.problem import FlowmillError, NotFound, Problem
from flowmill.engine.attempt import Attempt
from flowmill.tasks.base import Task, TaskScope, task
from flowmill.tasks.places import CLIMBS, check_places
from flowmill.tasks.spec import Spec, Text, refusal, spec

if TYPE_CHECKING:
    from flowmill.connectors.sql import Mode
    from flowmill.files import Access, Source
    from flowmill.files.rows import Layout
    from flowmill.files.transfer import Item, Made

CUTS = ("rows", "bytes", "parts")
TAKEN = {
    "read": ("reading",),
    "list": (),
    "delete": (),
    "write": ("to", "mode", "where"),
    "copy": ("to", "mode", "where", "reading"),
    "split": ("to", "mode", "reading", *CUTS),
}
"""By action, the keys that it takes among those that would mislead if they were ignored."""


@spec
class LayoutSpec(Spec):
    closed: ClassVar = True

    format: Literal["csv", "tsv", "json", "jsonl", "xml", "avro", "parquet", "ion", "xlsx", "text"] | None = None
    """By default, as the file's name tells."""
    compression: Literal["gzip", "zip", "none"] | None = None
    """By default, as the file's name tells."""
    delimiter: str | None = None
    """Between the cells of a CSV. By default it is found in reading, and `,` in writing."""
    header: bool | None = None
    """Whether a CSV's first line names its columns."""
    charset: str | None = None
    """Of CSV, XML and text, such as `cp1252`. By default UTF-8."""
    quote: str = '"'
    """The character around a CSV's cells."""
    quote_all: bool = False
    """In writing a CSV, quote every cell."""
    line_end: Literal["\n", "\r\n"] | None = None
    """In writing a CSV. By default `\\r\\n`."""
    skip: int = 0
    """Lines at the top of a CSV that are not read."""
    guard: bool | None = None
    """With false, a CSV gets no apostrophe before cells that a spreadsheet would take for formulas."""
    root: str | None = None
    """In XML, the element around the rows."""
    element: str | None = None
    """In XML, the element of one row."""
    schema: Any = None
    """For writing Avro. By default it is made from the rows."""

    def layout(self) -> "Layout":
        from flowmill.files.rows import Layout
        from flowmill.files.rows.formats import checked

        return checked(Layout(**{name: getattr(self, name) for name in Layout._fields if name != "columns"}))

    def problems(self) -> Iterable[Problem]:
        return refusal(self.at, self.layout)


@spec
class FileConfig(LayoutSpec):
    aliases: ClassVar = {"from": "source"}

    action: Literal["read", "write", "list", "copy", "split", "delete"]
    source: Text
    """A path or URL of a file, a folder or a glob. For `write`: the rows, text or bytes."""
    to: Text | None = None
    """A file, a folder if it ends in `/`, or a table."""
    mode: Literal["replace", "append", "create"] | None = None
    """What to do if `to` exists. `create` fails then."""
    where: str | None = None
    """With `replace` on a table: the SQL condition of the rows to replace."""
    reading: LayoutSpec | None = None
    """For `copy` and `split`: the layout of the source alone."""
    rows: Text | None = None
    """For `split`: rows in each part."""
    bytes: Text | None = None
    """For `split`: the size of each part, such as `10MB`."""
    parts: Text | None = None
    """For `split`: how many equal parts."""

    def problems(self) -> Iterable[Problem]:
        yield from super().problems()
        action = self.action
        for key in ("to", "mode", "where", "reading", *CUTS):
            if getattr(self, key) is not None and key not in TAKEN[action]:
                yield Problem("bad-value", f"`{action}` takes no `{key}`", "remove it, or change `action`", self.at)
        if action in ("write", "copy") and self.to is None:
            yield Problem("missing-key", f"`{action}` needs `to`", "name a file, or a table's URL", self.at)
        if action == "split" and sum(getattr(self, key) is not None for key in CUTS) != 1:
            yield Problem("bad-value", "`split` needs one of `rows`, `bytes` and `parts`", "give just one", self.at)
        if action == "split" and self.mode == "append":
            yield Problem("bad-value", "parts cannot be appended to", "use replace or create", self.at)


@task("file")
@spec
class FileTask(Task):
    """Read, write, list, copy, split or delete files. The result holds `files`, and for `read` also `rows` or `text`.

    Example:
        type: file
        name: convert
        config: {action: copy, from: "sftp://example.com/in/*.csv", to: s3://lake/orders.parquet}
        outputs: {loaded: "$['count']"}
    """

    config: FileConfig

    async def run(self, attempt: Attempt, scope: TaskScope) -> Values:
        work = _Work(self.config, attempt, scope)
        if self.config.action in ("read", "list"):
            await attempt.settle()
            return await work.do()
        named = None if self.config.action == "write" else work.source
        return await attempt.once([self.config.action, named, work.to], work.do)


class _Work:
    """One attempt, with its expressions evaluated."""

    def __init__(self, config: FileConfig, attempt: Attempt, scope: TaskScope) -> None:
        from flowmill.files import Access
        from flowmill.files.transfer import Transfer

        self._config, self._attempt, self._scope = config, attempt, scope
        self._files, self._access = scope.services.files, Access(scope.variables, attempt)
        self.source = config.source(scope.state, scope)
        self.to = _url(config.to(scope.state, scope), "to") if config.to else ""
        layout, reading = config.layout(), config.reading.layout() if config.reading else None
        self._transfer = Transfer(self._files, self._access, layout, reading, config.mode or "replace")

    async def do(self) -> Values:
        reads = [] if self._config.action == "write" else ["source"]
        await check_places(self._config, self._attempt, self._scope, reads=reads, writes=["to"])
        result: Values = await getattr(self, f"_{self._config.action}")()
        return result

    async def _list(self) -> Values:
        listed, item = await self._listed(), self._transfer.item
        return _result([source._asdict() | {"name": item(pattern, source).name} for pattern, source in listed])

    async def _read(self) -> Values:
        from flowmill.files.reading import read_whole

        items = await self._items()
        megabytes = self._scope.services.settings.max_result_mb
        return {"files": [item.url for item in items], **await read_whole(self._transfer, items, megabytes)}

    async def _write(self) -> Values:
        from flowmill.files.export import write_rows
        from flowmill.files.rows.formats import format_of
        from flowmill.files.rows.output import write_text
        from flowmill.files.rows.table import in_batches
        from flowmill.files.transfer import Made

        content, layout, is_table = self.source, self._transfer.options, self._is_for_table()
        if isinstance(content, list | tuple | dict):
            rows = [content] if isinstance(content, dict) else list(content)
            if is_table:
                return await self._load(_each(in_batches(rows)))
            done = await write_rows(self._files, self.to, self._access, in_batches(rows), layout, self._transfer.mode)
            return _made([Made(done.url, done.size, done.rows)])
        format = layout.format or format_of(self.to)
        if isinstance(content, bytes) and not is_table:
            return _made([await self._transfer.put(self.to, layout, lambda stream: stream.write(content))])
        if not isinstance(content, str):
            kind = "nothing" if content is None else f"a {type(content).__name__}"
            raise FlowmillError("bad-value", f"`from` gave {kind}, not rows or text", "give a list; [] for no rows")
        names_file = format not in (None, "text") and re.fullmatch(r"[^\s,;{<]+", content) and format_of(content)
        if is_table or names_file or format in ("parquet", "avro", "xlsx"):
            raise FlowmillError(
                "bad-value", "`from` gave text, not rows", "to take rows from a file, use `action: copy`"
            )
        return _made([await self._transfer.put(self.to, layout, lambda stream: write_text(stream, layout, [content]))])

    async def _copy(self) -> Values:
        is_table, items = self._is_for_table(), await self._items()
        if not is_table:
            made = await self._transfer.copy(items, self.to)
            return _made(made) | {"sources": [item.url for item in items]}
        # A glob that matches nothing today must not empty the table.
        loaded = await self._load(self._transfer.batches(items)) if items else _result([]) | {"count": 0}
        return loaded | {"sources": [item.url for item in items]}

    async def _split(self) -> Values:
        from flowmill.files.parts import Cut, split
        from flowmill.files.splitting import parse_size

        key = next(key for key in CUTS if getattr(self._config, key) is not None)
        given = getattr(self._config, key)(self._scope.state, self._scope)
        number = parse_size(given) if key == "bytes" else int(given) if str(given).isdecimal() else 0
        if number < 1:
            raise FlowmillError("bad-value", f"`{key}` is {given!r}", "give a whole number, 1 or more")
        to = self.to or f"{self._attempt.folder()}/{derived_id(self._attempt.idempotency_key, 'parts')}/"
        cut, items = Cut(*(number if each == key else None for each in CUTS)), await self._items()
        return _made(await split(self._transfer, items, to, cut)) | {"sources": [item.url for item in items]}

    async def _delete(self) -> Values:
        """A value must not widen what is deleted, so only a wildcard written in the definition counts."""
        written, doomed = str(self._config.written.get("from")), dict[str, "Source"]()
        for pattern in self._patterns():
            try:
                found = await self._files.list(pattern, self._access)
            except NotFound:
                continue
            is_exact = len(found) == 1 and await self._files.exists(pattern, self._access)
            is_written = 0 < _wildcards(pattern) <= _wildcards(written)
            if found and not is_exact and not is_written:
                fix = 'to delete several files, write the wildcard in `from` itself, as in old/** or f"{$.(folder)}/*"'
                raise FlowmillError("not-a-file", f"{pattern[:200]!r} is not the name of one file", fix)
            doomed |= {source.url: source for source in found}
        for source in doomed.values():
            await self._files.delete(source, self._access)
        return _result([{"url": source.url, "size": source.size} for source in doomed.values()])

    def _is_for_table(self) -> bool:
        from flowmill.connectors.sql import is_table_url

        if not (is_table := is_table_url(self.to)) and self._config.where:
            raise FlowmillError("bad-value", "`where` is for a table", "end `to` with ?table=NAME, or remove it")
        return is_table

    async def _load(self, batches: AsyncGenerator[Any]) -> Values:
        count = await load_table(self.to, batches, self._config.mode, self._config.where, self._access, self._scope)
        return _result([]) | {"count": count}

    def _patterns(self) -> list[str]:
        return [
            _url(each, "from") for each in (self.source if isinstance(self.source, list | tuple) else [self.source])
        ]

    async def _listed(self) -> list[tuple[str, "Source"]]:
        found: dict[str, tuple[str, Source]] = {}
        for pattern in self._patterns():
            for source in await self._files.list(pattern, self._access):
                found.setdefault(source.url, (pattern, source))
        return list(found.values())

    async def _items(self) -> list["Item"]:
        return [self._transfer.item(pattern, source) for pattern, source in await self._listed()]


async def load_table(
    url: str, batches: AsyncGenerator[Any], mode: "Mode | None", where: str | None, access: "Access", scope: TaskScope
) -> int:
    """Once, however often the task is resumed. `where` binds the task's inputs."""
    key = access.caller.idempotency_key
    async with aclosing(batches):
        return await scope.services.sql.load(
            url, batches, access, mode=mode or "append", where=where, values=scope.inputs, key=key
        )


def _url(value: Any, key: str) -> str:
    if not isinstance(value, str) or not value:
        cause = f"`{key}` gave {'nothing' if value in (None, '') else f'a {type(value).__name__}'}, not a file's name"
        raise FlowmillError("bad-value", cause, "give a path or URL; to save rows, use `action: write`")
    if CLIMBS.search(value):
        cause = f"`{key}` holds `..`, which could lead out of its folder"
        raise FlowmillError("bad-url", cause, "give the path without it")
    return value


def _wildcards(text: str) -> int:
    return text.count("*") + text.count("?")


async def _each(batches: Iterable[Any]) -> AsyncGenerator[Any]:
    for batch in batches:
        yield batch


def _made(made: list["Made"]) -> Values:
    counts = [each.rows for each in made if each.rows is not None]
    return _result([each._asdict() for each in made]) | {"count": sum(counts) if counts or not made else None}


def _result(details: list[Values]) -> Values:
    return {"files": [each["url"] for each in details], "details": details}
