"""50,000 rows from one JSON Lines file to another, 256 at once, at 50 ms a call; 5,120 a second is the ceiling.
`flowmill batch` checkpoints each row, and runs a prompt, or a workflow of a mapping, that prompt and a mapping.
Curator can resume too; the SDK and bare aiohttp keep nothing. The slow peers get fewer rows, as the table says.
Timed: each contender's whole process, less its start-up, which is its time for a file of one row and is shown too.
"""

from collections.abc import Iterator

from benchmarks.batches import WORKFLOW, Batches
from benchmarks.harness import FLOWMILL, Bench
from benchmarks.report import Goal, Row

ROWS = 50_000
FEWER_ROWS = {"openai": 20_000, "Curator": 5_000}
AT_ONCE = 256
LATENCY = ("--latency-ms", 50)


def measure(bench: Bench) -> Iterator[Row]:
    batches = Batches(bench, AT_ONCE, *LATENCY)
    results = bench.turns(
        lambda name: batches.net(name, bench.size(FEWER_ROWS.get(name, ROWS))),
        ("aiohttp", *FEWER_ROWS),
        ours=(FLOWMILL, WORKFLOW),
    )
    rates = {name: [each.rows / each.seconds for each in own] for name, own in results.items()}
    by_workflow = {FLOWMILL: rates.pop(WORKFLOW), "its prompt alone": rates[FLOWMILL]}

    fewer = ", ".join(f"{name} {bench.size(rows):,}" for name, rows in FEWER_ROWS.items() if name in rates)
    goals = [Goal(("openai",), target=2), Goal(("Curator",), target=5), Goal(("aiohttp",), aim=0.9)]
    yield Row(f"W3, {bench.size(ROWS):,} rows{fewer and f' ({fewer})'}", "rows/s", rates, goals)
    yield Row("W3, a three-task workflow per row", "rows/s", by_workflow, [Goal(("its prompt alone",), target=0.5)])
    yield Row("W3, start-up", "s", {name: [batches.start_up(name)] for name in rates}, [])
    yield Row("W3, peak memory", "MB", {name: [each.megabytes for each in results[name]] for name in rates}, [])
