"""Timing one feature at three sizes."""

import gc
import inspect
import time
from collections.abc import Callable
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
        offered = [door for door in doors if door in job.doors][: 1 if size == "usual" else None]
        wanted = job.seen(await called(job.bare))
        for name, call in {BARE: job.bare, **{door: job.doors[door] for door in offered}}.items():

            def check(result: Any, name: str = name, job: Job = job, wanted: Any = wanted) -> None:
                expect(f"{feature.name} through {name}", "result", job.seen(result), wanted)

            if name not in (BARE, "CLI") and (job.warm or size == "small"):
                await called(call)
            found[size, name] = await _timed(call, check, bench.repeat)
        site.clear()
    return found


async def called(call: Call) -> Any:
    result = call()
    return await result if inspect.isawaitable(result) else result


async def _timed(call: Call, check: Callable[[Any], None], turns: int) -> float:
    """The median of the turns, of which a short call gets more."""
    taken: list[float] = []
    gc.collect(1)
    while len(taken) < turns or (sum(taken) < SHORT and len(taken) < MOST_CALLS):
        start = time.perf_counter()
        result = await called(call)
        taken.append(time.perf_counter() - start)
        check(result)
    return median(taken)
