"""The `fail` task."""

from dataclasses import field
from typing import Any, ClassVar, Literal

from flowmill.core.problem import FlowmillError, Problem
from flowmill.engine.attempt import Attempt
from flowmill.tasks.base import Task, TaskScope, task
from flowmill.tasks.log import message_of
from flowmill.tasks.spec import Spec, Text, spec


@spec
class FailConfig(Spec):
    closed: ClassVar[bool] = True

    message: Text | None = None
    level: Literal["error", "warning"] = "error"


@task("fail")
@spec
class FailTask(Task):
    """Fail with a message of your own. With `level: warning` the run goes on, and ends as a warning.

    Example:
        type: fail
        name: no-rows
        condition: not $.get('rows')
        config: {message: The export was empty}
    """

    closed: ClassVar[bool] = True

    config: FailConfig = field(default_factory=FailConfig)

    async def run(self, attempt: Attempt, scope: TaskScope) -> Any:
        message = message_of(self.config.message, scope) if self.config.message else "it is a `fail` task"
        if self.config.level == "error":
            raise FlowmillError("failed-on-purpose", message)
        attempt.log("warning", message)
        attempt.warn(Problem("failed-on-purpose", attempt.walk.ports.sealer.mask(message), at=self.at))
        return {}
