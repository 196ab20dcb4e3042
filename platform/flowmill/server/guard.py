"""Stands before every route: checks the token and the size of the body, and answers for whatever fails."""

import re
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from flowmill.app.mill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.problem import TooLarge
from flowmill.server.errors import error_response
from flowmill.server.protocol import OPERATIONS, Protocol


class Guard:
    """A path needs a token unless a protocol lists it as public, so a new route cannot be left open by mistake."""

    def __init__(self, app: ASGIApp, mill: Flowmill, protocols: Sequence[Protocol]) -> None:
        self._app = app
        self._mill = mill
        self._most = mill.settings.max_request_mb * 2**20
        self._protocols = protocols
        self._direct = {key: route for protocol in protocols for key, route in protocol.direct.items()}
        self._public = {"/", *(path for protocol in protocols for path in protocol.public)}
        self._public_folders = tuple(path for path in self._public if path.endswith("/") and path != "/")
        patterns = [re.sub(r"\\{\w+\\}", "[^/]+", re.escape(path)) for path in self._public if "{" in path]
        self._public_pattern = re.compile("|".join(patterns))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        started, received = False, 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        async def watched(message: Message) -> None:
            nonlocal started
            if not started:
                message["headers"] = [*message.get("headers", ()), (b"x-content-type-options", b"nosniff")]
            started = True
            await send(message)

        try:
            headers, path = dict(scope["headers"]), scope["path"]
            if not self._is_public(path):
                scope[OPERATIONS] = Operations(self._mill, await self._mill.users.authenticate(token_of(headers)))
            self._check_size(int(headers.get(b"content-length", 0)))
            await self._direct.get((scope["method"], path), self._app)(scope, counted, watched)
        except ClientDisconnect:
            pass
        except Exception as error:
            if started:
                raise
            await error_response(protocol_of(scope["path"], self._protocols), error)(scope, receive, watched)

    def _is_public(self, path: str) -> bool:
        """A protocol's public path may have `{variables}`, each of which stands for one segment."""
        return bool(
            path in self._public or path.startswith(self._public_folders) or self._public_pattern.fullmatch(path)
        )

    def _check_size(self, size: int) -> None:
        if size > self._most:
            cause = f"the request's body is over the limit of {self._most >> 20} MB"
            raise TooLarge("body-too-large", cause, "send less, or raise the setting `max-request-mb`")


def protocol_of(path: str, protocols: Sequence[Protocol]) -> Protocol:
    fitting = [(len(prefix), each) for each in protocols for prefix in each.prefixes if path.startswith(prefix)]
    return max(fitting, key=lambda pair: pair[0], default=(0, protocols[0]))[1]


def token_of(headers: dict[bytes, bytes]) -> str:
    """With Basic, the token is the password, whatever the user's name."""
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    sent = token if scheme.lower() == b"bearer" else b""
    if scheme.lower() == b"basic":  # no answer asks for it, so no browser keeps it to send by itself
        with suppress(ValueError):
            sent = b64decode(token).partition(b":")[2]
    sent = headers.get(b"x-api-token") or sent
    return sent.strip().decode(errors="replace")
