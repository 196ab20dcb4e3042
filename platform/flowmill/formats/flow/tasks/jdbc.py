"""`jdbc.*`: SQL, on a database that a JDBC URL names."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from itertools import count
from typing import TYPE_CHECKING, Any, ClassVar

from flowmill.connectors.scripts.folder import Folder
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.engine.attempt import Attempt
from flowmill.expressions.pebble import read_ion
from flowmill.formats.flow.base import Dynamic, FlowScope, FlowTask, Text, flow_task, spec
from flowmill.formats.flow.places import place
from flowmill.formats.flow.tasks.fetching import Fetching
from flowmill.formats.flow.tasks.scripts_files import Texts, texts

if TYPE_CHECKING:
    from flowmill.connectors import sql

DATABASES = ("postgresql", "mysql", "mariadb", "sqlite")
# JDBC's own parameters. Those that matter here are translated; the rest tune a driver that is not used.
_RENAMED = {"ApplicationName": "application_name", "sslMode": "sslmode"}
_IGNORED = {"allowMultiQueries", "connectionTimeZone", "allowPublicKeyRetrieval", "characterEncoding"}
_IGNORED |= {"rewriteBatchedStatements", "useLegacyDatetimeCode"}
_IGNORED |= {"reWriteBatchedInserts", "serverTimezone", "useCursorFetch", "useUnicode", "autoReconnect", "stringtype"}
_SSL_MODES = {"disabled": "disable", "preferred": "prefer", "allow": "prefer", "required": "require"}
_SSL_MODES |= {"verify-identity": "verify-full"}


@spec
class JdbcTask(FlowTask):
    inert = (*FlowTask.inert, "fetchSize", "autoCommit", "chunk")

    url: Text | None = None
    username: Text | None = None
    password: Text | None = None
    time_zone_id: Text | None = None
    ssl: bool | None = None
    ssl_mode: Text | None = None

    async def target(self, scope: FlowScope) -> tuple[str, Values]:
        """The URL and the options, as the `sql` task would have them."""
        from urllib.parse import parse_qsl

        database = self.type.split(".")[-2]
        url, _, parameters = (await place(self.url, scope)).strip().removeprefix("jdbc:").partition("?")
        options: Values = {_RENAMED.get(key, key): text for key, text in parse_qsl(parameters) if key not in _IGNORED}
        for key in ("ssl", "useSSL"):
            if wanted := options.pop(key, None):
                secure = "verify-full" if key == "ssl" else "require"
                options.setdefault("sslmode", secure if wanted.lower() == "true" else "disable")
        if schema := options.pop("currentSchema", None):
            options["options"] = f"-c search_path={schema}"
        if self.ssl:
            options.setdefault("sslmode", "verify-full")
        given = {"username": self.username, "password": self.password, "sslmode": self.ssl_mode}
        if database not in ("sqlite", "duckdb"):
            options |= {key: await scope.text(value) for key, value in given.items() if value}
        if self.time_zone_id and database in ("postgresql", "duckdb"):
            options["timezone"] = await scope.text(self.time_zone_id)
        if mode := options.get("sslmode", "").lower().replace("_", "-"):
            options["sslmode"] = _SSL_MODES.get(mode, mode)
        return url or f"{database}:", options

    def batches(self, url: str, query: "sql.Query", attempt: Attempt, scope: FlowScope) -> Any:
        from flowmill.files import Access
        from flowmill.tasks.places import admitter

        access = Access(lambda _: {}, attempt, admit=admitter(attempt, scope.services, self.at))
        return aclosing(scope.services.sql.query(url, query, access))


@flow_task(*(f"jdbc.{name}.Query" for name in DATABASES))
@spec
class Query(JdbcTask, Fetching):
    aliases: ClassVar = {"afterSQL": "after_sql"}
    every_result: ClassVar[bool] = False

    sql: Text
    parameters: Dynamic | None = None
    after_sql: Text | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        return await self.outputs(await scope.text(self.sql), None, attempt, scope)

    async def outputs(self, text: str, folder: Folder | None, attempt: Attempt, scope: FlowScope) -> Values:
        from flowmill.connectors import sql
        from flowmill.connectors.sql.base import RESULT_END

        url, options = await self.target(scope)
        values = await scope.mapping(self.parameters) if self.parameters else None
        if after := await scope.text(self.after_sql):
            text += f"\n;{after}"
        apart = self.every_result or bool(after)
        query = sql.Query(text, values, options, every_result=apart, folder=folder.path if folder else None)

        async def call() -> Values:
            async with self.batches(url, query, attempt, scope) as source:
                results = []
                # The first batch of each result is taken here, and the rest by whoever reads that result.
                async for first in source:

                    async def result(batch: Any = first) -> AsyncIterator[Any]:
                        while batch is not None and batch is not RESULT_END:
                            yield batch
                            batch = await anext(source, None)

                    results.append(await self.fetched(result(), scope))
            outputs = {"outputs": list(filter(None, results))} if self.every_result else next(iter(results), {})
            return outputs | await self.files(folder, scope)

        return await attempt.once([url, text, values], call)

    async def files(self, folder: Folder | None, scope: FlowScope) -> Values:
        """Outputs for the files that the query made."""
        return {}


@flow_task(*(f"jdbc.{name}.Queries" for name in DATABASES))
@spec
class Queries(Query):
    inert = (*Query.inert, "transaction")
    every_result: ClassVar[bool] = True


@flow_task(*(f"jdbc.{name}.Batch" for name in DATABASES))
@spec
class Batch(JdbcTask):
    """Runs `sql` for each row of an Ion file, whose values take the places of its question marks."""

    from_: Text
    sql: Text
    columns: Texts | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        from flowmill.connectors import sql
        from flowmill.connectors.sql.statements import numbered

        url, options = await self.target(scope)
        uri, text, columns = await scope.text(self.from_), await scope.text(self.sql), await texts(self.columns, scope)
        text, marks = numbered(text)
        rows, order = count(), list(columns)

        def values(row: Any) -> Values:
            number = next(rows) + 1
            if isinstance(row, dict):
                order[:] = order or row  # the first row's, since a later one may have its keys in another
                row = [row[name] for name in order if name in row] if columns or len(row) == len(order) else None
            if not isinstance(row, list) or len(row) != marks:
                cause = f"row {number} does not have one value for each of the {marks} question marks"
                raise FlowmillError("bad-row", cause, "list the values to use in `columns`", self.at)
            return {f"p{index}": value for index, value in enumerate(row)}

        async def call() -> Values:
            with scope.storage.path(uri).open("rb") as file:
                query = sql.Query(text, options=options, repeats=map(values, read_ion(file)))
                async with self.batches(url, query, attempt, scope) as batches:
                    async for _ in batches:
                        pass
            return {"rowCount": next(rows), "updatedCount": query.facts["affected"]}

        return await attempt.once([url, text, uri, columns], call)
