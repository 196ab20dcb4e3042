"""What a flow promises of its runs, and what happens when one falls short."""

import time
from collections.abc import Iterable
from typing import Any, Literal

from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.run import Run
from flowmill.engine.attempt import Attempt
from flowmill.engine.outcome import Killed
from flowmill.formats.flow.context import Context
from flowmill.formats.flow.dynamic import Seconds, Text
from flowmill.formats.flow.labels import label_map
from flowmill.tasks.spec import Spec, spec

VIOLATED = "sla-violated"
OVERDUE = "system.overdue"
"""The label of a run that a MAX_DURATION has stopped. It holds the `behavior`."""


@spec
class Agreement(Spec):
    id: str
    type: Literal["MAX_DURATION", "EXECUTION_ASSERTION"]
    behavior: Literal["FAIL", "CANCEL", "NONE"]
    labels: Any = None
    duration: Seconds | None = None
    assert_: Text | None = None

    def problems(self) -> Iterable[Problem]:
        key = "duration" if self.type == "MAX_DURATION" else "assert"
        if self.written.get(key) is None:
            yield Problem("missing-key", f"this {self.type} has no `{key}`", f"add `{key}:`", self.at)
        try:
            self.labels = label_map(self.labels, self.at)
        except FlowmillError as error:
            yield error.problem

    async def check(self, attempt: Attempt, context: Context) -> None:
        """Raises if the assertion is false and that ends the run."""
        try:
            if self.assert_ is None or await context.holds(self.assert_):
                return
        except FlowmillError:
            return  # it reads what the run does not have yet
        attempt.label(self.labels)
        if self.behavior != "NONE":
            error = Killed if self.behavior == "CANCEL" else FlowmillError
            raise error(VIOLATED, f"the assertion of the SLA {self.id!r} is false", "", self.at)

    def settle(self, run: Run) -> None:
        """Label a run that has ended, if it took too long."""
        if self.duration is not None and not run.restarts and time.time() - (run.started or 0) >= self.duration:
            run.labels = {**run.labels, **self.labels, **({} if self.behavior == "NONE" else {OVERDUE: self.behavior})}
