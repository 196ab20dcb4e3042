"""A new process with no state runs one recorded step: `flowmill run`, Flowmill's Python API, and the peers.
Timed: from starting the process to the first byte of its result, so imports and creating the store count.
Each turn follows a start that is not timed, which leaves bytecode and the file cache warm.
"""

import sysconfig
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import ENGINES, FLOWMILL, Bench, expect, run, started, workspace
from benchmarks.report import Goal, Row

CLI = "flowmill run"


def measure(bench: Bench) -> Iterator[Row]:
    def once(name: str) -> float:
        flowmill = Path(sysconfig.get_path("scripts"), "flowmill")
        command = (
            [flowmill, "run", "one-mapping", "--input", '{"n": 0}'] if name == CLI else bench.command(name, "once")
        )
        run(command)
        with workspace() as folder:
            start = time.perf_counter()
            with started(command, folder) as process:
                first = process.stdout.read(1)
                seconds = time.perf_counter() - start
                expect(name, "result", process.result(first).get("n"), 1)
        return seconds

    samples = bench.turns(once, ENGINES, ours=(CLI, FLOWMILL))
    for door, ours in {f"`{CLI}`": samples.pop(CLI), "Python API": samples[FLOWMILL]}.items():
        goals = [Goal(("DBOS",), 1, 0.5)]
        yield Row(f"W5, start to first result, {door}", "s", samples | {FLOWMILL: ours}, goals, lower_is_better=True)
