"""A client of one MCP server, on the official SDK."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from flowmill.connectors.call import check_size
from flowmill.core.codec import Values
from flowmill.core.jsontext import jsonable, to_json
from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.core.settings import Settings

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import Tool

    from flowmill.access.network import Network
    from flowmill.connectors.restapi.message import Request

_MOST_PAGES = 50


class Program(NamedTuple):
    command: list[str]
    env: dict[str, str]


class McpServer:
    """Connects on first use, and again after a failure or a `rest`. Calls may go at once."""

    def __init__(self, place: Request | Program, settings: Settings, network: Network) -> None:
        """A request gives the URL and the headers."""
        self._place, self._settings, self._network = place, settings, network
        where = place.command[0] if isinstance(place, Program) else place.url.origin()  # a path may hold a key
        self.name = f"the MCP server {where}"
        self._holder: asyncio.Task[None] | None = None
        self._calls = self._status = 0

    async def tools(self) -> list[Tool]:
        found, cursor = [], None
        async with self._client() as client:
            for _ in range(_MOST_PAGES):
                page = await client.list_tools(cursor=cursor)
                found += page.tools
                if not (cursor := page.next_cursor):
                    return found
        raise FlowmillError("mcp-failed", f"{self.name} lists over {_MOST_PAGES} pages of tools", "use another server")

    async def call(self, name: str, arguments: Values) -> str:
        """The result as text."""
        async with self._client() as client:
            result = await client.call_tool(name, jsonable(arguments))
        text = "\n".join(map(_text, result.content)) or to_json(result.structured_content).decode()
        check_size(len(text), self._settings)
        if result.is_error:
            raise FlowmillError("tool-failed", text[:2000])
        return text

    async def rest(self) -> None:
        """Disconnect, unless a call is under way."""
        if self._holder and not self._calls:
            holder, self._holder = self._holder, None
            if self._ready.done():
                self._leave.set()
            else:
                holder.cancel()
            await asyncio.wait([holder])

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Client]:
        if self._holder is None or self._holder.done():
            self._ready: asyncio.Future[Client | Exception] = asyncio.Future()
            self._leave = asyncio.Event()
            self._holder = asyncio.create_task(self._hold(self._ready, self._leave))
        self._calls += 1
        try:
            async with asyncio.timeout(self._settings.connector_timeout):
                if isinstance(client := await asyncio.shield(self._ready), Exception):
                    raise client
                yield client
        except Exception as error:  # the SDK lets through whatever its transports raise
            raise self._problem(error) from None
        finally:
            self._calls -= 1

    async def _hold(self, ready: asyncio.Future[Client | Exception], leave: asyncio.Event) -> None:
        """The SDK's client must be entered and left by one task, and cancels that task when its connection fails."""
        try:
            sdk = await asyncio.to_thread(import_module, "mcp")
            async with AsyncExitStack() as stack:
                ready.set_result(await stack.enter_async_context(sdk.Client(self._transport(stack), cache=None)))
                await leave.wait()
        except Exception as error:
            if not ready.done():  # later on, each call under way has an error of its own
                ready.set_result(error)

    def _transport(self, stack: AsyncExitStack) -> Any:
        from mcp.client.stdio import StdioServerParameters, stdio_client

        if not isinstance(place := self._place, Program):
            return self._over_http(place)
        program, *arguments = place.command
        server = StdioServerParameters(command=program, args=arguments, env=place.env, cwd=self._settings.project)
        return stdio_client(server, stack.enter_context(open(os.devnull, "w")))

    def _over_http(self, request: Request) -> Any:
        import httpx2
        from httpx_aiohttp.httpx2 import AiohttpTransport
        from mcp.client.streamable_http import streamable_http_client

        async def note_status(response: httpx2.Response) -> None:
            self._status = response.status_code

        # On the guarded pool, which closing this client would close.
        transport = AiohttpTransport(client=self._network.session())
        headers = {name: value for name, value in request.headers.items() if name != "idempotency-key"}
        hooks: Any = {"response": [note_status]}
        http = httpx2.AsyncClient(
            transport=transport, headers=headers, timeout=None, trust_env=False, event_hooks=hooks
        )
        return streamable_http_client(str(request.url), http_client=http)

    def _problem(self, error: BaseException) -> FlowmillError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, FlowmillError):
            return error
        if isinstance(error, TimeoutError):
            cause = f"{self.name} gave no answer in {self._settings.connector_timeout:g} s"
            return Unavailable("connector-timeout", cause, "raise connector-timeout (FLOWMILL_CONNECTOR_TIMEOUT)")
        if self._status in (401, 403):
            fix = "give its `token` in `context-variables`, under its scheme and host"
            return FlowmillError("bad-credential", f"{self.name} refused the credential ({self._status})", fix)
        said = str(error)[:500] or type(error).__name__
        if isinstance(self._place, Program):
            return Unavailable("mcp-failed", f"{self.name} failed: {said}", "run its command by hand to see why")
        for secret in filter(None, self._place.secrets):
            said = said.replace(secret, "***")
        return Unavailable("mcp-failed", f"{self.name} failed: {said}", "check its URL, which often ends in /mcp")


def _text(block: Any) -> str:
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    text = getattr(getattr(block, "resource", block), "text", None)
    return f"({block.type} left out)" if text is None else str(text)
