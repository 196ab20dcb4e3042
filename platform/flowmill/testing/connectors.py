"""Stands in for HTTP and connectors, and lets a script run only where the test asks for that."""

import json
import mimetypes
from base64 import b64decode
from contextlib import suppress
from pathlib import Path
from typing import Any

from flowmill.app.services import Services
from flowmill.connectors import ConnectorCall, Connectors
from flowmill.connectors.restapi.message import Handling, Reply, Request
from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.definition import Definition
from flowmill.core.ids import digest
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.testing.files import Remote
from flowmill.testing.outside import Outside
from flowmill.testing.places import here
from flowmill.testing.steps import Answered

_REPLY: dict[str, type] = {"status": int, "code": int, "headers": dict, "body": object, "base64": str}
_UNRECORDED_HEADERS = ("set-cookie", "date", "content-length", "content-encoding", "transfer-encoding", "connection")


class StandInConnectors(Connectors):
    def __init__(self, outside: Outside, services: Services, real: Services, remote: Remote) -> None:
        super().__init__(services.settings, services.network)
        self._outside, self._real, self._remote = outside, real, remote

    @property
    def scripts(self) -> Any:
        """Nothing could keep a program off the network on every system."""
        if self._outside.test.scripts != "run":
            place = here()
            cause = f"task {'/'.join(place.trail[1:])!r} runs a script, which could reach the network"
            fix = f"add `scripts: run` to the test, or give its result:\n    mocks:\n      {place.name}: {{}}"
            self._outside.refuse("unmocked-call", cause, fix, place.at)
        return super().scripts

    def mcp(self, place: Any) -> Any:
        from flowmill.testing.mcp import StandInServer

        return StandInServer(place, self._outside, self._real.connectors.mcp)

    async def call(self, definition: Definition, call: ConnectorCall, caller: Caller) -> Any:
        outside = self._outside
        outside.recording.guard(call.variables)
        request = {"connector": definition.name, "command": call.command, "inputs": call.attributes | call.inputs}
        what = f"calls the connector {definition.name!r}"
        mock = await outside.call(what, request, {}, lambda: self._real.connectors.call(definition, call, caller))
        return mock.returns

    async def send(self, request: Request, caller: Caller, handling: Handling | None = None) -> Reply:
        outside, handling, url = self._outside, handling or Handling(), request.url.human_repr()
        outside.recording.guard([dict(request.url.query), request.headers])
        for key in request.keys:
            outside.recording.redactor.guard(key)
        sent = {"method": request.method, "url": str(request.url), "body": _shown(request.body)}
        fixtures = self._remote.at(url) or self._remote.at(url.partition("?")[0])
        is_attachment = here().type == "prompt"  # whose mocks and calls are the model's

        async def real() -> Values:
            return _plain(await self._real.connectors.send(request, caller, handling._replace(target=None)))

        if request.method == "GET" and fixtures and (is_attachment or not outside.is_mocked()):
            if not is_attachment:
                outside.note(sent)
            given = {"status": 404} if fixtures[0] is None else {"body": fixtures[0]}
        elif is_attachment:
            missing = {"files": {url: f"fixtures/{request.url.name}"}}
            given = await outside.outcome(await outside.recorded("reads a remote file", sent, missing, real))
        else:
            example = {"status": 200, "body": {}}
            mock = await outside.call("makes an HTTP request", sent, example, real, {"headers": request.headers})
            given = mock.returns if _is_reply(mock.returns) else {"body": mock.returns}
        reply = _reply(given, request.url.name)
        if reply.status >= 400 and not handling.takes_errors:
            raise FlowmillError("http-error", f"HTTP {reply.status}: {reply.text()[:300]}".removesuffix(": "))
        if handling.target:
            handling.target.write_bytes(reply.body)
            return reply._replace(body=b"")
        if isinstance(given.get("body"), dict | list) and here().type == "http":
            # It is written as the task would have read it, whatever the `format`.
            headers = {name: ", ".join(each) for name, each in reply.headers.items()}
            raise Answered({"status": reply.status, "headers": headers, "body": given["body"]})
        return reply


def _is_reply(given: Any) -> bool:
    """`{status: shipped}` is a body."""
    return isinstance(given, dict) and all(isinstance(part, _REPLY.get(key, ())) for key, part in given.items())


def _shown(body: Any) -> Any:
    if isinstance(body, list):
        return {name: _shown(part.read_bytes() if isinstance(part, Path) else part) for name, part in body}
    if not isinstance(body, bytes):
        return body
    with suppress(ValueError):
        return json.loads(body)
    with suppress(ValueError):
        return body.decode()
    return f"[file {digest(body)}]"


def _plain(reply: Reply) -> Values:
    headers = {name: ", ".join(each) for name, each in reply.headers.items() if name not in _UNRECORDED_HEADERS}
    plain: Values = {"status": reply.status, "headers": headers}
    try:
        return plain | {"body": reply.body.decode(reply.charset)}
    except (UnicodeError, LookupError):
        return plain | {"base64": reply.body}


def _reply(given: Values, name: str) -> Reply:
    from email.message import Message

    headers = {str(key).lower(): [str(value)] for key, value in given.get("headers", {}).items()}
    body, kind = given.get("body"), Message()
    is_json = not isinstance(body, str | bytes | None)
    guess = "application/json" if is_json else mimetypes.guess_type(name)[0] or "text/plain"
    kind["content-type"] = headers.setdefault("content-type", [guess])[0]
    charset = kind.get_content_charset() or "utf-8"
    if isinstance(body, str):
        data = body.encode(errors="replace")
        with suppress(LookupError):
            data = body.encode(charset, errors="replace")
    else:
        data = to_json(body) if is_json else body or b64decode(given.get("base64", ""))
    status: int = given.get("status") or given.get("code") or 200
    return Reply(status, headers, data, len(data), kind.get_content_type(), charset)
