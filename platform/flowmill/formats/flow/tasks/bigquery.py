"""BigQuery's jobs: query, load, export and copy."""

import json
from contextlib import aclosing, closing
from typing import TYPE_CHECKING, Any, BinaryIO, Literal

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import Dynamic, FlowScope, FlowTask, Text, flow_task, spec
from flowmill.formats.flow.places import check_place
from flowmill.formats.flow.tasks.fetching import Fetching
from flowmill.formats.flow.tasks.scripts_files import Texts, texts

if TYPE_CHECKING:
    from flowmill.connectors.sql.bigquery.warehouse import Warehouse

Disposition = Literal["WRITE_APPEND", "WRITE_TRUNCATE", "WRITE_TRUNCATE_DATA", "WRITE_EMPTY"]


@spec
class BigQueryTask(FlowTask):
    """With no `serviceAccount` it uses the operator's credentials."""

    inert = (*FlowTask.inert, "scopes", "retryAuto", "retryReasons", "retryMessages")

    project_id: Text | None = None
    service_account: Text | None = None
    location: Text | None = None
    labels: Dynamic | None = None

    async def place(self, attempt: Attempt, scope: FlowScope, table: str, options: Values) -> "closing[Warehouse]":
        """In the project of `projectId`, else of the key, else of `table`."""
        from flowmill.connectors.sql.base import Address
        from flowmill.connectors.sql.bigquery import connect

        key, services = await scope.text(self.service_account), scope.services
        project = await scope.text(self.project_id) or _project_of(key)
        project = project or services.settings.environ.get("GOOGLE_CLOUD_PROJECT") or ".".join(table.split(".")[:-2])
        if not project:
            fix = "set `projectId`, or GOOGLE_CLOUD_PROJECT where Flowmill runs"
            raise FlowmillError("missing-project", "the task names no Google project", fix, self.at)
        options = options | {
            "location": await scope.text(self.location) or None,
            "labels": await scope.render(self.labels),
        }
        address = Address("bigquery", project, None, "", "", {"service_account_key": key}, options)
        return connect(address, services.settings, services.network, attempt)


@spec
class WritingTask(BigQueryTask):
    destination_table: Text | None = None
    write_disposition: Disposition | None = None
    create_disposition: Literal["CREATE_IF_NEEDED", "CREATE_NEVER"] | None = None
    schema_update_options: Dynamic | None = None
    time_partitioning_field: Text | None = None
    time_partitioning_type: Literal["HOUR", "DAY", "MONTH", "YEAR"] = "DAY"
    clustering_fields: Dynamic | None = None

    async def job(self, scope: FlowScope, **more: Any) -> Values:
        """The fields of Google's job that these properties stand for."""
        column, clustering = await scope.text(self.time_partitioning_field), await scope.value(self.clustering_fields)
        fields = more | {
            "writeDisposition": self.write_disposition,
            "createDisposition": self.create_disposition,
            "schemaUpdateOptions": await scope.value(self.schema_update_options),
            "timePartitioning": {"type": self.time_partitioning_type, "field": column} if column else None,
            "clustering": {"fields": clustering} if clustering else None,
        }
        return {name: value for name, value in fields.items() if value is not None}


@flow_task("gcp.bigquery.Query")
@spec
class Query(WritingTask, Fetching):
    inert = (*WritingTask.inert, "maxResults")  # the size of a page

    sql: Text
    named_parameters: Dynamic | None = None
    legacy_sql: bool = False
    use_legacy_sql: bool = False
    default_dataset: Text | None = None
    priority: Literal["INTERACTIVE", "BATCH"] = "INTERACTIVE"
    maximum_bytes_billed: Text | None = None
    use_query_cache: bool = True
    allow_large_results: bool | None = None
    flatten_results: bool | None = None
    dry_run: bool = False

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        from flowmill.connectors import sql

        table, dataset = await scope.text(self.destination_table), await scope.text(self.default_dataset)
        project, _, dataset = dataset.rpartition(".")
        default = {"datasetId": dataset} | ({"projectId": project} if project else {}) if dataset else None
        job = await self.job(
            scope,
            defaultDataset=default,
            allowLargeResults=self.allow_large_results,
            flattenResults=self.flatten_results,
        )
        options: Values = {
            "legacy": self.legacy_sql or self.use_legacy_sql,
            "priority": self.priority,
            "cache": self.use_query_cache,
            "job": job,
        }
        options |= {"table": table or None, "mode": "create"}
        options |= {"dry-run": self.dry_run, "max-bytes": await scope.text(self.maximum_bytes_billed) or None}
        query = sql.Query(await scope.text(self.sql), await scope.value(self.named_parameters))
        wants_rows = not self.dry_run and self.fetching() != "NONE"
        with await self.place(attempt, scope, table, options) as place:
            async with aclosing(place.query(query, with_rows=wants_rows)) as batches:
                fetched = await self.fetched(batches, scope)
        if (billed := query.facts.get("bytes-billed")) is not None:
            scope.metric("total.bytes.billed", billed)
        written = dict(zip(("project", "dataset", "table"), query.facts.get("table", "").rsplit(".", 2), strict=False))
        return fetched | _job_id(query.facts) | ({"destinationTable": written} if table and not self.dry_run else {})


@spec
class LoadTask(WritingTask):
    destination_table: Text
    format: Literal["CSV", "JSON", "AVRO", "PARQUET", "ORC"] | None = None
    autodetect: bool | None = None
    schema: Dynamic | None = None
    csv_options: Dynamic | None = None
    avro_options: Dynamic | None = None
    ignore_unknown_values: bool | None = None
    max_bad_records: int | None = None

    async def load(self, source: list[str] | BinaryIO, name: str, attempt: Attempt, scope: FlowScope) -> Values:
        table = await scope.text(self.destination_table)
        csv = await scope.mapping(self.csv_options, typed=True)
        more = {key.replace("NewLines", "Newlines"): value for key, value in csv.items()}
        more |= await scope.mapping(self.avro_options, typed=True)
        more |= {"autodetect": self.autodetect, "schema": await scope.value(self.schema)}
        more |= {"ignoreUnknownValues": self.ignore_unknown_values, "maxBadRecords": self.max_bad_records}
        # As in BigQuery itself, no line is skipped unless asked for, or unless `autodetect` finds a header.
        job = {"skipLeadingRows": None} | await self.job(scope, **more)
        with await self.place(attempt, scope, table, {"format": self.format, "job": job}) as place:
            loaded = await place.load(source, name, table)
        scope.metric("output.rows", loaded["count"] or 0)
        return _job_id(loaded) | {"rows": loaded["count"], "destinationTable": loaded["table"]}


@flow_task("gcp.bigquery.Load")
@spec
class Load(LoadTask):
    from_: Text
    failed_on_empty: bool = True

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        path = scope.storage.path(uri := await scope.text(self.from_))
        if not path.stat().st_size:
            if self.failed_on_empty:
                raise FlowmillError("empty-file", "the file to load is empty", "set `failedOnEmpty: false`", self.at)
            return {"rows": 0}
        with path.open("rb") as file:
            return await self.load(file, uri, attempt, scope)


@flow_task("gcp.bigquery.LoadFromGcs")
@spec
class LoadFromGcs(LoadTask):
    from_: Texts

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        await check_place(self.from_, scope)
        if not (urls := await texts(self.from_, scope)):
            raise FlowmillError("bad-value", "`from` names no file", "give a list of gs:// URLs", self.at)
        return await self.load(urls, urls[0], attempt, scope)


@flow_task("gcp.bigquery.ExtractToGcs")
@spec
class ExtractToGcs(BigQueryTask):
    source_table: Text
    destination_uris: Texts
    format: Text | None = None
    compression: Text | None = None
    field_delimiter: Text | None = None
    print_header: bool = True
    use_avro_logical_types: bool | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        await check_place(self.destination_uris, scope)
        table, urls = await scope.text(self.source_table), await texts(self.destination_uris, scope)
        options = {
            "format": (await scope.text(self.format) or "CSV").removeprefix("NEWLINE_DELIMITED_"),
            "compression": await scope.text(self.compression) or None,
            "delimiter": await scope.text(self.field_delimiter) or None,
            "header": self.print_header,
            "job": {"useAvroLogicalTypes": self.use_avro_logical_types},
        }
        with await self.place(attempt, scope, table, options) as place:
            done = await place.export(table, urls)
        return _job_id(done) | {"sourceTable": table, "destinationUris": urls, "fileCounts": done["counts"]}


@flow_task("gcp.bigquery.Copy")
@spec
class Copy(WritingTask):
    source_tables: Texts
    destination_table: Text
    operation_type: Literal["COPY", "SNAPSHOT", "RESTORE", "CLONE"] = "COPY"

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        table, job = await scope.text(self.destination_table), await self.job(scope, operationType=self.operation_type)
        with await self.place(attempt, scope, table, {"mode": "create", "job": job}) as place:
            return _job_id(await place.copy(await texts(self.source_tables, scope), table))


def _job_id(facts: Values) -> Values:
    return {"jobId": facts["job"].rpartition(".")[2]} if "job" in facts else {}


def _project_of(key: str) -> str:
    """A key that cannot be read is reported when it is used."""
    try:
        return str(json.loads(key)["project_id"])
    except (ValueError, LookupError, TypeError):
        return ""
