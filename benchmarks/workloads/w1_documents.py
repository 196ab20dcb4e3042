"""W1, but each of Flowmill's steps also saves a document, and all are read back after the clock stops.
The peers run W1 unchanged: a step's checkpoint stands for its document, so they make no second write.
"""

from collections.abc import Iterator
from functools import partial

from benchmarks.contenders.jobs import STEPS, WARM_UP
from benchmarks.harness import ENGINES, FLOWMILL, Bench, expect, run
from benchmarks.report import Goal, Row
from benchmarks.workloads import w1


def measure(bench: Bench) -> Iterator[Row]:
    for at_once in w1.AT_ONCE:
        samples = bench.turns(partial(writes, bench, at_once), ENGINES)
        yield Row(f"W1, document writes, {at_once} at once", "steps/s", samples, [Goal(ENGINES, 3, 10)])


def writes(bench: Bench, at_once: int, name: str) -> float:
    if name != FLOWMILL:
        return w1.chains(bench, at_once, name)
    runs = bench.size(w1.RUNS)
    result = run(bench.command(name, "documents", runs, at_once))
    wanted = [[number, number + step] for number in range(runs + WARM_UP) for step in range(STEPS)]
    expect(name, "documents", result["stored"], wanted)
    return w1.rate(name, runs, result)
