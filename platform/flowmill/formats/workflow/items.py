"""The items of a `foreach`: a list, or the rows of some files."""

import asyncio
import os
from contextlib import closing
from itertools import islice
from typing import Any, BinaryIO

from flowmill.core.codec import encode
from flowmill.core.problem import FlowmillError
from flowmill.core.run import run_folder
from flowmill.engine.attempt import Attempt
from flowmill.formats.workflow.scope import WorkflowScope
from flowmill.tasks.base import Foreach


async def items_of(foreach: Foreach, attempt: Attempt, scope: WorkflowScope) -> list[Any]:
    items = foreach.value(scope.state, scope)
    is_file = isinstance(items, str) and _names_file(items, foreach, attempt, scope)
    if not (is_file or isinstance(items, list | tuple | None)):
        cause, fix = f"`foreach.value` gave a {type(items).__name__}, not a list", "put one item in [brackets]"
        fix += """, or a file's name in an f-string: f"{$.(path)}\"""" if type(items) is str else ", or use list(...)"
        raise FlowmillError("not-a-list", cause, fix, foreach.value.at)
    limit = foreach.limit(scope.state, scope) if foreach.limit else None
    if limit is not None and (type(limit) is not int or limit < 0):
        raise FlowmillError("bad-value", "`foreach.limit` is not a count", "write a whole number", foreach.at)
    return await _rows(items, foreach, limit, attempt, scope) if is_file else list(items or ())[:limit]


def _names_file(text: str, foreach: Foreach, attempt: Attempt, scope: WorkflowScope) -> bool:
    """A caller who sends text in place of a list must not get to choose a file for us to read."""
    from flowmill.files.local import rehomed

    own = run_folder(attempt.walk.ports.home, attempt.walk.family.root)
    text = rehomed(text, attempt.walk.ports.home) if not scope.is_file_input(text) else text
    is_own = os.path.isabs(text) and "\0" not in text and own.resolve() in (own / text).resolve().parents
    return foreach.value.spells_text or foreach.format is not None or is_own or scope.is_file_input(text)


async def _rows(url: str, foreach: Foreach, limit: int | None, attempt: Attempt, scope: WorkflowScope) -> list[Any]:
    from flowmill.files import Access
    from flowmill.files.rows import Layout, read_rows
    from flowmill.tasks.places import check_places

    await check_places(foreach, attempt, scope, reads=["value"])
    files, access = scope.services.files, Access(scope.variables, attempt)
    megabytes, size = scope.services.settings.max_result_mb, 0
    rows: list[Any] = []

    def take(stream: BinaryIO, name: str) -> None:
        nonlocal size
        reader = read_rows(stream, name, Layout(foreach.format, foreach.delimiter, foreach.header))
        for row in islice(reader, None if limit is None else limit - len(rows)):
            if row.error:
                raise FlowmillError("bad-row", row.error, at=foreach.value.at)
            if (size := size + len(encode(row.value))) > megabytes * 2**20:
                cause = f"the rows of {url[:200]} are over the limit of {megabytes} MB for a `foreach`"
                raise FlowmillError("value-too-large", cause, "use a `batch` task, which streams them")
            rows.append(row.value)

    await attempt.settle()
    for source in await files.list(url, access):
        if len(rows) != limit:
            with closing(await files.open(source, access)) as stream:
                await asyncio.to_thread(take, stream, source.url)
    return rows
