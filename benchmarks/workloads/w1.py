"""200 runs of ten recorded steps, each adding one to a number, at 1 and at 50 runs at once.
Timed: from starting the first run to the last result, after three runs that are not timed.
The peers commit before each next step. Flowmill records every step too, but a mapping can safely be done again,
so it does not wait for the disk between them. For a wait at every step, see w1-documents.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.contenders.jobs import STEPS
from benchmarks.harness import ENGINES, Bench, expect, run
from benchmarks.report import Goal, Row

RUNS = 200
AT_ONCE = (1, 50)


def measure(bench: Bench) -> Iterator[Row]:
    for at_once in AT_ONCE:
        samples = bench.turns(partial(chains, bench, at_once), ENGINES)
        yield Row(f"W1, mappings, {at_once} at once", "steps/s", samples, [Goal(ENGINES, 10, 30)])


def chains(bench: Bench, at_once: int, name: str) -> float:
    runs = bench.size(RUNS)
    return rate(name, runs, run(bench.command(name, "chain", runs, at_once)))


def rate(name: str, runs: int, result: Any) -> float:
    expect(name, "results", result["results"], [number + STEPS for number in range(runs)])
    return float(runs * STEPS / result["seconds"])
