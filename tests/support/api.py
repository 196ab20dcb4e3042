"""A scripted HTTP server on loopback, on a thread of its own, that records what it is sent.

with Api() as api:
    api.on("GET /teams", Reply(status=503), {"teams": []})  # in turn; the last one repeats
    api.on("POST /echo", lambda request: request.json)  # a function, which may be async
    ...  # call api.url
    assert api.requests[0].query == {"league": "39"}
"""

import asyncio
import inspect
import json
import threading
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web


@dataclass
class Reply:
    """`body` is sent as JSON unless it is text or bytes. `drop` closes the connection without an answer."""

    body: Any = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    drop: bool = False


@dataclass
class Request:
    method: str
    path: str
    """Decoded, without the query."""
    target: str
    """Path and query as they were sent."""
    query: Any
    headers: Any
    body: bytes
    abandoned: bool = False
    """Whether the client hung up before it was answered."""

    @property
    def json(self):
        return json.loads(self.body)


class Api:
    """Requests that match no route get `default`."""

    def __init__(self, default=None):
        self.requests = []
        self._routes = {"*": [Reply("no such route", 404) if default is None else default]}

    def on(self, route, *replies):
        """Script "METHOD /path", or "*" for the rest. A reply is a `Reply`, a body, or a function giving either."""
        self._routes[route] = list(replies)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *_):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work):
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self):
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle(self, raw):
        request = Request(raw.method, raw.path, raw.raw_path, raw.query, raw.headers, await raw.content.read())
        self.requests.append(request)
        replies = self._routes.get(f"{raw.method} {raw.path}") or self._routes["*"]
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        try:
            reply = reply(request) if callable(reply) else reply
            reply = await reply if inspect.isawaitable(reply) else reply
            reply = reply if isinstance(reply, Reply) else Reply(reply)
            await asyncio.sleep(reply.delay)
        except asyncio.CancelledError:
            request.abandoned = True
            raise
        if reply.drop:
            raw.transport.abort()
        body, media_type = reply.body, "application/octet-stream"
        if isinstance(body, str):
            body, media_type = body.encode(), "text/plain; charset=utf-8"
        elif not isinstance(body, bytes):
            body, media_type = json.dumps(body).encode(), "application/json"
        return web.Response(body=body, status=reply.status, headers={"Content-Type": media_type, **reply.headers})
