"""The official MCP client, on a server and on the command."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from flowmill.app.operations import Operations
from flowmill.client import AsyncClient
from flowmill.server.mcp import tools
from tests.support.definitions import compute, install, task, workflow, write
from tests.support.server import ADMIN_KEY, bearer, served

NUMBER = {"required": ["n"], "properties": {"n": {"type": "integer"}}}
DOUBLE = workflow(
    "double",
    compute("twice", {"n": "$.get('n') * 2"}),
    outputs=["n"],
    description="Doubles.",
    schema={"inputs": NUMBER},
)


@pytest.fixture
async def server(tmp_path):
    async with served(tmp_path) as server:
        approve = task("wait", "approve", config={"resume": {}}, outputs={"ok": "$['ok']"})
        failing = workflow("go wrong", task("fail", "fail", config={"message": "on purpose"}))
        await install(server.mill, DOUBLE, failing, workflow("approved", approve, outputs=["ok"]))
        yield server


@asynccontextmanager
async def connected(server, token=ADMIN_KEY, **options):
    async with (
        httpx2.AsyncClient(headers=bearer(token), trust_env=False, timeout=30) as http,
        Client(streamable_http_client(f"{server.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


async def names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_client_lists_and_calls_a_workflow(server, mode):
    async with connected(server, mode=mode) as client:
        _, double, wrong, _ = (await client.list_tools()).tools
        assert (double.name, double.description, double.input_schema["required"]) == ("double", "Doubles.", ["n"])
        result = await client.call_tool("double", {"n": 21})
        assert (result.is_error, result.structured_content["n"]) == (False, 42)
        assert (await server.mill.runs.get(result.meta["flowmill/run"])).origin.user == "admin"
        for tool, arguments, said in [
            ("double", {"n": "x"}, "integer"),
            (wrong.name, {}, "on purpose"),
            ("dubble", {}, "'double'"),
        ]:
            result = await client.call_tool(tool, arguments)
            assert result.is_error and said in result.content[0].text


async def test_a_token_reaches_only_what_it_may_run(server):
    anothers = await server.mill.run("double", {"n": 1})
    async with connected(server, await server.token("runner", workflows=["approved"])) as client:
        assert await names(client) == ["approved", "flowmill_run_result"]
        assert (await client.call_tool("double", {"n": 1})).is_error
        assert (await client.call_tool("flowmill_run_result", {"run": anothers.id})).is_error
    async with connected(server, await server.token("viewer")) as client:
        assert await names(client) == []


async def test_a_run_that_waits_for_a_person_is_fetched_later(server, monkeypatch):
    monkeypatch.setattr(tools, "LOOK_EVERY", 0.02)
    async with connected(server) as client:
        waiting = await client.call_tool("approved", {})
        assert "waits for a person" in waiting.content[0].text and not waiting.is_error
        await Operations(server.mill).runs.answer(run := waiting.meta["flowmill/run"], {"ok": True})
        assert (await client.call_tool("flowmill_run_result", {"run": run})).structured_content["ok"] is True


async def test_a_rescheduled_run_is_followed_to_the_one_that_takes_its_place(server, monkeypatch):
    def mended(name, delay):
        once = "$.run['number'] == 1"
        fail = task(
            "fail", "fail", condition=once, retry={"attempts": 1, "reschedule": delay}, config={"message": "no"}
        )
        return workflow(name, fail, compute("then", {"n": "7"}), outputs=["n"])

    await install(server.mill, mended("soon", "10ms"), mended("late", "1h"))
    async with connected(server, await server.token("runner", workflows=["soon", "late"])) as client:
        result = await client.call_tool("soon", {})
        assert not result.is_error and result.structured_content["n"] == 7, result.content
        first = (await server.mill.runs.get(result.meta["flowmill/run"])).labels["system.retryOf"]
        assert (await client.call_tool("flowmill_run_result", {"run": first})).structured_content["n"] == 7
        async with AsyncClient(server.url, ADMIN_KEY) as remote, Client(tools.mcp_server(remote)) as relayed:
            assert (await relayed.call_tool("flowmill_run_result", {"run": first})).structured_content["n"] == 7
        monkeypatch.setattr(tools, "LOOK_EVERY", 0.1)
        monkeypatch.setattr(tools, "LONGEST_WAIT", 0.5)
        waiting = await client.call_tool("late", {})
        assert "is still going" in waiting.content[0].text and not waiting.is_error


async def test_the_command_serves_a_project_or_a_server(server, tmp_path):
    write(project := tmp_path / "project", DOUBLE)
    (project / "flowmill.yml").write_text("{}")

    async def doubled(*options):
        arguments = ["-m", "flowmill", "mcp", "--workflow", "double", *options]
        environ = os.environ | {"FLOWMILL_API_KEY": ADMIN_KEY}
        async with Client(
            StdioServerParameters(command=sys.executable, args=arguments, cwd=project, env=environ)
        ) as client:
            return await names(client), (await client.call_tool("double", {"n": 4})).structured_content["n"]

    assert await asyncio.gather(doubled(), doubled("--url", server.url)) == [(["double", "flowmill_run_result"], 8)] * 2
