"""Triggers that do a task's work every `interval`, and start the flow if that finds something."""

from collections.abc import Iterable
from copy import copy
from typing import TYPE_CHECKING, Any, ClassVar

from flowmill.core.codec import Values
from flowmill.core.problem import Problem
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import FlowScope, Seconds, Text, flow_type, spec
from flowmill.formats.flow.tasks import bigquery, http, jdbc, jdbc_duckdb, s3, transfer_servers
from flowmill.formats.flow.tasks.transfer import as_folder
from flowmill.formats.flow.triggers import Trigger
from flowmill.formats.workflow.jobs import POLL_SECONDS, SHORTEST, Source

if TYPE_CHECKING:
    from flowmill.formats.flow.specs import Flow


@spec
class Polling(Trigger):
    """Its second base is the task whose properties and outputs it has."""

    source: ClassVar[Source] = "poll"

    interval: Seconds = POLL_SECONDS

    async def look(self, attempt: Attempt, scope: FlowScope) -> Values | list[Values] | None:
        """What templates are to see as `trigger`, or the files that are there, or None if nothing is."""
        raise NotImplementedError

    def summary(self) -> str:
        return f"{self.type.split('.')[-2]} every {self.interval:.10g} s"

    def problems(self) -> Iterable[Problem]:
        yield from Trigger.problems(self)
        if not isinstance(self.interval, int | float) or self.interval < SHORTEST:
            cause = f"`interval` must be a fixed time of at least {SHORTEST} seconds"
            yield Problem("bad-value", cause, "write it like PT1M", self.at)

    def problems_in(self, flow: "Flow") -> Iterable[Problem]:
        """Only what stands among the tasks is asked."""
        yield Problem("unknown-type", f"{self.type!r} is a trigger, not a task", "move it", self.at)


@flow_type("core.http.Trigger")
@spec
class HttpTrigger(Polling, http.Request):
    response_condition: Text | None = None

    async def look(self, attempt: Attempt, scope: FlowScope) -> Values | None:
        request = copy(self)
        request.allow_failed = self.allow_failed or self.response_condition is not None
        reply = await request.run(attempt, scope)
        response = {"statusCode": reply["code"], "body": reply["body"], "headers": reply["headers"]}
        if self.response_condition is None:
            return reply if reply["code"] < 400 else None
        return reply if await scope.holds(self.response_condition, response=response) else None


@spec
class QueryPolling(Polling):
    async def look(self, attempt: Attempt, scope: FlowScope) -> Values | None:
        query: Any = copy(self)
        if query.fetch_type in (None, "NONE") and not (query.fetch_one or query.store):
            query.fetch = True
        outputs: Values = await query.run(attempt, scope)
        return outputs if outputs.get("size") else None


@flow_type(*(f"jdbc.{name}.Trigger" for name in jdbc.DATABASES))
@spec
class JdbcTrigger(QueryPolling, jdbc.Query):
    inert = (*Trigger.inert, *jdbc.Query.inert)


@flow_type("jdbc.duckdb.Trigger")
@spec
class DuckTrigger(QueryPolling, jdbc_duckdb.DuckQuery):
    inert = JdbcTrigger.inert


@flow_type("gcp.bigquery.Trigger")
@spec
class BigQueryTrigger(QueryPolling, bigquery.Query):
    inert = (*Trigger.inert, *bigquery.Query.inert)


@spec
class FilePolling(Polling):
    """Does the work of a `Downloads` in three steps, so that a file is taken away only once its run is committed."""

    async def folders(self, scope: FlowScope) -> tuple[str, str | None]:
        """The URLs of the one that is watched, and of the one to move to."""
        raise NotImplementedError

    async def look(self: Any, attempt: Attempt, scope: FlowScope) -> list[Values]:
        sources, (watched, done) = (
            await self.listed(await self.remote(attempt, scope), scope),
            await self.folders(scope),
        )
        if self.action == "MOVE" and done.startswith(watched) and done != watched:
            sources = [each for each in sources if not each.url.startswith(done)]
        return [each._asdict() for each in sources]

    async def fetch_files(self, files: list[Values], attempt: Attempt, scope: FlowScope) -> Values:
        from flowmill.files import Source

        async def listed(*_: object) -> list[Source]:
            return [Source(**file) for file in files]

        downloads: Any = copy(self)
        downloads.action, downloads.listed = "NONE", listed
        outputs: Values = await downloads.run(attempt, scope)
        return outputs

    async def clear(self: Any, files: list[Values], attempt: Attempt, scope: FlowScope) -> bool:
        """Gives whether they are gone. One that has changed since is another file, and stays."""
        (watched, done), remote = await self.folders(scope), await self.remote(attempt, scope)
        if self.action == "NONE" or (self.action == "MOVE" and done == watched):
            return False
        for file in files:
            if (source := await remote.find(url := file["url"])) and source.version == file["version"]:
                if self.action == "MOVE":
                    await remote.copy(url, done + url.removeprefix(watched), delete=True)
                else:
                    await remote.delete_all([source], error_on_empty=False)
        return True

    def problems(self: Any) -> Iterable[Problem]:
        yield from Polling.problems(self)
        if self.action == "MOVE" and not (vars(self).get("move_to") or vars(self).get("move_directory")):
            yield Problem("missing-key", "MOVE has no folder to move to", "give `moveTo` or `moveDirectory`", self.at)


@flow_type("aws.s3.Trigger")
@spec
class S3Trigger(FilePolling, s3.Downloads):
    inert = (*Trigger.inert, *s3.Downloads.inert)

    async def folders(self, scope: FlowScope) -> tuple[str, str | None]:
        prefix, done = await self.url(self.prefix, scope), await self.folder_to_move_to(scope)
        return prefix[: prefix.rfind("/") + 1], done and as_folder(done)


@flow_type(*(f"fs.{scheme}.Trigger" for scheme in ("sftp", "ftp", "ftps")))
@spec
class ServerTrigger(FilePolling, transfer_servers.Downloads):
    inert = (*Trigger.inert, *transfer_servers.Downloads.inert)

    async def folders(self, scope: FlowScope) -> tuple[str, str | None]:
        done = as_folder(await self.url(self.move_directory, scope)) if self.move_directory else None
        return as_folder(await self.url(self.from_, scope)), done
