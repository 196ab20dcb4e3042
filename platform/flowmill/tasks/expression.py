"""The `expression` task."""

from typing import Any

from flowmill.engine.attempt import Attempt
from flowmill.tasks.base import Getter, Task, TaskScope, falling_back, task
from flowmill.tasks.spec import spec


@task("expression")
@spec
class ExpressionTask(Task):
    """Compute values from the state. It does no other work, and `$.get` in its outputs reads the state.

    Example:
        type: expression
        name: count
        outputs: {words: "len($.get('text').split())"}
    """

    async def run(self, attempt: Attempt, scope: TaskScope) -> Any:
        return {}

    def getter(self, result: Any, scope: TaskScope) -> Getter:
        return falling_back(result, scope)
