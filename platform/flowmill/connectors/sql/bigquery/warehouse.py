"""What a task can have BigQuery do."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any

import pyarrow as pa
from google.cloud.bigquery import TableReference

from flowmill.access.network import Network
from flowmill.connectors.sql.base import Address, Batch, Load, Query
from flowmill.connectors.sql.bigquery import configs
from flowmill.connectors.sql.bigquery.connection import Connection
from flowmill.connectors.sql.bigquery.credentials import login
from flowmill.connectors.sql.bigquery.jobs import Job, Jobs, Task, facts
from flowmill.connectors.sql.bigquery.options import Options, read_options
from flowmill.connectors.sql.bigquery.sqltext import STANDARD, bind
from flowmill.connectors.sql.bigquery.tables import PROJECT, Tables
from flowmill.connectors.sql.bigquery.values import columns, json_lines, widened
from flowmill.core.codec import Values
from flowmill.core.ids import derived_id, new_id
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings

PAGE_ROWS = 20_000
DRAFT_DAYS = 1

Fill = Callable[[TableReference, Options], Awaitable[Job]]


class Warehouse:
    """For one attempt at one task. But for `query` and `load_rows`, each method gives the task's result."""

    def __init__(self, address: Address, settings: Settings, network: Network, task: Task) -> None:
        project, dataset = address.host, address.path.rstrip("/")
        if not (re.fullmatch(PROJECT, project) and re.fullmatch(r"\w*", dataset)):
            raise FlowmillError("bad-url", "this is not BigQuery's URL", "write bigquery://project/dataset")
        self._task, self._options = task, read_options(address.options)
        self._dataset = {"projectId": project, "datasetId": dataset} if dataset else None
        payer = _payer(self._options.billing_project, task) or project
        self._connection = Connection(payer, login(project, address.login, settings, network), network)
        self._client, self._tables = self._connection.client, Tables(self._connection, project, dataset)
        self._start_query = partial(self._client.query, job_retry=None)
        labels = {str(key): str(text) for key, text in (self._options.labels or {}).items()}
        self._jobs = Jobs(self._connection, task, self._options.location, labels, wait=self._options.wait)

    def close(self) -> None:
        self._connection.close()

    async def query(self, query: Query, *, with_rows: bool | None = None) -> AsyncGenerator[Batch, None]:
        """Unless `with_rows` says otherwise, rows that go to a table stay there."""
        options = self._options
        text, values = bind(query.text, query.values, legacy=options.legacy)
        if query.export and (options.dry_run or options.view or options.table or not options.wait):
            cause = "with `table`, `view`, `dry-run` or `wait: false` the query gives no rows to write"
            raise FlowmillError("bad-option", cause, "remove `to`")
        if not (options.table or options.view) and (options.where or options.expires_days):
            raise FlowmillError("bad-option", "`where` and `expires-days` are about a destination", "add `table`")

        async def start(table: TableReference | None, options: Options) -> Job:
            return await self._jobs.run(
                self._start_query, configs.for_query(options, values, self._dataset, table), text
            )

        if options.dry_run:
            query.facts.update(await self._dry_run(text, values))
        elif options.view:
            query.facts.update(await self._view(options.view, text, values))
        else:
            table = options.table
            job = await (self._write(table, start, options, query.values) if table else start(None, options))
            query.facts.update(self._facts(job, table))
            if options.wait and (not table if with_rows is None else with_rows):
                async for batch in self._rows(job, as_arrow=query.export):
                    yield batch

    async def load_rows(self, load: Load, batches: AsyncIterator[Batch]) -> int:
        """Through a file on disk, so that BigQuery gets all of the rows or none."""
        old, schema = await self._tables.find(self._tables.named(load.table)), None

        def spool(batch: Batch) -> int:
            nonlocal schema
            schema = None if old else widened(schema, batch)
            file.write(json_lines(batch if isinstance(batch, list) else batch.to_pylist()))
            return len(batch)

        async def start(table: TableReference, options: Options) -> Job:
            config = configs.for_load(options, "rows.jsonl", guess_columns=False)
            config.schema = old.schema if old else columns(schema or ())
            if old and options.mode == "replace" and not load.where:
                config.write_disposition = "WRITE_TRUNCATE_DATA"  # which keeps the table's keys and policies
            return await self._upload(file, table, config, [str(table), options.mode, load.key or new_id()])

        with TemporaryFile(dir=self._task.folder()) as file:
            count = sum([await asyncio.to_thread(spool, batch) async for batch in batches])
            if old or schema:
                await self._write(
                    load.table, start, replace(self._options, mode=load.mode, where=load.where), load.values
                )
        return count

    async def load(self, source: list[str] | IO[bytes], name: str, to: str, values: Values | None = None) -> Values:
        """From `gs://` URLs, or from an open file. `name` tells the format, and one file from another."""
        old = await self._tables.find(self._tables.named(to))

        async def start(table: TableReference, options: Options) -> Job:
            fits_old = old is not None and (self._options.mode != "replace" or bool(self._options.where))
            config = configs.for_load(options, name, guess_columns=not fits_old)
            if old and self._options.where and config.source_format in ("CSV", "NEWLINE_DELIMITED_JSON"):
                config.schema = config.schema or old.schema
            # Not by its configuration, which changes once the job has made the table.
            known_by = [str(table), name, source if isinstance(source, list) else None, repr(options)]
            if isinstance(source, list):
                return await self._jobs.run(self._client.load_table_from_uri, config, source, table, name=known_by)
            return await self._upload(source, table, config, known_by)

        return self._facts(await self._write(to, start, self._options, values), to)

    async def copy(self, sources: list[str], to: str, values: Values | None = None) -> Values:
        tables = [self._tables.named(name) for name in sources]

        async def start(table: TableReference, options: Options) -> Job:
            return await self._jobs.run(self._client.copy_table, configs.for_copy(options), tables, table)

        return self._facts(await self._write(to, start, self._options, values), to)

    async def export(self, table: str, urls: list[str]) -> Values:
        if not urls or not all(url.startswith("gs://") for url in urls):
            raise FlowmillError(
                "bad-url", "BigQuery exports only to gs://", "for another place, give a `sql` task `to`"
            )
        config = configs.for_export(self._options, urls[0])
        job = await self._jobs.run(self._client.extract_table, config, self._tables.named(table), urls)
        counts = job.destination_uri_file_counts or [0] * len(urls)
        files = [url.replace("*", f"{n:012}") for url, count in zip(urls, counts, strict=True) for n in range(count)]
        return facts(job) | {"files": files, "counts": counts}

    async def wait(self, jobs: list[str]) -> Values:
        return {"jobs": [facts(job) for job in await self._jobs.wait_for(jobs)]}

    async def _write(self, name: str, fill: Fill, options: Options, values: Values | None) -> Job:
        table = self._tables.named(name)
        if "$" in table.table_id and (options.where or options.expires_days):
            cause = "`where` and `expires-days` act on a whole table, and this names a partition"
            raise FlowmillError("bad-option", cause, "remove the option, or the $ and what follows it")
        job = await (self._replace_where(table, fill, options, values) if options.where else fill(table, options))
        if options.expires_days:
            await self._tables.expire(table, job.ended, options.expires_days)
        return job

    def _facts(self, job: Job, table: str | None) -> Values:
        return facts(job) | ({"table": str(self._tables.named(table))} if table else {})

    async def _replace_where(self, table: TableReference, fill: Fill, options: Options, values: Values | None) -> Job:
        """The new rows go to a draft table, and from there into `table` in one transaction with the delete."""
        where, used = bind(options.where or "", values)
        key = derived_id(self._task.idempotency_key, str(table), str(self._task.round))
        draft = self._tables.named(f"{table.project}.{table.dataset_id}.flowmill_draft_{key}")
        job = await fill(draft, replace(options, mode="replace"))
        # If it has gone, an earlier attempt ended the transaction, and that job is found again by its name.
        if filled := await self._tables.find(draft):
            await self._tables.expire(draft, datetime.now(UTC), DRAFT_DAYS)
        names = ", ".join(STANDARD.name(column.name) for column in filled.schema) if filled else "*"
        target, source = STANDARD.name(str(table)), STANDARD.name(str(draft))
        script = (
            f"CREATE TABLE IF NOT EXISTS {target} AS SELECT * FROM {source} LIMIT 0;\nBEGIN TRANSACTION;\n"
            f"DELETE FROM {target} WHERE (\n{where}\n);\n"
            f"INSERT INTO {target} ({names}) SELECT {names} FROM {source};\nCOMMIT TRANSACTION;"
        )
        config = configs.for_query(Options(priority=options.priority, max_bytes=options.max_bytes), used, self._dataset)
        await self._jobs.run(self._start_query, config, script, name=[str(draft), job.job_id, where, repr(used)])
        await self._tables.drop(draft)
        return job

    async def _upload(self, file: IO[bytes], table: TableReference, config: Any, known_by: Any) -> Job:
        def start(retry: Any, **keys: Any) -> Job:
            return self._client.load_table_from_file(file, table, rewind=True, num_retries=3, **keys)

        return await self._jobs.run(start, config, name=known_by)

    async def _dry_run(self, text: str, values: Values) -> Values:
        config = configs.for_query(replace(self._options, cache=False), values, self._dataset)
        config.dry_run = True
        job = await self._connection.call(self._client.query, text, config, location=self._options.location)
        found = [{"name": column.name, "type": column.field_type} for column in job.schema or ()]
        return {"bytes": job.total_bytes_processed, "columns": found}

    async def _view(self, name: str, text: str, values: Values) -> Values:
        options, view = self._options, self._tables.named(name)
        if values:
            cause = "a view has no parameters, so no value can be bound"
            raise FlowmillError("bad-sql", cause, "write to a `table`, or filter where the view is read")
        await self._task.settle()
        await self._tables.set_view(view, configs.dialect(options) | {"query": text}, replace=options.mode != "create")
        if options.expires_days:
            await self._tables.expire(view, datetime.now(UTC), options.expires_days)
        return {"table": str(view)}

    async def _rows(self, job: Job, *, as_arrow: bool) -> AsyncIterator[Batch]:
        rows = await self._connection.call(job.result, page_size=PAGE_ROWS, job_retry=None)
        if not rows.total_rows:
            if as_arrow and rows.schema:
                empty = await self._connection.run(partial(rows.to_arrow, create_bqstorage_client=False))
                yield pa.RecordBatch.from_pylist([], empty.schema)
            return
        names = [column.name for column in rows.schema]
        if as_arrow:
            pages = iter(rows.to_arrow_iterable())
        else:
            pages = ([dict(zip(names, row, strict=True)) for row in page] for page in rows.pages)
        while (batch := await self._connection.run(partial(next, pages, None))) is not None:
            yield batch


def _payer(given: object, task: Task) -> str | None:
    """A map gives the Google project that pays for each of ours."""
    if isinstance(given, dict):
        ours = task.run.labels.get("system.project")
        if not (given := given.get(ours) or given.get("*")):
            cause = f"`billing-project` names no Google project for {ours or 'a run without a project'}"
            raise FlowmillError("bad-option", cause, "add it to the map, or add '*' for all others")
    if given is not None and not re.fullmatch(PROJECT, str(given)):
        raise FlowmillError("bad-option", f"{given!r:.60} is not a Google project's id", "write it like my-project-123")
    return None if given is None else str(given)
