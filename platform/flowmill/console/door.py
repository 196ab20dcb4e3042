"""Stands before the console: signs people in, and lets through only their own pages' requests."""

import asyncio
from contextlib import AsyncExitStack
from importlib import import_module
from urllib.parse import quote

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from flowmill.access.sessions import Sessions
from flowmill.app.mill import Flowmill
from flowmill.console.signing import ROOT, SIGN_IN, Signing, session_of
from flowmill.core.problem import Unauthenticated, Unavailable

ROOT_FOLDER = ROOT + "/"

# Vue compiles templates in the page, which takes `unsafe-eval`. Nothing is fetched from, or sent to, another host.
POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-inline' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; font-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
)
HEADERS = [
    (b"content-security-policy", POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]


class Door:
    """The session's cookie counts only here. The API takes none, so no other site can make a browser call it."""

    def __init__(self, api: ASGIApp, mill: Flowmill) -> None:
        self._api, self._mill = api, mill
        self._sessions = Sessions(mill.store, mill.users)
        self._signing = Signing(self._sessions)
        self._site: ASGIApp | None = None
        self._loading = asyncio.Lock()
        self._running = AsyncExitStack()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (scope["path"].startswith(ROOT_FOLDER) or scope["path"] == ROOT):
            return await self._api(scope, receive, send)

        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *HEADERS]
            await send(message)

        try:
            answer = await self._answerer(HTTPConnection(scope))
        except Unavailable as error:
            answer = PlainTextResponse(str(error), 503)
        if scope["type"] == "websocket" and isinstance(answer, Response):
            return await send({"type": "websocket.close"})
        return await answer(scope, receive, guarded)

    async def close(self) -> None:
        await self._running.aclose()

    async def _answerer(self, request: HTTPConnection) -> ASGIApp:
        path, headers = request.scope["path"], request.headers
        if _is_foreign(request):
            return PlainTextResponse("Another site cannot use the console.", 403)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > self._most:
            return PlainTextResponse("The request is over the limit of `max-request-mb`, or gives no length.", 413)
        if request.scope["type"] == "http" and self._signing.answers(path):
            return self._signing
        try:
            await self._sessions.actor(session_of(request))
        except Unauthenticated:
            wanted = quote(path) + (f"?{request.url.query}" if request.url.query else "")
            return RedirectResponse(f"{SIGN_IN}?next={quote(wanted, safe='')}", 303)
        return RedirectResponse(ROOT_FOLDER) if path == ROOT else await self._loaded()

    @property
    def _most(self) -> int:
        return self._mill.settings.max_request_mb * 2**20

    async def _loaded(self) -> ASGIApp:
        async with self._loading:
            if self._site is None:
                site = await asyncio.to_thread(import_module, "flowmill.console.site")  # it takes a second
                self._site = await self._running.enter_async_context(site.running(self._mill, self._sessions))
            return self._site


def _is_foreign(request: HTTPConnection) -> bool:
    """A cookie is also sent from other ports and subdomains. They may follow a link here, and no more."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        is_link = headers.get("sec-fetch-mode") == "navigate" and request.scope.get("method") == "GET"
        return site not in ("same-origin", "none") and not is_link
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
