"""Connector commands and MCP servers as tools."""

import asyncio
import socket
import sys

import pytest
import uvicorn
from aiohttp import web
from aiohttp.test_utils import TestServer
from starlette.responses import Response

from flowmill.formats.workflow import read_definitions
from flowmill.gallery.checks import is_host_code
from tests.support import mcp_server
from tests.support.agents import asked, calling, helper, results
from tests.support.definitions import write
from tests.support.provider import Say

API = """
servers: [{url: URL}]
paths:
  /orders/{id}/notes:
    post:
      operationId: addNote
      parameters: [{name: X-Shop, in: header}, {name: copies, in: query, schema: {type: integer, enum: [1, 2]}}]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Note"}}}}
components:
  schemas:
    Note:
      required: [text, authorId]
      properties: {text: {type: string}, authorId: {type: string}, reply: {$ref: "#/components/schemas/Note"}}
"""


async def test_a_connectors_arguments_come_from_its_operation_and_go_to_their_places(mill, provider):
    async def echo(request):
        return web.json_response([request.path_qs, request.headers["x-shop"], await request.json()])

    app = web.Application()
    app.router.add_post("/{path:.*}", echo)
    async with TestServer(app) as server:
        shop = {"name": "shop", "filetype": "restapi", "apiSpec": API.replace("URL", str(server.make_url("")))}
        use = {"name": "shop", "command": "post-orders/{id}/notes"}
        provider.script(calling("addNote", id=7, text="hi", copies=2), "done")
        await asked(
            mill, {"connector": shop}, helper({"connector": use, "inputs": {"author_id": "'ada'", "x-shop": "'s1'"}})
        )
    schema = provider.chats[0].tools["addNote"]
    assert (set(schema["properties"]), schema["required"]) == ({"id", "text", "reply", "copies"}, ["id", "text"])
    assert results(provider) == ['["/orders/7/notes?copies=2","s1",{"text":"hi","authorId":"ada"}]']


@pytest.fixture
async def origin():
    """Of an MCP server that wants a token."""
    app = mcp_server.shop().streamable_http_app()

    async def guarded(scope, receive, send):
        is_known = scope["type"] != "http" or (b"authorization", b"Bearer key-of-the-shop") in scope["headers"]
        await (app if is_known else Response(status_code=401))(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(guarded, log_level="critical", interface="asgi3"))
        serving = asyncio.create_task(server.serve([listener]))
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        await serving


async def test_a_workflow_calls_a_real_mcp_server(mill, provider, origin):
    tool = {"mcp": {"url": f"{origin}/mcp", "tools": ["stock", "close"]}, "inputs": {"shop_id": "'north'"}}
    provider.script(Say(calls=[("stock", {"item": "tea"}), ("close", {}), ("ticket", {})]), "Three.")
    run = await asked(mill, helper(tool, keys={"context_variables": {origin: {"token": "$SHOP_KEY"}}}))
    assert run.error is None and list(provider.chats[0].tools["stock"]["properties"]) == ["item"]
    stock, close, ticket = results(provider)
    assert stock == "3 of tea at north" and "the till is open" in close and "there is no tool" in ticket

    run = await asked(mill, helper({"mcp": f"{origin}/mcp"}))
    assert run.error.code == "bad-credential"


async def test_a_server_that_is_down_fails_the_task_before_anything_is_paid(mill, provider):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        run = await asked(mill, helper({"mcp": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"}))
    assert (run.error.code, provider.chats) == ("mcp-failed", [])


async def test_the_address_guard_stands_before_an_mcp_server(mill, monkeypatch, origin):
    monkeypatch.setattr("flowmill.access.network._is_refused", lambda host: True)
    assert (await asked(mill, helper({"mcp": f"{origin}/mcp"}))).error.code == "address-refused"


async def test_a_command_is_host_code_and_keeps_its_state_between_rounds(mill, provider, tmp_path):
    definition = helper({"mcp": {"command": [sys.executable, mcp_server.__file__], "env": {"DESK": "$SHOP_KEY"}}})
    provider.script(calling("ticket"), calling("ticket"), "done")
    await asked(mill, definition)
    first, second = results(provider)
    assert (first[-2:], second[-2:]) == (" 1", " 2") and "None" not in first and "key-of-the-shop" not in first
    assert is_host_code(read_definitions(write(tmp_path, definition).read_text(), "help.yml")[0][0])
