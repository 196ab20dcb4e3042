"""From events to the ends of their runs, in the server. The bare form takes the events, and records nothing."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import orjson

from benchmarks.features import data
from benchmarks.features.brokers import Place
from benchmarks.features.calls import echoed
from benchmarks.features.databases import SHOP
from benchmarks.features.jobs import PLUGIN, Job, Values, as_flow, define_workflow, feature, turns
from benchmarks.features.site import Site, each
from benchmarks.harness import Failed
from flowmill.core.run import State
from flowmill.stores.runs import RunFilter

COPY = [{"type": "expression", "name": "copy", "outputs": {"result": "$.get('given')"}}]
KEY = "a-key-for-loopback"
INTERVAL = 0.1
TAKEN_UP = 1.2
"""Seconds in which a server takes up a new job."""


async def triggered(site: Site, job: Values, given: str, **keys: Any) -> str:
    """A workflow whose result is `given`, an expression of the event."""
    name = await define_workflow(site, COPY, jobs=[{"name": "event", "inputs": {"given": given}, **job}], **keys)
    return await taken_up(site, name)


async def triggered_flow(site: Site, trigger: Values, given: str) -> str:
    tasks = [{"id": "copy", "type": "core.debug.Return", "format": f"{{{{ {given} | toJson }}}}"}]
    triggers = [trigger | {"id": "event", "type": PLUGIN + trigger["type"]}]
    name = f"feature-{next(turns)}"
    await site.define(as_flow(name, tasks, "{{ outputs.copy.value }}", {}) | {"triggers": triggers})
    return await taken_up(site, f"bench/{name}")


async def taken_up(site: Site, name: str) -> str:
    site.closing.push_async_callback(site.client.definitions.archive, name)
    await asyncio.sleep(TAKEN_UP)
    return name


def firing(site: Site, name: str, fire: Callable[[], Awaitable[Any]], count: int, bare: Any) -> Job:
    """Reading the runs' results is no part of the time."""

    async def door() -> RunFilter:
        ended = RunFilter(name=name, state=State.SUCCESS, since=(start := time.time()))
        await fire()
        while not await site.mill.runs.find(ended, 1, count - 1):
            if time.time() > start + 60:
                raise Failed(f"{name} did not run {count:,} times")
            await asyncio.sleep(0.005)
        return ended

    async def seen(found: Any) -> list[bytes]:
        if isinstance(found, RunFilter):
            runs = await site.mill.runs.find(found, limit=2 * count)
            found = [(await site.mill.engine.with_values(run)).outputs["result"] for run in runs]
        return sorted(map(orjson.dumps, found))

    return Job({"HTTP": door}, bare, seen)


def delivering(site: Site, path: str, items: list[Any]) -> Callable[[], Awaitable[Any]]:
    async def deliver(item: Any) -> None:
        async with site.session.post(site.client.url + path, json=item, raise_for_status=True) as reply:
            await reply.read()

    return lambda: each(deliver, items)


@feature(50, "requests")
async def trigger_webhook(site: Site, n: int) -> Job:
    name, items = await triggered(site, {"webhook": KEY}, "$['body']"), data.orders(n)
    return firing(site, name, delivering(site, f"/hooks/{name}/{KEY}", items), n, lambda: echoed(site, items))


@feature(50, "requests")
async def trigger_webhook_flow(site: Site, n: int) -> Job:
    name = await triggered_flow(site, {"type": "core.trigger.Webhook", "key": KEY}, "trigger.body")
    items = data.orders(n)
    fire = delivering(site, f"/api/v1/executions/webhook/{name}/{KEY}", items)
    return firing(site, name, fire, n, lambda: echoed(site, items))


@feature(20, "runs, and one after each")
async def trigger_after(site: Site, n: int) -> Job:
    first, items = await define_workflow(site, COPY), data.orders(n)
    name = await triggered(site, {"after": first}, "$['outputs']['result']")

    async def bare() -> Any:
        return await echoed(site, await echoed(site, items))

    return firing(site, name, lambda: each(lambda item: site.client.run(first, {"given": item}), items), n, bare)


@feature(100, "new files")
async def trigger_poll(site: Site, n: int) -> Job:
    """A folder of files arrives at once. Both forms look ten times a second, until two looks agree."""
    watched, elsewhere = site.path("inbox/new").parent, site.path("bare/new").parent
    poll = {"type": "file", "config": {"action": "list", "from": "data/inbox/"}}
    name = await triggered(site, {"poll": poll, "interval": INTERVAL}, "len($['files'])")

    async def arrive(folder: Any) -> None:
        for earlier in list(folder.iterdir()):
            earlier.rename(site.path(f"done/{earlier.name}"))
        for number in range(n):
            site.path(f"draft/{number}.txt").touch()
        site.path("draft").rename(folder / str(next(turns)))

    async def bare() -> list[int]:
        await arrive(elsewhere)
        before = None
        while before != (before := {path: os.stat(path).st_mtime_ns for path in elsewhere.rglob("*.txt")}):
            await asyncio.sleep(INTERVAL)
        return [len(before)]

    return firing(site, name, lambda: arrive(watched), 1, bare)


@feature(100, "messages on Redis")
async def trigger_listen(site: Site, n: int) -> Job:
    heard, unheard = await (place := Place("redis")).opened(site), await Place("redis").opened(site)
    name = await triggered(site, {"listen": place.url}, "$['body']", **place.keys)
    bodies = [*map(orjson.dumps, data.orders(n))]

    async def bare() -> Any:
        await unheard.put(bodies)
        return [orjson.loads(body) for _ in bodies for body in await unheard.take(1)]

    return firing(site, name, lambda: heard.put(bodies), n, bare)


@feature(500, "new rows")
async def trigger_poll_flow(site: Site, n: int) -> Job:
    """The poll takes the rows out of a SQLite table. The bare form waits half an interval, the mean wait."""
    watched, elsewhere, rows = site.path("shop.db"), site.path("bare.db"), [(text,) for text in data.texts(n)]
    take = "delete from orders returning note"

    async def arrive(path: Path, rows: list[Any] = rows) -> None:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("create table if not exists orders (note)")
            database.executemany("insert into orders values (?)", rows)

    async def bare() -> list[Any]:
        await arrive(elsewhere)
        await asyncio.sleep(INTERVAL / 2)
        with closing(sqlite3.connect(elsewhere)) as database, database:
            return [[{"note": note} for (note,) in database.execute(take)]]

    await arrive(watched, [])
    poll = {"type": "jdbc.sqlite.Trigger", "url": f"jdbc:{SHOP}", "sql": take, "interval": f"PT{INTERVAL}S"}
    return firing(site, await triggered_flow(site, poll, "trigger.rows"), lambda: arrive(watched), 1, bare)
