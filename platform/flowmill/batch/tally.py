"""The caller of a batch's model calls: counts what they cost, and tells how far the job has got."""

import time
from pathlib import Path

from flowmill.batch.checkpoint import Checkpoint
from flowmill.batch.inputs import Input
from flowmill.core.caller import Caller, Level, Progress
from flowmill.core.usage import Usage
from flowmill.engine.attempt import Attempt

MOST_LOG_LINES = 200
REPORT_EVERY = 0.1


class Tally(Caller):
    def __init__(self, attempt: Attempt, checkpoint: Checkpoint) -> None:
        super().__init__(attempt.progress)
        self.budget = attempt.budget
        self._attempt = attempt
        self._checkpoint = checkpoint
        self._lines = 0
        self._next_report = 0.0

    def spend(self, usage: Usage) -> None:
        self._checkpoint.spend(usage)

    def folder(self) -> Path:
        return self._attempt.folder()

    def log(self, level: Level, message: str) -> None:
        self._lines += 1
        if self._lines <= MOST_LOG_LINES:
            self._attempt.log(level, message)
        elif self._lines == MOST_LOG_LINES + 1:
            self._attempt.log("info", "no more is logged about single rows; each failure is in the results")

    def report(self, rows: Input, *, now: bool = False) -> None:
        if now or time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + REPORT_EVERY
            state = self._checkpoint.state
            state.expected = rows.expected
            self.progress(Progress(self._attempt.path, state.done, state.expected, "rows", state.failed, state.cost))
