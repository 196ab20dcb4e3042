import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from flowmill import Flowmill, FlowmillError
from flowmill.app.views import problem_view
from flowmill.core.problem import Overloaded, Problem, Unavailable
from flowmill.server.errors import HEADERS
from flowmill.server.serving import serving
from tests.support.folders import workflow
from tests.support.provider import Provider, Say
from tests.support.server import ADMIN_KEY

TWO_PROMPTS = """\
workflow:
  name: two
  title: Two
  outputs: {said: "[$.get('a'), $.get('b')]", workflow-status: "'executed'"}
  tasks:
    - {type: prompt, name: first, connector: {model: openai/gpt-5-mini}, inputs: {n: "1"}, outputs: {a: $}}
    - {type: prompt, name: second, connector: {model: openai/gpt-5-mini}, inputs: {n: "2"}, outputs: {b: $}}
prompts: [{name: first, instruction: Reply.}, {name: second, instruction: Reply.}]
"""


@asynccontextmanager
async def answering(handle):
    """Gives the address, and the requests so far."""
    requests = []

    async def handler(request):
        requests.append(request)
        return await handle(request, len(requests))

    async with RawTestServer(handler) as server:
        yield str(server.make_url("")), requests


def busy(status, seconds):
    body = {"problems": [problem_view(Problem("overloaded", "too many"))]}
    return web.json_response(body, status=status, headers={"Retry-After": str(seconds)})


@pytest.mark.parametrize("status", [429, 503])
async def test_a_busy_server_is_asked_again_with_the_same_key(connect, status):
    async def handle(request, number):
        return busy(status, 0) if number < 3 else web.json_response({"id": "done"})

    async with answering(handle) as (url, requests):
        assert await connect(url).run("any") == {"id": "done"}
    assert len(requests) == 3 and len({request.headers["Idempotency-Key"] for request in requests}) == 1


@pytest.mark.parametrize(("seconds", "tries"), [(0, 3), (3600, 1)])
async def test_asking_again_is_bounded(connect, seconds, tries):
    async def handle(request, number):
        return busy(429, seconds)

    async with answering(handle) as (url, requests):
        with pytest.raises(Overloaded):
            await connect(url, retries=2).run("any")
    assert len(requests) == tries


async def test_a_lost_answer_starts_no_second_run(client, server, connect):
    async def relay(request, number):
        headers = {"Idempotency-Key": request.headers.get("Idempotency-Key", "none")}
        answer = await server.http.post(request.path, content=await request.read(), headers=headers)
        if number != 2:
            request.transport.abort()
        return web.Response(body=answer.content)

    await client.definitions.save(workflow("one", answer="1"))
    async with answering(relay) as (url, requests):
        run = await connect(url).run("one", {"n": 1})
        assert [each["id"] for each in (await client.runs.list())["runs"]] == [run["id"]]
        with pytest.raises(Unavailable, match="whether the request took effect"):
            await connect(url).runs.replay(run["id"])
    assert len(requests) == 3


async def test_a_redirect_is_not_followed(connect):
    async def handle(request, number):
        return web.Response(status=307, headers={"Location": "/elsewhere"})

    async with answering(handle) as (url, requests):
        with pytest.raises(FlowmillError, match="redirected"):
            await connect(url).users.me()
    assert len(requests) == 1


async def test_another_program_or_none_is_named_as_such(connect):
    async def handle(request, number):
        return web.Response(text="<html>")

    async with answering(handle) as (url, _):
        with pytest.raises(FlowmillError, match="not-flowmill"):
            await connect(url).users.me()
    with pytest.raises(Unavailable, match=f"cannot reach a server at {url}"):
        await connect(url).run("any")


async def test_waiting_and_following_survive_a_restart(connect, tmp_path, monkeypatch):
    monkeypatch.setitem(HEADERS, 503, {"Retry-After": "1"})
    (tmp_path / "two.yml").write_text(TWO_PROMPTS)
    with Provider() as provider:
        provider.script("one", Say(delay=100), "two")
        environ = provider.environ | {"FLOWMILL_API_KEY": ADMIN_KEY}
        async with Flowmill(None, tmp_path, environ, drain_seconds=0.05) as mill, serving(mill, port=0) as url:
            client = connect(url)
            waiting = asyncio.ensure_future(client.run("two"))
            await asyncio.to_thread(provider.wait_for, lambda: len(provider.chats) == 2)
            [run] = (await client.runs.list())["runs"]
            following = client.runs.follow(run["id"])
            events = [await anext(following)]
        await asyncio.sleep(0.2)
        async with Flowmill(None, tmp_path, environ) as mill, serving(mill, port=int(url.rpartition(":")[2])):
            events += [event async for event in following]
            assert (await waiting)["outputs"]["said"] == ["one", "two"]
            assert len((await client.runs.list())["runs"]) == 1
    assert [e["task"]["path"] for e in events if "task" in e and e["task"]["state"] == "success"] == ["first", "second"]
    assert events[-1]["run"]["state"] == "success"
