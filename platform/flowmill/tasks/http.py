"""The `http` task."""

import asyncio
import io
import json
import shutil
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from flowmill.core.codec import Values
from flowmill.core.ids import new_id
from flowmill.core.problem import FlowmillError, Problem
from flowmill.engine.attempt import Attempt
from flowmill.tasks.base import Task, TaskScope, task
from flowmill.tasks.spec import Spec, Text, spec

if TYPE_CHECKING:
    from flowmill.connectors.restapi.message import Reply, Request

ROW_FORMATS = ("csv", "tsv", "jsonl", "parquet", "avro", "xlsx")
MEDIA_TYPES = {"text/csv": "csv", "application/x-ndjson": "jsonl", "application/xml": "xml", "text/xml": "xml"}


@spec
class HttpConfig(Spec):
    closed: ClassVar = True

    url: Text
    """Credentials come from the `context-variables` entry of its scheme and host."""
    method: Text | None = None
    """By default GET, or POST if there is a `body`."""
    headers: Text | None = None
    body: Text | None = None
    """Text is sent as it is. A map or a list is sent as JSON, unless the content type names a form."""
    format: Literal["json", "xml", "text", "bytes", "csv", "tsv", "jsonl", "parquet", "avro", "xlsx"] | None = None
    """How to read the reply, where it does not tell."""
    delimiter: str | None = None
    """Between the cells of a CSV."""
    header: bool | None = None
    """Whether a CSV's first line names its columns."""
    to: Text | None = None
    """A file that takes the reply as it is, or a table that takes its rows."""
    mode: Literal["append", "replace", "create"] | None = None
    """For a table in `to`."""
    where: str | None = None
    """With `replace` on a table: the SQL condition of the rows to replace."""

    def problems(self) -> Iterable[Problem]:
        to = self.written.get("to")
        return () if "$." in str(to) else self.misfits(to)

    def misfits(self, to: Any) -> list[Problem]:
        """The keys that make sense only if `to` is a table."""
        if not (self.mode or self.where or (to and self.format)):
            return []
        from flowmill.connectors.sql import is_table_url

        if is_table_url(to):
            return []
        if self.mode or self.where:
            return [Problem("bad-value", "`mode` and `where` are for a table in `to`", "remove them", self.at)]
        return [Problem("bad-value", "`to` saves the reply as it is, so it takes no `format`", "remove one", self.at)]


@task("http")
@spec
class HttpTask(Task):
    """Call a URL. The result holds `status`, `headers` and `body`, or with `to` a `file` or a table's `count`.

    Example:
        type: http
        name: fetch
        config: {url: "https://example.com/fx.xml", format: xml}
        outputs: {rate: "float($['body']['fx']['rate'])"}
    """

    config: HttpConfig

    async def run(self, attempt: Attempt, scope: TaskScope) -> Values:
        from flowmill.connectors.restapi.direct import direct_request, login_name, parse_url
        from flowmill.connectors.restapi.message import Reply

        config = self.config
        parts = config.url, config.method, config.headers, config.body, config.to
        address, method, headers, body, to = given = [part and part(scope.state, scope) for part in parts]
        url = parse_url(str(address))
        login = scope.variables(login_name(url))
        method = str(method or ("GET" if body is None else "POST"))
        request = direct_request(method, url, headers or {}, body, login, attempt.idempotency_key)

        async def call() -> list[Any]:
            if config.to:
                return await self._save(request, url.name, str(to or ""), attempt, scope)
            return [None, *await scope.services.connectors.send(request, attempt)]

        # A reply that could not be read is fetched anew at a restart, where that does no harm.
        saved, *kept = await attempt.once([given, attempt.round if request.method == "GET" else 0], call)
        reply = Reply(*kept)
        result = {"status": reply.status, "headers": {name: ", ".join(each) for name, each in reply.headers.items()}}
        if saved is None:
            return result | {"body": await self._read(reply, url.name)}
        return result | {"body": None, "file" if isinstance(saved, str) else "count": saved}

    async def _save(self, request: "Request", name: str, to: str, attempt: Attempt, scope: TaskScope) -> list[Any]:
        """By way of the run's folder, so that a reply which breaks off leaves the destination as it was."""
        from flowmill.connectors.restapi.message import Handling
        from flowmill.connectors.sql import is_table_url
        from flowmill.files import Access
        from flowmill.files.export import Layout, batches_from
        from flowmill.tasks.file import load_table
        from flowmill.tasks.places import check_places

        config, files, access = self.config, scope.services.files, Access(scope.variables, attempt)
        for problem in config.misfits(to):
            raise FlowmillError(problem.code, problem.cause, problem.fix, problem.at)
        await check_places(config, attempt, scope, writes=["to"])
        place = None if is_table_url(to) else await files.check_writable(to, access)
        draft = attempt.folder() / f".download-{new_id()}"
        try:
            reply = await scope.services.connectors.send(request, attempt, Handling(target=draft))
            with draft.open("rb") as source:
                if place:
                    await files.write(to, access, lambda target: shutil.copyfileobj(source, target, 2**20))
                    return [place, *reply]
                form = config.format or _implied(reply, name) or "json"
                layout = Layout(form, config.delimiter, config.header, charset=None if form == "xml" else reply.charset)
                batches = batches_from(source, name or "the reply", layout)
                return [await load_table(to, batches, config.mode, config.where, access, scope), *reply]
        finally:
            draft.unlink(missing_ok=True)

    async def _read(self, reply: "Reply", name: str) -> Any:
        form = self.config.format or (_implied(reply, name) if reply.body else None)
        if form is None:
            return reply.value()
        if form in ("text", "bytes"):
            return reply.text() if form == "text" else reply.body
        return await asyncio.to_thread(self._parsed, reply, form, name or "the reply")

    def _parsed(self, reply: "Reply", form: str, name: str) -> Any:
        if form == "json":
            try:
                return json.loads(reply.text())
            except (ValueError, RecursionError) as error:
                raise FlowmillError("bad-json", f"the reply is not JSON: {error}", "check `format`") from None
        if form == "xml":
            from flowmill.files.xml import read_xml

            return read_xml(reply.body)
        from flowmill.files.rows import Layout, read_rows

        is_as_sent = form in ("parquet", "avro", "xlsx") or reply.charset.lower() in ("utf-8", "utf8")
        data = reply.body if is_as_sent else reply.text().encode()
        rows = list(read_rows(io.BytesIO(data), name, Layout(form, self.config.delimiter, self.config.header)))
        if broken := next((row.error for row in rows if row.error), None):
            raise FlowmillError("bad-row", broken)
        return [row.value for row in rows]


def _implied(reply: "Reply", name: str) -> str | None:
    """The format that the media type or the file's name tells, if it is one that `Reply.value` does not read."""
    ending = name.lower().removesuffix(".gz").rpartition(".")[2] if "." in name else ""
    if reply.media_type == "application/json":
        return None
    if ending in (*ROW_FORMATS, "xml"):
        return ending
    return "xml" if reply.media_type.endswith("+xml") else MEDIA_TYPES.get(reply.media_type)
