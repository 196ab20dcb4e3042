"""1,000 agents, each with one small workflow and a one-second interval, under `flowmill serve` for 20 seconds.
A run's delay is from its slot, which it outputs, to its start. The first seconds, in which each agent is compiled,
are left out. A slot with no run or with two is a failure. --no-peers does not apply.
"""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import median, quantiles

from benchmarks.harness import FLOWMILL, Bench, expect, provider, workspace
from benchmarks.report import Goal, Row
from benchmarks.servers import Server, flowmill_server
from flowmill import Flowmill
from flowmill.stores.runs import RunFilter

AGENTS = 1000
WARM_UP, SECONDS, CATCH_UP = 5, 20, 60
PROMPT_MS = 100
AGENT = {
    "status": "active",
    "jobs": [{"name": "tick", "interval": 1, "context": {"n": 1}}],
    "workflows": [{"name": "one-mapping", "outputs": {"n": "$.get('n')", "slot": "$.run.get('slot')"}}],
}


def measure(bench: Bench) -> Iterator[Row]:
    agents = bench.size(AGENTS)
    turns = bench.turns(lambda _: _delays(agents), ())[FLOWMILL]
    name = f"{agents:,} agents each second"
    prompt = [100 * sum(delay <= PROMPT_MS for delay in turn) / len(turn) for turn in turns]
    yield Row(f"{name}, started within {PROMPT_MS} ms", "%", {FLOWMILL: prompt}, [Goal(aim=99)])
    yield Row(f"{name}, median delay", "ms", {FLOWMILL: [median(turn) for turn in turns]}, [], lower_is_better=True)
    slowest = [quantiles(turn, n=100)[-1] for turn in turns]
    yield Row(f"{name}, 99th percentile", "ms", {FLOWMILL: slowest}, [], lower_is_better=True)


def _delays(agents: int) -> list[float]:
    with provider() as mock, workspace() as folder:
        for number in range(agents):
            (folder / f"agent-{number}.yml").write_text(json.dumps({"agent": {"name": f"agent-{number}", **AGENT}}))
        with flowmill_server(folder, mock) as (server, process):
            first = round((time.time() + WARM_UP) * 1000)
            time.sleep(WARM_UP + SECONDS + 1)
            _await_late_runs(server, first / 1000 + SECONDS)
            process.child.terminate()
            process.child.wait()
        return asyncio.run(_checked(folder, agents, range(first, first + SECONDS * 1000)))


def _await_late_runs(server: Server, end: float) -> None:
    """So that on a busy machine a slot that is late is not taken for one that was dropped."""
    with server.connect() as connection:
        while time.time() < end + CATCH_UP:
            latest = [each["last"] for each in server.call(connection, "/api/schedules")["schedules"]]
            if all(last and datetime.fromisoformat(last["last"]).timestamp() >= end for last in latest):
                return
            time.sleep(5)


async def _checked(folder: Path, agents: int, window: range) -> list[float]:
    slots, delays = defaultdict(list), []
    async with Flowmill(folder / ".flowmill", environ={}) as mill:
        for run in await mill.runs.find(RunFilter(kind="agent"), limit=2**31):
            outputs = (await mill.engine.with_values(run)).outputs
            if run.started and outputs and (slot := round(outputs["slot"].timestamp() * 1000)) in window:
                expect(FLOWMILL, "result", (run.state, outputs["n"]), ("success", 2))
                slots[run.name].append(slot)
                delays.append(run.started * 1000 - slot)
    expect(FLOWMILL, "number of runs", len(delays), agents * SECONDS)
    steps = {later - earlier for own in slots.values() for earlier, later in pairwise(sorted(own))}
    expect(FLOWMILL, "milliseconds between an agent's slots", steps, {1000})
    return delays
