"""The console with 100,000 runs stored, beside the same with the few hundred of benchmarks/seed.py, which they copy.
A page's time is the server's, until it has sent the page with its data: 5 openings a turn. A browser adds the same to
both. A run's page is also opened on 10,000 items beside 10, and a batch's on 10,000 child runs beside 10; a large run's
items follow its first look. Then W4 runs on the large store, with five live pages open and with none.
--no-peers does not apply.
"""

import asyncio
import shutil
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import product

import httpx

from benchmarks.harness import FLOWMILL, Bench, expect, provider, workspace
from benchmarks.open_page import OpenPage
from benchmarks.report import Goal, Row
from benchmarks.seed import seed
from benchmarks.servers import Server, flowmill_server, multiply
from benchmarks.workloads.w4 import CLIENTS, SECONDS

RUNS, ITEMS, FEW_ITEMS = 100_000, 10_000, 10
SMALL, ALONE = "a small store", "no page open"
OPENINGS = 5
COPIED = "finished NOT NULL AND parent IS NULL AND user IN ('support-desk', 'storefront')"
DEFINITION = "definitions/workflow?name=triage-tickets"
PAGES = [
    "",
    "?period=90d",
    "definitions",
    DEFINITION,
    f"{DEFINITION}&tab=about",
    "runs",
    "runs?state=failed",
    "runs?name=daily-digest",
    "runs?state=success&since=24h",
    "runs?user=operations",
    "runs?label=team=billing",
    "runs/new?name=triage-tickets",
    "runs/{failed}",
    "runs/{flow}?tab=log",
    "runs/{items}",
    "runs/{items}?tab=graph",
    "batches",
    "batches/{batch}",
    "batches/{children}",
    "schedules",
    "approvals",
    "logs",
    "logs?words=spelt",
    "logs?name=refund",
    "chat",
    "documents",
    "kv",
    "templates",
    "secrets",
    "users",
    "audit",
]
LEFT_OPEN = ["", "runs", "runs/{waiting}", "batches", "approvals"]


def measure(bench: Bench) -> Iterator[Row]:
    runs, seconds = bench.size(RUNS), bench.size(SECONDS)
    with provider() as mock, workspace() as small, workspace() as large:
        made = asyncio.run(seed(small, mock.variables))
        shutil.copytree(small, large, dirs_exist_ok=True)
        multiply(large, runs, COPIED)
        with (
            flowmill_server(small, mock, made["token"]) as (few, _),
            flowmill_server(large, mock, made["token"]) as (many, _),
        ):
            sides = {
                FLOWMILL: (many, made | _wide(many, bench.size(ITEMS))),
                SMALL: (few, made | _wide(few, FEW_ITEMS)),
            }
            times = asyncio.run(_times(sides, OPENINGS * bench.repeat))
            many.load(CLIENTS, 1)
            pages = {FLOWMILL: [path.format(**made) for path in LEFT_OPEN], ALONE: []}
            rates = bench.turns(lambda name: asyncio.run(_rate(many, pages[name], seconds)), (), tuple(pages))
    for path, samples in times.items():
        yield Row(f"Console, {runs:,} runs, /{path}", "ms", samples, [Goal((SMALL,), target=3)], lower_is_better=True)
    yield Row(f"W4 with {len(LEFT_OPEN)} pages open", "requests/s", rates, [Goal((ALONE,), target=0.9)])


def _wide(server: Server, count: int) -> dict[str, str]:
    """The ids of a run with this many items, and of one with this many children."""
    ids = {}
    with server.connect() as connection:
        connection.timeout = 900
        for label, name in {"items": "check-prices", "children": "check-price-lists"}.items():
            run = server.call(connection, "/api/runs", {"name": name, "inputs": {"items": count}})
            expect(FLOWMILL, f"outputs of {name}", run["outputs"].get("checked"), count)
            ids[label] = run["id"]
    return ids


@asynccontextmanager
async def _signed_in(server: Server) -> AsyncIterator[httpx.AsyncClient]:
    async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{server.port}", trust_env=False, timeout=120) as http:
        await http.post("/console/sign-in", data={"token": server.key})
        yield http


async def _times(sides: dict[str, tuple[Server, dict[str, str]]], openings: int) -> dict[str, dict[str, list[float]]]:
    """The sides take turns at each opening, so that a machine's slow spells fall on both."""
    times: dict[str, dict[str, list[float]]] = {path: {name: [] for name in sides} for path in PAGES}
    async with AsyncExitStack() as opened:
        clients = {name: await opened.enter_async_context(_signed_in(server)) for name, (server, _) in sides.items()}
        for path, name in product(PAGES * openings, sides):
            start = time.perf_counter()
            answer = await clients[name].get(f"/console/{path.format(**sides[name][1])}")
            times[path][name].append((time.perf_counter() - start) * 1000)
            expect(FLOWMILL, f"status of /{path}", answer.status_code, 200)
    return times


async def _rate(server: Server, paths: list[str], seconds: int) -> float:
    async with _signed_in(server) as http, AsyncExitStack() as opened:
        for path in paths:
            page = await OpenPage().open(http, (await http.get(f"/console/{path}")).text)
            opened.push_async_callback(page.close)
        load = await asyncio.to_thread(server.load, CLIENTS, seconds)
    return load.requests / load.seconds
