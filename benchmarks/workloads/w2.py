"""One run of 2,000 model calls that take 50 ms each, 200 at once; 4,000 a second is the ceiling.
Timed: from handing over the list to holding every answer, in order. Each contender first makes one run of three
items that is not timed, so imports and opening the store are left out, and opening the other connections is not.
Flowmill uses its `prompt` task and whole gateway; the others make a bare aiohttp call.
"""

from collections.abc import Iterator
from functools import partial

from benchmarks.contenders.jobs import WARM_UP, answers
from benchmarks.harness import ENGINES, Bench, expect, provider, run
from benchmarks.report import Goal, Row

ITEMS = 2000
LATENCY = ("--latency-ms", 50)


def measure(bench: Bench) -> Iterator[Row]:
    count = bench.size(ITEMS)
    samples = bench.turns(partial(fan_out, bench, count), (*ENGINES, "aiohttp"))
    yield Row(f"W2, {count:,} prompts", "items/s", samples, [Goal(ENGINES, target=2), Goal(("aiohttp",), aim=0.85)])


def fan_out(bench: Bench, count: int, name: str) -> float:
    with provider(*LATENCY) as mock:
        result = run(bench.command(name, "fan-out", count), **mock.variables)
        expect(name, "answers", result["results"], answers(count))
        expect(name, "number of calls", mock.stats()["paid"], count + WARM_UP)
    return float(count / result["seconds"])
