"""3,000 rows at 50 ms a call, against a limit of 200 calls a second that nothing announces.
`flowmill batch` has all its defaults, and the SDK has its default retries and as many rows at once (64).
Timed as in W3, and only answered rows count. The limit allows a first burst of 200, so the ceiling is 214 a second.
"""

from collections.abc import Iterator

from benchmarks.batches import Batches
from benchmarks.harness import Bench
from benchmarks.report import Goal, Row
from benchmarks.workloads.w3 import LATENCY

ROWS = 3000
LIMIT = 200


def measure(bench: Bench) -> Iterator[Row]:
    rows, batches = bench.size(ROWS), Batches(bench, None, *LATENCY, "--per-second", LIMIT)
    results = bench.turns(lambda name: batches.net(name, rows), ("openai",)).items()

    # The worst turn, since a median would hide one that lost rows.
    failed = {name: [float(max(each.failed for each in own))] for name, own in results}
    rates = {name: [(rows - each.failed) / each.seconds for each in own] for name, own in results}
    limited = {name: [100 * each.limited / rows for each in own] for name, own in results}
    yield Row(f"W3r, failed of {rows:,}, worst turn", "rows", failed, [Goal(target=0)], lower_is_better=True)
    yield Row(f"W3r, under a limit of {LIMIT}/s", "rows/s", rates, [Goal(target=0.9 * LIMIT, aim=0.97 * LIMIT)])
    yield Row("W3r, 429s", "% of rows", limited, [Goal(target=15, aim=5)], lower_is_better=True)
