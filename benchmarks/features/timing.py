"""Timing one feature at three sizes."""

import gc
import inspect
import time
from functools import partial
from statistics import median
from typing import Any

from benchmarks.features.jobs import Call, Feature, Job
from benchmarks.features.site import Site
from benchmarks.harness import Bench, expect

BARE = "bare"
DOORS = ("API", "HTTP", "CLI")
SHORT, MOST_CALLS = 0.06, 5

Times = dict[tuple[str, str], float]
"""Seconds, by size and door."""


def sizes(bench: Bench, feature: Feature) -> dict[str, int]:
    usual = bench.size(feature.usual)
    return {"small": max(1, usual // 100), "usual": usual, "large": 10 * usual}


async def times(bench: Bench, site: Site, feature: Feature, doors: tuple[str, ...] = DOORS) -> Times:
    """The usual size, which is there to judge growth by, goes only through the first door."""
    found: Times = {}
    for size, n in sizes(bench, feature).items():
        job = await feature.make(site, n)
        gc.freeze()  # or the API would pay for looking through all that the benchmark holds
        found[size, BARE], [wanted, *_] = await _timed(job, job.bare, bench.repeat if size == "large" else 0)
        for door in [door for door in doors if door in job.doors][: 1 if size == "usual" else None]:
            if door != "CLI" and (job.warm or size == "small"):
                await _timed(job, job.doors[door], 0)
            found[size, door], results = await _timed(job, job.doors[door], bench.repeat)
            for result in results:
                expect(f"{feature.name} through {door}", "result", result, wanted)
        gc.unfreeze()
        await site.clear()
    return found


async def called(call: Call) -> Any:
    result = call()
    return await result if inspect.isawaitable(result) else result


async def _timed(job: Job, call: Call, turns: int) -> tuple[float, list[Any]]:
    """The median of the turns, of which a short call gets more, and what each gave. No turns mean one call."""
    taken: list[float] = []
    results = []
    while len(taken) < max(turns, 1) or (turns and sum(taken) < SHORT and len(taken) < MOST_CALLS):
        start = time.perf_counter()
        result = await called(call)
        taken.append(time.perf_counter() - start)
        results.append(await called(partial(job.seen, result)))
    return median(taken), results
