"""The `log` task."""

from typing import Any, ClassVar

from flowmill.core.caller import Level
from flowmill.core.jsontext import to_json
from flowmill.engine.attempt import Attempt
from flowmill.tasks.base import TaskScope, task
from flowmill.tasks.expression import ExpressionTask
from flowmill.tasks.spec import Spec, Text, spec


def message_of(message: Text, scope: TaskScope) -> str:
    value = message(scope.state, scope)
    return value if isinstance(value, str) else to_json(value).decode()


@spec
class LogConfig(Spec):
    closed: ClassVar[bool] = True

    message: Text
    level: Level = "info"


@task("log")
@spec
class LogTask(ExpressionTask):
    """Add a line to the run's log.

    Example:
        type: log
        name: say
        config: {message: "$.fill('{count} rows read')"}
    """

    closed: ClassVar[bool] = True

    config: LogConfig

    async def run(self, attempt: Attempt, scope: TaskScope) -> Any:
        attempt.log(self.config.level, message_of(self.config.message, scope))
        return {}
