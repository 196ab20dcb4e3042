"""Limits on time, at their real values. The clock is put forward while the other side keeps silent."""

import asyncio
import sqlite3
import time
from contextlib import asynccontextmanager, closing
from http.server import ThreadingHTTPServer
from unittest.mock import patch

import httpx2
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from flowmill.access.sessions import Sessions
from flowmill.app.operations import Operations
from flowmill.client import AsyncClient
from tests.limits.limit import Refused, limit, mill_in
from tests.limits.runs import outputs_of, result
from tests.support.definitions import ask, compute, install, task, workflow, write
from tests.support.events import polled, reacting
from tests.support.kits import committed, git_server
from tests.support.plugins import plugin, run_tasks
from tests.support.probe import Outside, probe
from tests.support.provider import Provider, Say
from tests.support.server import ADMIN_KEY, bearer, served

DAY = 86400
PROMPT = {"prompt": {"name": "result", "instruction": "Reply."}}


class Clock:
    ahead = 0.0

    async def skip(self, seconds):
        """Every timer that falls due has rung before this returns."""
        await asyncio.sleep(0.2)
        self.ahead += seconds
        await asyncio.sleep(0.3)


@asynccontextmanager
async def skipping():
    async def tick():
        while True:  # a loop that sleeps would not see the clock move
            await asyncio.sleep(0.02)

    clock, steady, wall, ticking = Clock(), time.monotonic, time.time, asyncio.create_task(tick())
    with patch("time.monotonic", lambda: steady() + clock.ahead), patch("time.time", lambda: wall() + clock.ahead):
        try:
            yield clock
        finally:
            ticking.cancel()


@asynccontextmanager
async def silent_for(seconds):
    """The URL of a server that takes so long to answer."""

    async def handler(request):
        await clock.skip(seconds)
        return web.json_response({"runs": [], "next": None})

    async with skipping() as clock, RawTestServer(handler) as server:
        yield str(server.make_url(""))


@asynccontextmanager
async def once_busy(seconds):
    """The URL of a server that first asks for a pause of so many seconds."""
    asked = []

    async def handler(request):
        asked.append(time.monotonic())
        if asked[1:]:
            assert asked[1] - asked[0] >= seconds
            return web.json_response({"runs": [], "next": None})
        asked_for.append(asyncio.create_task(clock.skip(seconds * 1.5)))
        return web.Response(status=429, headers={"Retry-After": str(seconds)})

    asked_for = []
    async with skipping() as clock, RawTestServer(handler) as server:
        yield str(server.make_url(""))


def fetching(url, **keys):
    return task("http", "a", config={"url": url}, outputs={"result": "$['status']"}, **keys)


@limit(295, "300", over=302)
async def connector_seconds(size, folder):
    async with silent_for(size) as url:
        assert await result(folder, fetching(url)) == 200


@limit(60, "429")
async def connector_pause(size, folder):
    async with once_busy(size) as url:
        assert await result(folder, fetching(url)) == 200


@limit(355, "timeout", over=362)
async def short_run_seconds(size, folder):
    async with silent_for(size) as url, mill_in(folder, connector_timeout=10**6) as mill:
        await install(mill, workflow("a", fetching(url), outputs=["result"], **{"class": "short"}))
        assert outputs_of(await mill.run("a"))["result"] == 200


@limit(595, "600", over=602)
async def model_seconds(size, folder):
    async def reply(request):
        await clock.skip(size)
        return "late"

    async with skipping() as clock:
        with Provider(reply) as provider:
            assert await result(folder, ask("result", {}), others=[PROMPT], environ=provider.environ) == "late"


@limit(120, "asks for")
async def model_pause(size, folder):
    async def pass_time():
        await provider.until(lambda: provider.chats)
        while len(provider.chats) < 2:
            await clock.skip(size / 2)

    async with skipping() as clock:
        with Provider("late") as provider:
            provider.script(Say(status=429, headers={"Retry-After": str(size)}))
            provider.wait_for = lambda condition, seconds, wait=provider.wait_for: wait(condition, 10**6)
            passing = asyncio.create_task(pass_time())
            try:
                assert await result(folder, ask("result", {}), others=[PROMPT], environ=provider.environ) == "late"
            finally:
                passing.cancel()


@limit(55, "no-answer", over=62)
async def client_seconds(size, folder):
    async with silent_for(size) as url, AsyncClient(url, "key") as client:
        assert (await client.runs.list())["runs"] == []


@limit(30, "429")
async def client_pause(size, folder):
    async with once_busy(size) as url, AsyncClient(url, "key") as client:
        assert (await client.runs.list())["runs"] == []


@limit(14 * DAY - 60, "not signed in", over=14 * DAY + 1)
async def session_seconds(size, folder):
    async with mill_in(folder) as mill, skipping() as clock:
        await mill.users.save("ann", "viewer")
        sessions = Sessions(mill.store, mill.users)
        secret = await sessions.open((await mill.users.issue("ann"))[1])
        await clock.skip(size)
        assert (await sessions.actor(secret)).origin.user == "ann"


@limit(30 * DAY - 60, "file-not-found", over=30 * DAY + 60)
async def upload_seconds(size, folder):
    async with mill_in(folder) as mill, skipping() as clock:
        reading = task("file", "a", config={"action": "read", "from": "$.get('file')"}, outputs={"text": "$['text']"})
        await install(mill, workflow("a", reading, outputs=["text"]))
        upload = await Operations(mill).files.upload("a.txt", b"kept")
        await clock.skip(size)
        await Operations(mill).files.prune()
        assert outputs_of(await mill.run("a", {"file": upload["reference"]}))["text"] == "kept"


@limit(55, "store", over=65, far=6000)
async def store_patience(size, folder):
    async with mill_in(folder) as mill, skipping() as clock:
        await install(mill, workflow("a", compute("a", {"result": "1"}), outputs=["result"]))
        with closing(sqlite3.connect(mill.settings.home / "flowmill.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            running = asyncio.ensure_future(mill.run("a"))
            await asyncio.sleep(1)
            await clock.skip(size - 8)
            await asyncio.wait([running], timeout=4 if size < 60 else 30)
        assert outputs_of(await running)["result"] == 1


@limit(110, "120 seconds", over=122)
async def repository_seconds(size, folder):
    def slowly(*_):
        clock.ahead += 0 if clock.ahead else size
        time.sleep(0.3)
        return finish(*_)

    write(folder / "kit", workflow("a", compute("a", {})))
    committed(folder / "kit")
    finish = ThreadingHTTPServer.finish_request
    async with mill_in(folder) as mill, skipping() as clock:
        with patch.object(ThreadingHTTPServer, "finish_request", slowly), git_server(folder) as server:
            await mill.install(f"{server.url}/kit/.git")
        assert not (await mill.run("a")).error


@limit(45, "flowmill_run_result", over=52, far=250)
async def mcp_seconds(size, folder):
    async with (
        silent_for(size) as url,
        served(folder) as server,
        httpx2.AsyncClient(headers=bearer(ADMIN_KEY), trust_env=False, timeout=None) as http,
    ):
        pause = task("wait", "b", config={"duration": 2})
        await install(server.mill, workflow("a", fetching(url), pause, outputs=["result"]))
        async with Client(streamable_http_client(f"{server.url}/mcp", http_client=http)) as client:
            first = await client.call_tool("a", {})
            later = await client.call_tool("flowmill_run_result", {"run": first.meta["flowmill/run"]})
    assert later.structured_content["result"] == 200
    if first.structured_content != later.structured_content:
        raise Refused(first.content[0].text)


@limit(3590, "timeout", over=3602)
async def poll_seconds(size, folder):
    async with silent_for(size) as url, mill_in(folder, connector_timeout=10**6) as mill:
        await install(mill, reacting(poll={"type": "http", "config": {"url": url}}, interval=60))
        assert len(await polled(mill)) == 1


@limit(3590, "task 'a' failed", over=3602)
async def wait_for_seconds(size, folder):
    """Its first round takes this long, and its second would end it."""
    async with silent_for(size) as url, mill_in(folder, connector_timeout=10**6) as mill:
        first = plugin("core.http.Request", "b", uri=url, runIf="{{ (outputs.a.iterationCount ?? 1) < 2 }}")
        until = {"condition": "{{ outputs.a.iterationCount >= 2 }}", "failOnMaxReached": True}
        outputs_of(await run_tasks(mill, plugin("core.flow.WaitFor", "a", tasks=[first], **until)))


@limit(20, "shut down", over=30)
async def drain_seconds(size, folder):
    """A call that ends in time is kept."""
    (outside := Outside()).delay = lambda key: size
    async with skipping() as clock:
        async with mill_in(folder) as mill:
            await install(mill, workflow("a", probe("a"), outputs=["a"]))
            active = await mill.start("a")
            await outside.until_in_flight()
            draining = asyncio.create_task(mill.engine.gate.drain(mill.settings.drain_seconds))
            await clock.skip(min(size, 25))
            await draining
        assert outputs_of(await active.result())["a"] == "a"
