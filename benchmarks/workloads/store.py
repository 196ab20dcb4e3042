"""Listing runs and opening one through /api, with a million stored, beside the same with a thousand.
The thousand are W4's real runs, and the million are copies of their rows. Each figure is the median of 200 requests
by one client, for runs picked at random from the whole store. --no-peers does not apply.
"""

import random
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.harness import FLOWMILL, Bench, expect, provider, workspace
from benchmarks.report import Goal, Row
from benchmarks.servers import Server, flowmill_server, multiply, store_of

FEW, MANY = 1000, 1_000_000
SMALL = f"{FEW:,} runs"
REQUESTS = 200
PATHS = {
    "list the newest": "/api/runs",
    "list by name, from any run on": "/api/runs?name=chat&before={}",
    "list the failed": "/api/runs?state=failed",
    "open one": "/api/runs/{}",
    "open its tasks": "/api/runs/{}/tasks",
}


def measure(bench: Bench) -> Iterator[Row]:
    copies = bench.size(MANY // FEW)
    with provider() as mock, workspace() as small, workspace() as large:
        with flowmill_server(small, mock) as (server, _):
            server.chat(FEW)
        shutil.copytree(small, large, dirs_exist_ok=True)
        multiply(large, FEW * copies)
        with (
            flowmill_server(small, mock, server.key) as (few, _),
            flowmill_server(large, mock, server.key) as (many, _),
        ):
            sides = {FLOWMILL: (many, large, FEW * copies), SMALL: (few, small, FEW)}
            turns = bench.turns(lambda name: _times(*sides[name]), (), tuple(sides))
    for label in PATHS:
        samples = {name: [turn[label] for turn in own] for name, own in turns.items()}
        yield Row(f"{FEW * copies:,} runs, {label}", "ms", samples, [Goal((SMALL,), target=3)], lower_is_better=True)


def _times(server: Server, folder: Path, count: int) -> dict[str, float]:
    times: dict[str, list[float]] = {label: [] for label in PATHS}
    with store_of(folder) as store, server.connect() as connection:
        expect(FLOWMILL, "number of runs", store.execute("SELECT count(*) FROM runs").fetchone()[0], count)
        for _ in range(REQUESTS):
            # Past the first hundred, so that every page is full.
            [(run_id,)] = store.execute("SELECT id FROM runs WHERE number = ?", (random.randint(100, count),))
            replies = {}
            for label, path in PATHS.items():
                start = time.perf_counter()
                replies[label] = server.call(connection, path.format(run_id))
                times[label].append((time.perf_counter() - start) * 1000)
            expect(FLOWMILL, "page size", len(replies["list by name, from any run on"]["runs"]), 50)
            expect(
                FLOWMILL,
                "run",
                (replies["open one"]["id"], "message" in replies["open one"]["outputs"]),
                (run_id, True),
            )
    return {label: median(each) for label, each in times.items()}
