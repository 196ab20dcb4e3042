"""The one task of an eval's run. It is no task type, since a workflow cannot hold it."""

from collections.abc import Iterable
from typing import Any

from flowmill.engine.attempt import Attempt
from flowmill.evals.spec import Eval
from flowmill.tasks.base import Task, TaskScope
from flowmill.tasks.spec import Reference, spec


@spec
class EvalTask(Task):
    subject: Eval

    def references(self) -> Iterable[Reference]:
        return self.subject.references()

    async def run(self, attempt: Attempt, scope: TaskScope) -> Any:
        from flowmill.evals.running import run_eval

        return await run_eval(self.subject, attempt, scope)
