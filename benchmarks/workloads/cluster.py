"""A server and workers on a MongoDB and a Temporal of their own, which may be emulated: so ratios and counts only.
A batch of 8,192 rows at 2 s a call and 64 at once for each worker, on four workers and on one, from request to result.
Then W3r's rows and limit on four workers. Then what a run of one prompt costs, one at a time and 50 at once.
Round trips are MongoDB's own count of all processes' commands, less the idle rate. Temporal's actions are the
starts, signals, activities and timers in a run's history. --no-peers does not apply.
"""

import asyncio
import json
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from benchmarks.batches import failed_rows
from benchmarks.contenders.jobs import MODEL, RESULTS, ROWS, question, review_text
from benchmarks.harness import FLOWMILL, PATIENCE, Bench, Process, Provider, expect, provider, workspace
from benchmarks.report import Goal, Row
from benchmarks.servers import wait_for
from benchmarks.workloads import w3, w3r

if TYPE_CHECKING:
    from benchmarks.clusters import Cluster

BATCH, LATENCY_MS, RUNS, AT_ONCE, IDLE_SECONDS = 8192, 2000, 200, 50, 5
ONE = "one worker"
COMMANDS = "find getMore aggregate insert update delete findAndModify commitTransaction abortTransaction"
ACTIONS = "workflow_execution_started workflow_execution_signaled activity_task_scheduled timer_started"
BATCH_TASK = {
    "type": "batch",
    "name": "all",
    "connector": {"name": "openai", "model": MODEL},
    "config": {"from": ROWS, "to": RESULTS, "prompt": "classify"},
}
BATCH_WORKFLOW = {"name": "all-rows", "title": "All rows", "outputs": {"workflow-status": "'executed'"}}


class Cost(NamedTuple):
    seconds: float
    trips: float
    stored: float
    cpu_ms: float
    """Of the workers."""


def measure(bench: Bench) -> Iterator[Row]:
    from benchmarks.clusters import Cluster, own_services

    with own_services() as services, workspace() as folder, Cluster(services, folder) as cluster:
        (folder / "all-rows.yml").write_text(json.dumps({"workflow": BATCH_WORKFLOW | {"tasks": [BATCH_TASK]}}))
        meter = Meter(cluster)
        yield from _batches(bench, meter)
        yield from _limited(bench, meter)
        yield from _runs(bench, meter)


def _batches(bench: Bench, meter: "Meter") -> Iterator[Row]:
    rows = bench.size(BATCH)

    def once(name: str) -> Cost:
        with meter.working(1 if name == ONE else 4, "--latency-ms", LATENCY_MS) as mock:
            cost, failed = meter.batch(rows)
            expect(name, "failed rows and paid calls", (failed, mock.stats()["paid"]), (0, rows))
        return cost

    costs = bench.turns(once, (), ours=(FLOWMILL, ONE))
    speeds = {
        name: [one.seconds / own.seconds for one, own in zip(costs[ONE], each, strict=True)]
        for name, each in costs.items()
    }
    yield Row(f"Cluster, {rows:,} rows on four workers", "x one worker", speeds, [Goal(target=3.4)])
    for field, unit in (("trips", "round trips"), ("stored", "bytes stored"), ("cpu_ms", "ms of workers' CPU")):
        figures = {name: [1000 * getattr(cost, field) / rows for cost in each] for name, each in costs.items()}
        yield Row("Cluster, 1,000 rows", unit, figures, [])


def _limited(bench: Bench, meter: "Meter") -> Iterator[Row]:
    rows = bench.size(w3r.ROWS)
    with meter.working(4, *w3.LATENCY, "--per-second", w3r.LIMIT) as mock:
        _, failed = meter.batch(rows)
        limited = 100 * mock.stats()["limited"] / rows
    name = f"Cluster, four workers under a limit of {w3r.LIMIT}/s"
    yield Row(name, "failed rows", {FLOWMILL: [failed]}, [Goal(target=0)], lower_is_better=True)
    yield Row(name, "429s, % of rows", {FLOWMILL: [limited]}, [Goal(target=15, aim=5)], lower_is_better=True)


def _runs(bench: Bench, meter: "Meter") -> Iterator[Row]:
    def row(name: str, unit: str, figure: float) -> Row:
        return Row(f"Cluster, {name}", unit, {FLOWMILL: [figure]}, [])

    runs = bench.size(RUNS)
    with meter.working(1):
        yield row("an idle server and worker", "round trips/s", meter.idle.trips / meter.idle.seconds)
        yield row("a run", "Temporal actions", asyncio.run(meter.actions(meter.chats(1, 1)[0])))
        for name, count, at_once in (("a run alone", max(runs // 10, 1), 1), (f"a run among {AT_ONCE}", runs, AT_ONCE)):
            before = meter.read()
            meter.chats(count, at_once)
            cost = meter.since(before)
            yield row(name, "round trips", cost.trips / count)
            yield row(name, "ms of a worker's CPU", cost.cpu_ms / count)
        yield row("a run", "bytes stored", cost.stored / count)
    with meter.working(1, "--latency-ms", 1000 * PATIENCE, drain=False) as mock:

        def kilobytes_with(more: int) -> int:
            wanted = mock.stats()["paid"] + more
            meter.chats(more, AT_ONCE, wait=False)
            wait_for(meter.workers[0], lambda: mock.stats()["paid"] >= wanted)
            return _stat(meter.workers[0])[21] * os.sysconf("SC_PAGESIZE") // 1024

        few, many = kilobytes_with(10), kilobytes_with(runs)
        yield row("a worker", "MB", few / 1024)
        yield row("a run in a call", "KB of its worker", (many - few) / runs)


class Meter:
    def __init__(self, cluster: "Cluster") -> None:
        self._cluster, self._server = cluster, cluster.server()[0]
        self.workers: list[Process] = []

    @contextmanager
    def working(self, count: int, *mock_options: object, drain: bool = True) -> Iterator[Provider]:
        with provider(*mock_options) as mock:
            self.workers = self._cluster.workers(*[mock.variables] * count)
            time.sleep(2)  # for their first chores
            before = self.read()
            time.sleep(IDLE_SECONDS)
            self.idle = _less(self.read(), before)
            yield mock
            for worker in self.workers:
                (worker.child.terminate if drain else worker.child.kill)()
            for worker in self.workers:
                worker.child.wait()

    def read(self) -> Cost:
        database = self._cluster.database
        commands = database.command("serverStatus")["metrics"]["commands"]
        ticks = sum(sum(_stat(worker)[11:13]) for worker in self.workers)
        trips, stored = sum(commands[name]["total"] for name in COMMANDS.split()), database.command("dbStats")
        return Cost(time.monotonic(), trips, stored["dataSize"], 1000 * ticks / os.sysconf("SC_CLK_TCK"))

    def since(self, before: Cost) -> Cost:
        cost = _less(self.read(), before)
        share = cost.seconds / self.idle.seconds
        return cost._replace(trips=cost.trips - share * self.idle.trips, cpu_ms=cost.cpu_ms - share * self.idle.cpu_ms)

    def batch(self, rows: int) -> tuple[Cost, int]:
        folder = self._cluster.folder
        (folder / ROWS).write_text("".join(json.dumps({"review": review_text(n)}) + "\n" for n in range(rows)))
        (folder / RESULTS).unlink(missing_ok=True)
        before = self.read()
        run = self._run("all-rows", {})
        cost = self.since(before)
        expect(FLOWMILL, f"end ({run['error']})", (folder / RESULTS).exists(), True)
        return cost, failed_rows(FLOWMILL, folder / RESULTS, rows)

    def chats(self, count: int, at_once: int, *, wait: bool = True) -> list[str]:
        def chat(number: int) -> str:
            run = self._run("chat", {"messages": [{"role": "user", "content": review_text(number)}]}, wait)
            if wait:
                expect(FLOWMILL, "answer", run["outputs"].get("message"), f"echo:{question(review_text(number))}")
            return str(run["id"])

        with ThreadPoolExecutor(at_once) as pool:
            return list(pool.map(chat, range(count)))

    async def actions(self, run_id: str) -> int:
        from temporalio.client import Client

        client = await Client.connect(self._cluster.variables["FLOWMILL_TEMPORAL"])
        workflow = client.get_workflow_handle(f"{self._cluster.database.name}/{run_id}")
        await workflow.result()
        events = (await workflow.fetch_history()).events
        kinds = [str(event.WhichOneof("attributes")).removesuffix("_event_attributes") for event in events]
        return sum(kind in ACTIONS.split() for kind in kinds)

    def _run(self, name: str, inputs: object, wait: bool = True) -> Any:
        with self._server.connect(PATIENCE) as connection:
            return self._server.call(connection, "/api/runs", {"name": name, "inputs": inputs, "wait": wait})


def _less(later: Cost, earlier: Cost) -> Cost:
    return Cost._make(one - other for one, other in zip(later, earlier, strict=True))


def _stat(process: Process) -> list[int]:
    """The numbers of /proc/PID/stat, with its third field at 0."""
    return [0, *map(int, Path(f"/proc/{process.child.pid}/stat").read_text().rpartition(") ")[2].split()[1:])]
