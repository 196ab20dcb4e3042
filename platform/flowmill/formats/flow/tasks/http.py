"""HTTP requests and downloads."""

from email.message import Message
from typing import TYPE_CHECKING, Any, ClassVar

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import Context, Duration, Dynamic, FlowScope, FlowTask, Spec, Text, flow_task, spec
from flowmill.formats.flow.storage import is_uri, locate

if TYPE_CHECKING:
    from flowmill.connectors.restapi import message

FORM = "application/x-www-form-urlencoded"


@spec
class Options(Spec):
    inert: ClassVar = ("connectionPoolIdleTimeout", "maxContentLength", "logLevel", "logs", "readIdleTimeout")

    connect_timeout: Duration | None = None
    read_timeout: Duration | None = None
    follow_redirects: bool = True
    allow_failed: bool = False
    basic_auth_user: Text | None = None
    basic_auth_password: Text | None = None


@spec
class HttpCall(Spec):
    """The properties of whatever calls a URL."""

    uri: Text
    method: Text | None = None
    body: Text | None = None
    form_data: Dynamic | None = None
    content_type: Text | None = None
    headers: Dynamic | None = None
    allow_failed: bool = False
    options: Options | None = None

    async def prepare(self, context: Context, idempotency_key: str) -> tuple["message.Request", "message.Handling"]:
        from flowmill.connectors.restapi.direct import direct_request, parse_url
        from flowmill.connectors.restapi.message import Handling

        options = self.options or Options()
        headers = {str(name).lower(): value for name, value in (await context.mapping(self.headers)).items()}
        media_type = headers.get("content-type") or await context.text(self.content_type)
        body: Any = None
        if self.form_data:
            body = await context.mapping(self.form_data)
            headers["content-type"] = media_type if str(media_type).startswith("multipart/") else FORM
            if headers["content-type"] != FORM:
                body = {name: _part(item, context) for name, item in body.items()}
        elif self.body:
            body, headers["content-type"] = await context.text(self.body), media_type or "application/json"
        user, password = await context.text(options.basic_auth_user), await context.text(options.basic_auth_password)
        url, method = parse_url(await context.text(self.uri)), await context.text(self.method) or "GET"
        request = direct_request(method, url, headers, body, {"username": user, "password": password}, idempotency_key)
        waits = await context.seconds(options.connect_timeout), await context.seconds(options.read_timeout)
        return request, Handling(options.follow_redirects, self.allow_failed or options.allow_failed, *waits)


def _part(item: Any, context: Context) -> Any:
    """A storage URI, alone or as the `content` of a map, is sent as a file."""
    content: Any = item.get("content") if isinstance(item, dict) else item
    return locate(context.services.settings.home, content) if is_uri(content) else item


def _identity(request: "message.Request") -> list[Any]:
    body = [[name, str(part)] for name, part in request.body] if isinstance(request.body, list) else request.body
    return [request.method, str(request.url), request.headers, body]


@flow_task("core.http.Request")
@spec
class Request(HttpCall, FlowTask):
    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        request, handling = await self.prepare(scope, attempt.idempotency_key)

        async def call() -> Values:
            reply = await scope.services.connectors.send(request, attempt, handling)
            uri = str(request.url.with_user(None))
            return {"uri": uri, "code": reply.status, "headers": reply.headers, "body": reply.text()}

        return await attempt.once(_identity(request), call)


@flow_task("core.http.Download")
@spec
class Download(HttpCall, FlowTask):
    fail_on_empty_response: bool = True

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        request, handling = await self.prepare(scope, attempt.idempotency_key)

        async def call() -> Values:
            storage = scope.storage
            with storage.draft() as draft:
                reply = await scope.services.connectors.send(request, attempt, handling._replace(target=draft))
                if not reply.size and self.fail_on_empty_response and reply.status < 400:
                    raise FlowmillError(
                        "empty-reply", "the reply is empty", "to allow it: `failOnEmptyResponse: false`"
                    )
                uri = await storage.adopt(draft, _file_name(reply) or request.url.name)
            return {"uri": uri, "code": reply.status, "length": reply.size, "headers": reply.headers}

        return await attempt.once(_identity(request), call)


def _file_name(reply: "message.Reply") -> str | None:
    headers = Message()
    headers["content-disposition"] = reply.headers.get("content-disposition", [""])[0]
    return headers.get_filename()
