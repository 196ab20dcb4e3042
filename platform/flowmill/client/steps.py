"""A run's tasks, in sums and by the page."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING

from flowmill.client import calls
from flowmill.client.calls import Calls, Flavour, Subject, answer, endpoint, get, post

if TYPE_CHECKING:
    from flowmill.app.operations.steps import AttemptView, Evaluated, ItemPage, StepList
    from flowmill.app.tester import Language, Moment
    from flowmill.core.run import State


class Steps(Subject[Flavour]):
    @endpoint
    def list(self, run_id: str, *, quick: bool = False) -> Calls[StepList]:
        """Each task, and the sum of each loop's items."""
        return answer(get(calls.path("runs", run_id, "steps"), {"quick": quick}))

    @endpoint
    def items(
        self, run_id: str, step: str, *, state: State | None = None, start: int = 0, limit: int = 50
    ) -> Calls[ItemPage]:
        """What a step such as `label[*]` sums up, those that went wrong first."""
        query = {"step": step, "state": state, "start": start, "limit": limit}
        return answer(get(calls.path("runs", run_id, "items"), query))

    @endpoint
    def attempts(self, run_id: str, path: str, *, whole: bool = False) -> Calls[builtins.list[AttemptView]]:
        """At one task or item, such as `label[7]`, with the model's reply."""
        return answer(get(calls.path("runs", run_id, "attempts"), {"path": path, "whole": whole}))

    @endpoint
    def evaluate(
        self,
        run_id: str,
        expression: str,
        *,
        language: Language | None = None,
        task: str | None = None,
        moment: Moment = "after",
    ) -> Calls[Evaluated]:
        """Try an expression on the state before or after a task or, without one, the run. It changes nothing."""
        body = {"expression": expression, "language": language, "task": task, "moment": moment}
        return answer(post(calls.path("runs", run_id, "evaluate"), body=body, repeatable=True))
