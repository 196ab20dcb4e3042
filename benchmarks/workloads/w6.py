"""W2's run gets `kill -9` once the provider has accepted half of the calls, and a new process resumes it.
Lost: answers that are missing or wrong at the end. Repeated: calls that the provider accepted twice, which should
be no more than the 200 that may be in flight. These figures are the worst of the turns, not the median.
"""

import time
from collections.abc import Iterator
from itertools import zip_longest

from benchmarks.contenders.jobs import AT_ONCE, answers
from benchmarks.harness import ENGINES, PATIENCE, Bench, provider, started, workspace
from benchmarks.report import Goal, Row
from benchmarks.workloads.w2 import ITEMS, LATENCY


def measure(bench: Bench) -> Iterator[Row]:
    count = bench.size(ITEMS)

    def once(name: str) -> dict[str, int]:
        with provider(*LATENCY) as mock, workspace() as folder:
            with started(bench.command(name, "begin", count), folder, **mock.variables) as first:
                deadline = time.monotonic() + PATIENCE
                while mock.stats()["distinct"] < count / 2:
                    if first.child.poll() is not None or time.monotonic() > deadline:
                        raise first.failure("did not get half-way")
                    time.sleep(0.005)
                first.child.kill()
            with started(bench.command(name, "resume"), folder, **mock.variables) as second:
                results = second.result()
            stats = mock.stats()
        lost = sum(found != wanted for found, wanted in zip_longest(results, answers(count)))
        return {"lost": lost, "repeated": stats["paid"] - stats["distinct"]}

    turns = bench.turns(once, ENGINES)
    for figure, unit, most in (("lost", "items", 0), ("repeated", "calls", AT_ONCE)):
        worst = {name: [float(max(turn[figure] for turn in own))] for name, own in turns.items()}
        yield Row(f"W6, kill -9, {figure} at worst", unit, worst, [Goal(target=most)], lower_is_better=True)
