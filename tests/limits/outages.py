"""How long, how often and how much Flowmill waits for something that is down or slow."""

import asyncio
import socket
import threading
from contextlib import contextmanager
from unittest.mock import patch

import aiohappyeyeballs
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from flowmill.client import AsyncClient
from flowmill.core.caller import Caller
from flowmill.models import Chat, ModelChoice
from flowmill.models.daily import today
from flowmill.server.traces import ENDPOINT, Exporter, tracing
from flowmill.triggers.notices import SHELF
from flowmill.triggers.poller import Poll
from flowmill.triggers.streams_listener import Listener
from tests.limits.clocks import DAY, skipping
from tests.limits.limit import Refused, cap, limit, mill_in
from tests.limits.runs import outputs_of
from tests.support.control import ran
from tests.support.definitions import compute, install, workflow
from tests.support.events import reacting
from tests.support.plugins import plugin, run_tasks
from tests.support.provider import Provider


async def noticed(mill, server):
    outputs_of(await ran(mill, compute("a", {}), notify=[{"events": "success", "to": str(server.make_url("/"))}]))


@limit(3 * DAY - 60, "given up", over=3 * DAY + 60)
async def notice_seconds(size, folder):
    """Its target still fails at this age, and is well at the next try."""

    async def handler(request):
        statuses.append(status)
        return web.Response(status=status)

    statuses, status = [], 400
    async with skipping() as clock, RawTestServer(handler) as server:
        async with mill_in(folder) as mill:
            await noticed(mill, server)
        for skipped, status in ((size, 400), (900, 200)):  # noqa: B007
            await clock.skip(skipped)
            async with mill_in(folder) as mill:
                mill.notices.start()
        async with mill_in(folder) as mill:
            assert not await mill.store.shelf(SHELF).items()
    assert statuses.count(400) >= 2
    if 200 not in statuses:
        raise Refused("given up")


@limit(8, "left for later", over=11)
async def notice_closing_seconds(size, folder):
    async def handler(request):
        await clock.skip(size)
        return web.Response()

    async with skipping() as clock, RawTestServer(handler) as server:
        async with mill_in(folder) as mill:
            await noticed(mill, server)
        async with mill_in(folder) as mill:
            if await mill.store.shelf(SHELF).items():
                raise Refused("left for later")


@contextmanager
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


async def third_pause(start):
    """Of the task that `start` makes. Its pauses are noted and not waited for."""

    async def noting(seconds, sleep=asyncio.sleep):
        if seconds > 5 and asyncio.current_task() is working:
            pauses.append(seconds)
            seconds = 0
        await sleep(seconds)

    pauses = []
    with patch("asyncio.sleep", noting):
        working = start()
        while len(pauses) < 3 and not working.done():
            await asyncio.sleep(0.02)
        working.cancel()
        await asyncio.wait([working])
    return pauses[2]


@cap(900)
async def failing_poll_pause(size, folder):
    """Three doublings of the interval come to this."""
    async with mill_in(folder) as mill:
        reading = {"type": "file", "config": {"action": "read", "from": "absent.txt"}}
        await install(mill, reacting(poll=reading, interval=size / 8))
        (trigger,) = await mill.events.current("poll")
        return round(await third_pause(lambda: asyncio.create_task(Poll(mill.events, trigger).repeat())))


@cap(30)
async def broker_pause(size, folder):
    """Two doublings of the first pause come to this, and chance takes nothing off."""
    with (
        closed_port() as address,
        patch("flowmill.triggers.streams_listener.FIRST_PAUSE", size / 4),
        patch("random.uniform", max),
    ):
        async with mill_in(folder) as mill:
            await install(mill, reacting(listen=f"redis://{address}/a"))
            (trigger,) = await mill.events.current("listen")
            return round(await third_pause(lambda: Listener(trigger, mill.events)._task))


@limit(28, "connect", over=32, far=250)
async def flow_connect_seconds(size, folder):
    async def slowly(*given, connect=aiohappyeyeballs.start_connection, **more):
        await clock.skip(size)
        return await connect(*given, **more)

    async def handler(request):
        return web.Response()

    async with skipping() as clock, RawTestServer(handler) as server, mill_in(folder) as mill:
        with patch("aiohappyeyeballs.start_connection", slowly):
            outputs_of(await run_tasks(mill, plugin("core.http.Request", "a", uri=str(server.make_url("/")))))
        assert clock.ahead == size


@limit(57, "no-answer", over=61)
async def client_patience(size, folder):
    """The server drops every connection until so long after the first."""

    async def handler(request):
        if clock.ahead:
            dropped.append(request)
        if len(dropped) > 2:  # the HTTP library may itself repeat a try once
            return web.json_response({"runs": [], "next": None})
        request.transport.abort()
        return web.Response()

    dropped = []
    async with (
        skipping() as clock,
        RawTestServer(handler) as server,
        AsyncClient(str(server.make_url("")), "key", timeout=10**6) as client,
    ):
        listing = asyncio.ensure_future(client.runs.list())
        await asyncio.sleep(0.5)
        await clock.skip(size - 0.7)
        assert (await listing)["runs"] == []


@limit(8, "daily budget", over=11)
async def daily_budget_seconds(size, folder):
    """Another process has set all of it aside, and gives it back after so long."""
    with Provider("fine") as provider:
        async with mill_in(folder, provider.environ, daily_budget=1) as mill, skipping() as clock:
            models, chat = mill.services.models, Chat([{"role": "user", "content": "?"}])
            choice, day = ModelChoice(model="openai/gpt-4o-mini"), today()
            await models.chat(choice, chat, Caller())
            await mill.store.commit(models.daily.holding(day, 1, 0))
            asking = asyncio.ensure_future(models.chat(choice, chat, Caller()))
            await clock.skip(size)
            assert len(provider.chats) == 1
            await mill.store.commit(models.daily.settling(day, 1, 0))
            assert (await asking).text == "fine"


@cap(10_000, far=12_000)
async def runs_waiting_for_traces(size, folder):
    def send(_, roots):
        traced.extend(roots)
        released.wait(200)

    traced, released = [], threading.Event()
    with closed_port() as address, patch.object(Exporter, "send", send):
        async with mill_in(folder, {ENDPOINT: f"http://{address}"}) as mill, tracing(mill):
            await install(mill, workflow("a", compute("a", {})))
            await mill.run("a")
            while not traced:
                await asyncio.sleep(0.02)
            for start in range(0, size, 100):
                runs = await asyncio.gather(*(mill.run("a") for _ in range(min(100, size - start))))
                assert not any(run.error for run in runs)
            released.set()
            while len(traced) <= 10_000:
                await asyncio.sleep(0.02)
    return len(traced) - 1
