"""The `sql` task."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Problem
from flowmill.engine.attempt import Attempt
from flowmill.tasks.base import Task, TaskScope, task
from flowmill.tasks.spec import Spec, Text, spec

if TYPE_CHECKING:
    from flowmill.connectors.sql import Batch, Query
    from flowmill.files import Access


@spec
class SqlConfig(Spec):
    closed: ClassVar = True

    url: Text
    """The database, such as `sqlite:shop.db` or `postgresql://host/name`."""
    query: str
    """One or more statements, never an expression. `:x` is the input `x` as a value, and `{x}` as a name."""
    options: Text | None = None
    """For the connection, such as `sslmode`."""
    to: Text | None = None
    """A file or a table that takes the rows."""
    mode: Literal["append", "replace", "create"] | None = None
    """For `to`. By default a file is replaced, and a table appended to."""
    where: str | None = None
    """With `replace` on a table: the SQL condition of the rows to replace."""
    format: str | None = None
    """Of the file in `to`, where its name does not tell."""
    delimiter: str | None = None
    """Between the cells of a CSV."""
    header: bool | None = None
    """Whether a CSV's first line names its columns."""
    guard: bool | None = None
    """With false, a CSV gets no apostrophe before cells that a spreadsheet would take for formulas."""

    def problems(self) -> Iterable[Problem]:
        for key in ("mode", "where", "format", "delimiter", "header", "guard"):
            if not self.to and getattr(self, key) is not None:
                yield Problem("bad-value", f"`{key}` is about the place that rows go to", "add `to`", self.at)
        if self.where is not None and self.mode != "replace":
            yield Problem("bad-value", "`where` picks the rows to replace", "add `mode: replace`", self.at)


@task("sql")
@spec
class SqlTask(Task):
    """Run SQL. The result holds `rows`, or with `to` the `file` that took them; also `count` and `affected`.

    Example:
        type: sql
        name: load
        config: {url: "sqlite:shop.db", query: "select * from orders where id > :mark"}
        inputs: {mark: "$.get('mark')"}
        outputs: {orders: "$['rows']"}
    """

    config: SqlConfig

    async def run(self, attempt: Attempt, scope: TaskScope) -> Values:
        from flowmill.connectors.sql import Query
        from flowmill.files import Access
        from flowmill.tasks.places import admitter, check_places

        config = self.config
        url, options, to = given = [
            part and part(scope.state, scope) for part in (config.url, config.options, config.to)
        ]
        if not isinstance(url, str) or (config.to and not (to and isinstance(to, str))):
            raise FlowmillError("bad-url", "`url` and `to` must be text", "check their expressions", config.at)
        if not isinstance(options or {}, dict):
            raise FlowmillError("bad-value", "`options` must be a map", "write {name: value}", config.at)
        query = Query(config.query, scope.inputs, options or {})
        access = Access(scope.variables, attempt, admit=admitter(attempt, scope.services, config.at))

        async def call() -> Values:
            await check_places(config, attempt, scope, writes=["url", "to"])
            if to:
                return await self._export(url, query, to, access, scope) | query.facts
            rows = await scope.services.sql.rows(url, query, access)
            return {"rows": rows, "count": len(rows), **query.facts}

        return await attempt.once([given, config.query, scope.inputs], call)

    async def _export(self, url: str, query: "Query", to: str, access: "Access", scope: TaskScope) -> Values:
        from flowmill.connectors.sql import is_table_url
        from flowmill.connectors.sql.statements import may_change_rows
        from flowmill.connectors.sql.values import for_file
        from flowmill.files.export import Layout, write_rows
        from flowmill.files.rows.formats import for_writing

        config, sql = self.config, scope.services.sql

        async def to_table(batches: AsyncIterator["Batch"]) -> Values:
            # If a crash undid a query that moves rows, they must be loaded again: they may not be the same ones.
            key = "" if may_change_rows(config.query) else access.caller.idempotency_key
            how: dict[str, Any] = {"mode": config.mode or "append", "where": config.where, "values": scope.inputs}
            return {"count": await sql.load(to, batches, access, key=key, **how)}

        async def to_file(batches: AsyncIterator["Batch"]) -> Values:
            if config.where is not None:
                raise FlowmillError("bad-value", "`where` is for a table, and `to` is a file", "remove it", config.at)
            layout = Layout(format=config.format, delimiter=config.delimiter, header=config.header, guard=config.guard)
            form = for_writing(to, layout).format
            batches = (await asyncio.to_thread(for_file, batch, form) async for batch in batches)
            written = await write_rows(scope.services.files, to, access, batches, layout, config.mode or "replace")
            return {"file": written.url, "count": written.rows}

        return await sql.export(url, query, access, to_table if is_table_url(to) else to_file, to)
