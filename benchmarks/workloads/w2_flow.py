"""W2 in the flow format, beside the workflow format: a ForEach with an http.Request for each item.
The flow sends the same messages as the workflow's `prompt` task, and its timed output picks each answer from its reply.
"""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Bench
from benchmarks.report import Row
from benchmarks.workloads import w2
from benchmarks.workloads.w1_flow import both_formats


def measure(bench: Bench) -> Iterator[Row]:
    count = bench.size(w2.ITEMS)
    yield both_formats(bench, f"W2 as a flow, {count:,} requests", "items/s", partial(w2.fan_out, bench, count))
