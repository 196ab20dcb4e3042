"""What a flow's task sees."""

from typing import Any, Literal

from flowmill.core.caller import Level
from flowmill.core.codec import Values
from flowmill.core.run import Run
from flowmill.formats.flow.context import Context


class FlowScope(Context):
    """`names` is the template context; `flow`, `namespace`, `services` and the rendering come from `Context`."""

    run: Run
    task_run_id: str
    loop_values: tuple[str, ...]
    """The items of the loops around the task, outermost first."""

    def decision_of(self, container: type) -> Any:
        """What `before` gave in the nearest container of this type, also in its own `after`. None outside one."""
        raise NotImplementedError

    def log(self, level: str, message: str) -> None:
        """At one of the format's levels, and only if the task's `logLevel` lets it through."""
        raise NotImplementedError

    def metric(self, name: str, value: float, kind: str = "counter", tags: Values | None = None) -> None:
        raise NotImplementedError

    def keep(self, outputs: Values) -> None:
        """What the task publishes if it now fails."""
        raise NotImplementedError
