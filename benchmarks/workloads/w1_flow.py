"""W1 in the flow format, beside the workflow format: ten Return tasks, each adding one to the last one's output."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.harness import FLOWMILL, Bench
from benchmarks.report import Goal, Row
from benchmarks.workloads import w1

WORKFLOW = "workflow format"
CONTENDERS = {FLOWMILL: "flow", WORKFLOW: FLOWMILL}
"""By the name in the report, whose Flowmill column holds the flow's figure."""


def measure(bench: Bench) -> Iterator[Row]:
    for at_once in w1.AT_ONCE:
        yield both_formats(bench, f"W1 as a flow, {at_once} at once", "steps/s", partial(w1.chains, bench, at_once))


def both_formats(bench: Bench, title: str, unit: str, once: Callable[[str], float]) -> Row:
    samples = bench.turns(lambda name: once(CONTENDERS[name]), others=(), ours=tuple(CONTENDERS))
    return Row(title, unit, samples, [Goal((WORKFLOW,), target=0.5)])
