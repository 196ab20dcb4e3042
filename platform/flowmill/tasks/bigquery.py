"""The `bigquery` task: the jobs that are not queries."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Problem
from flowmill.engine.attempt import Attempt
from flowmill.tasks.base import Task, TaskScope, task
from flowmill.tasks.spec import Spec, Text, spec

if TYPE_CHECKING:
    from flowmill.connectors.sql.bigquery.warehouse import Warehouse

QUERY_OPTIONS = {"dry-run", "max-bytes", "legacy", "udfs", "table", "view"}


@spec
class BigQueryConfig(Spec):
    closed: ClassVar = True
    aliases: ClassVar = {"from": "source"}

    action: Literal["load", "export", "copy", "wait"]
    url: Text
    """Such as `bigquery://project/dataset`."""
    source: Text | None = None
    """Files to load, a table to export, or tables to copy."""
    to: Text | None = None
    """A table, or for `export` one or more `gs://` URLs."""
    jobs: Text | None = None
    """For `wait`, the jobs' ids."""
    options: Text | None = None
    """Such as `format`, `compression`, `mode`, `where` and `expires-days`."""

    def problems(self) -> Iterable[Problem]:
        waits = self.action == "wait"
        if (bool(self.jobs), bool(self.source), bool(self.to)) != (waits, not waits, not waits):
            takes = "`jobs`, and no `from` or `to`" if waits else "`from` and `to`, and no `jobs`"
            yield Problem("bad-value", f"`{self.action}` takes {takes}", "", self.at)


@task("bigquery")
@spec
class BigQueryTask(Task):
    """Have BigQuery load files, export or copy a table, or wait for its jobs. A query is a `sql` task.

    Example:
        type: bigquery
        name: export
        config: {action: export, url: "bigquery://acme/shop", from: orders, to: "gs://exports/orders-*.csv.gz"}
        outputs: {files: "$['files']"}
    """

    config: BigQueryConfig

    async def run(self, attempt: Attempt, scope: TaskScope) -> Values:
        from flowmill.connectors.sql.address import read_address
        from flowmill.connectors.sql.bigquery import connect
        from flowmill.tasks.places import check_places

        config, services = self.config, scope.services
        parts = config.url, config.source or config.jobs, config.to, config.options
        url, source, to, options = [part and part(scope.state, scope) for part in parts]
        if not isinstance(options or {}, dict):
            raise FlowmillError("bad-value", "`options` must be a map", "write options: {mode: replace}")
        address = read_address(str(url), scope.variables, options or {})
        if address.scheme != "bigquery":
            raise FlowmillError("bad-url", "this is not BigQuery's URL", "write bigquery://project/dataset")
        for key in QUERY_OPTIONS & {str(each).replace("_", "-") for each in address.options}:
            raise FlowmillError("bad-option", f"`{key}` is for a query, and would not hold here", "remove it")
        await check_places(config, attempt, scope, reads=["source"], writes=["url", "to"])
        with connect(address, services.settings, services.network, attempt) as place:
            if config.action == "wait":
                return await place.wait(_texts(source, "jobs", least=0))
            if config.action == "export":
                return await place.export(_one(source, "from"), _texts(to, "to"))
            if config.action == "copy":
                return await place.copy(_texts(source, "from"), _one(to, "to"), scope.inputs)
            return await _load(place, _texts(source, "from"), _one(to, "to"), attempt, scope)


async def _load(place: "Warehouse", sources: list[str], to: str, attempt: Attempt, scope: TaskScope) -> Values:
    from flowmill.files import Access

    if all(source.startswith("gs://") for source in sources):
        return await place.load(sources, sources[0], to, scope.inputs)
    files, access = scope.services.files, Access(scope.variables, attempt)
    if len(found := [each for source in sources for each in await files.list(source, access)]) != 1:
        cause = f"`from` names {len(found)} files, and outside gs:// a load takes one"
        raise FlowmillError("bad-value", cause, "copy them to the table with a `file` task")
    with await files.open(found[0], access) as file:
        return await place.load(file, found[0].url, to, scope.inputs)


def _texts(value: Any, key: str, least: int = 1) -> list[str]:
    texts = list(value) if isinstance(value, list | tuple) else [value]
    if len(texts) < least or not all(isinstance(text, str) for text in texts):
        raise FlowmillError("bad-value", f"`{key}` gave {value!r:.60}", "give a text or a list of them")
    return texts


def _one(value: Any, key: str) -> str:
    if not isinstance(value, str):
        raise FlowmillError("bad-value", f"`{key}` gave {value!r:.60}", "give the name of one table")
    return value
