"""The Model Context Protocol over HTTP. Each request stands alone, so any server of a cluster may answer it."""

import asyncio
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from fastapi import APIRouter
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from flowmill.core.problem import Problem
from flowmill.server.protocol import OPERATIONS, Protocol

SERVER_ERROR = -32000


class Endpoint:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        tools = await asyncio.to_thread(import_module, f"{__name__}.tools")  # the SDK takes a second
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        ops = scope[OPERATIONS]
        most = ops.mill.settings.max_request_mb * 2**20
        manager = StreamableHTTPSessionManager(
            tools.mcp_server(ops), json_response=True, stateless=True, max_request_body_size=most
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)


def error_body(status: int, problems: Sequence[Problem]) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": None, "error": {"code": SERVER_ERROR, "message": str(problems[0])}}


router = APIRouter()
router.routes.append(Route("/mcp", Endpoint(), methods=["POST"], include_in_schema=False))
protocol = Protocol(("/mcp",), router, error_body)
