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

ROW_FORMATS = ("csv", "tsv", "jsonl", "parquet", "xlsx")
MEDIA_TYPES = {"text/csv": "csv", "application/x-ndjson": "jsonl", "application/xml": "xml", "text/xml": "xml"}


@spec
class HttpConfig(Spec):
    closed: ClassVar = True

    url: Text
    method: Text | None = None
    headers: Text | None = None
    body: Text | None = None
    format: Literal["json", "xml", "text", "bytes", "csv", "tsv", "jsonl", "parquet", "xlsx"] | None = None
    delimiter: str | None = None
    header: bool | None = None
    to: Text | None = None

    def problems(self) -> Iterable[Problem]:
        if self.to and self.format:
            yield Problem("bad-value", "`to` saves the reply as it is, so it takes no `format`", "remove one", self.at)


@task("http")
@spec
class HttpTask(Task):
    """Call a URL. The result holds `status`, `headers` and `body`, or with `to` the `file` that took the body.

    Example:
        type: http
        name: fetch
        config: {url: "https://example.com/fx.xml", format: xml}
        outputs: {rate: "float($['body']['fx']['rate'])"}
    """

    config: HttpConfig

    async def run(self, attempt: Attempt, scope: TaskScope) -> Values:
        from flowmill.connectors.restapi.direct import direct_request, parse_url
        from flowmill.connectors.restapi.message import Reply

        config = self.config
        parts = config.url, config.method, config.headers, config.body, config.to
        address, method, headers, body, to = given = [part and part(scope.state, scope) for part in parts]
        url = parse_url(str(address))
        login = scope.variables(f"{url.scheme}://{url.host_port_subcomponent}")
        method = str(method or ("GET" if body is None else "POST"))
        request = direct_request(method, url, headers or {}, body, login, attempt.idempotency_key)

        async def call() -> list[Any]:
            if config.to:
                return await _save(request, str(to or ""), attempt, scope)
            return [None, *await scope.services.connectors.send(request, attempt)]

        # A reply that could not be read is fetched anew at a restart, where that does no harm.
        file, *kept = await attempt.once([given, attempt.round if request.method == "GET" else 0], call)
        reply = Reply(*kept)
        result = {"status": reply.status, "headers": {name: ", ".join(each) for name, each in reply.headers.items()}}
        return result | ({"body": None, "file": file} if file else {"body": await self._read(reply, url.name)})

    async def _read(self, reply: "Reply", name: str) -> Any:
        form = self.config.format or _implied(reply, name)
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
        from flowmill.files.rows import Reading, read_rows

        data = reply.body if reply.charset.lower() in ("utf-8", "utf8") else reply.text().encode()
        rows = list(read_rows(io.BytesIO(data), name, Reading(form, self.config.delimiter, self.config.header)))
        if broken := next((row.error for row in rows if row.error), None):
            raise FlowmillError("bad-row", broken)
        return [row.value for row in rows]


def _implied(reply: "Reply", name: str) -> str | None:
    """The format that the media type or the file's name tells, if it is one that `Reply.value` does not read."""
    ending = name.lower().removesuffix(".gz").rpartition(".")[2] if "." in name else ""
    if not reply.body or reply.media_type == "application/json":
        return None
    if ending in (*ROW_FORMATS, "xml"):
        return ending
    return "xml" if reply.media_type.endswith("+xml") else MEDIA_TYPES.get(reply.media_type)


async def _save(request: "Request", to: str, attempt: Attempt, scope: TaskScope) -> list[Any]:
    """By way of the run's folder, so that a reply which breaks off leaves an older file as it was."""
    from flowmill.connectors.restapi.message import Handling
    from flowmill.files import Access

    files, access = scope.services.files, Access(scope.variables, attempt)
    place = await files.check_writable(to, access)
    draft = attempt.folder() / f".download-{new_id()}"
    try:
        reply = await scope.services.connectors.send(request, attempt, Handling(target=draft))
        with draft.open("rb") as source:
            await files.write(to, access, lambda target: shutil.copyfileobj(source, target, 2**20))
    finally:
        draft.unlink(missing_ok=True)
    return [place, *reply]
