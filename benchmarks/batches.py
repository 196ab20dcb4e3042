"""A file of rows through a contender's whole process, with every result checked."""

import json
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.contenders.jobs import MODEL, RESULTS, ROWS, question, review_text
from benchmarks.harness import FLOWMILL, Bench, expect, provider, started, workspace

WORKFLOW = "Flowmill with a workflow"
TARGETS = {FLOWMILL: ("classify", "--model", f"openai/{MODEL}"), WORKFLOW: ("classify-row",)}
DEFAULT_AT_ONCE = 64


class Batch(NamedTuple):
    rows: int
    failed: int
    limited: int
    """Calls that were answered with 429."""
    seconds: float
    megabytes: float


class Batches:
    """`at_once=None` leaves Flowmill its default, and gives the peers the same."""

    def __init__(self, bench: Bench, at_once: int | None, *mock_options: object) -> None:
        self._bench, self._at_once, self._mock_options = bench, at_once, mock_options
        self._start_ups: dict[str, float] = {}

    def start_up(self, name: str) -> float:
        """Seconds for a file of one row: the least of two tries, since the first may have to compile bytecode."""
        if name not in self._start_ups:
            self._start_ups[name] = min(self.run(name, 1).seconds for _ in range(2))
        return self._start_ups[name]

    def net(self, name: str, rows: int) -> Batch:
        """With start-up taken off its seconds."""
        start_up, batch = self.start_up(name), self.run(name, rows)
        expect(name, "size: its start-up takes as long", batch.seconds > start_up, True)
        return batch._replace(seconds=batch.seconds - start_up)

    def run(self, name: str, rows: int) -> Batch:
        command = [sys.executable, "-m", "benchmarks.timed", *self._command(name)]
        with provider(*self._mock_options) as mock, workspace() as folder:
            with (folder / ROWS).open("w") as file:
                file.writelines(json.dumps({"review": review_text(number)}) + "\n" for number in range(rows))
            with started(command, folder, **mock.variables) as process:
                timed = process.result()
                if not (folder / RESULTS).exists():
                    raise process.failure("wrote no results")
                failed = failed_rows(name, folder / RESULTS, rows)
                if timed["status"] and not failed:
                    raise process.failure(f"exited with {timed['status']}")
            stats = mock.stats()
        expect(name, "number of paid calls", stats["paid"], rows - failed)
        if not stats["limited"]:
            expect(name, "number of failed rows", failed, 0)
        return Batch(rows, failed, stats["limited"], timed["seconds"], timed["megabytes"])

    def _command(self, name: str) -> list[object]:
        if name not in TARGETS:
            return [*self._bench.command(name, "batch", self._at_once or DEFAULT_AT_ONCE)]
        at_once = ("--concurrency", self._at_once) if self._at_once else ()
        return [sys.executable, "-m", "flowmill", "batch", *TARGETS[name], "--from", ROWS, "--to", RESULTS, *at_once]


def failed_rows(name: str, results: Path, rows: int) -> int:
    """Each row must be there once, with its own answer or none. Only Flowmill is held to the input's order."""
    indexes, failed = [], 0
    with results.open() as lines:
        for line in map(json.loads, lines):
            indexes.append(line["index"])
            if (output := line["output"]) is None:
                failed += 1
            else:
                answer = output["answer"] if name == WORKFLOW else output
                expect(name, "answer", answer, f"echo:{question(review_text(line['index']))}")
    expect(name, "rows", indexes if name in TARGETS else sorted(indexes), list(range(rows)))
    return failed
