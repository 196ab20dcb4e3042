"""W3's `flowmill batch` on 100,000 rows and then on 1,000,000, against a mock with no latency.
Memory is the process's peak resident size. Time is as in W3, and counts as linear if a row takes at most 1.2 times
as long in the larger job. It runs only when named, and once: --repeat and --no-peers do not apply.
"""

from collections.abc import Iterator

from benchmarks.batches import Batches
from benchmarks.harness import FLOWMILL, Bench
from benchmarks.report import Goal, Row
from benchmarks.workloads.w3 import AT_ONCE

SIZES = (100_000, 1_000_000)


def measure(bench: Bench) -> Iterator[Row]:
    batches = Batches(bench, AT_ONCE)
    small, large = (batches.net(FLOWMILL, bench.size(rows)) for rows in SIZES)
    fewer = f"at {small.rows:,} rows"

    memory = {FLOWMILL: [large.megabytes], fewer: [small.megabytes]}
    goals = [Goal((fewer,), target=1.3), Goal(target=250)]
    yield Row(f"{large.rows:,} rows, peak memory, one turn", "MB", memory, goals, lower_is_better=True)
    times = {FLOWMILL: [1e6 * large.seconds / large.rows], fewer: [1e6 * small.seconds / small.rows]}
    yield Row(
        f"{large.rows:,} rows, time, one turn", "µs a row", times, [Goal((fewer,), target=1.2)], lower_is_better=True
    )
