"""The `mapping` task, and the definition that it applies."""

from collections.abc import Iterable
from dataclasses import field
from typing import Any, ClassVar

from flowmill.engine.attempt import Attempt
from flowmill.tasks.base import Task, TaskScope, task
from flowmill.tasks.spec import Expressions, Named, Reference, Spec, evaluate, spec


@spec
class Mapping(Named):
    """A reusable set of expressions over the state."""

    inert: ClassVar = (*Named.inert, "inputs")

    outputs: Expressions = field(default_factory=dict)
    """With `$` as the state. They are the result of a task that uses the mapping."""


@spec
class MappingConfig(Spec):
    inert: ClassVar = ("action",)

    mapping: str = ""
    """The mapping's name, if it is not the task's."""


@task("mapping")
@spec
class MappingTask(Task):
    """Reshape data with the mapping of the task's name. Where there is none, the result is the task's inputs.

    Example:
        type: mapping
        name: order-totals
        inputs: {order: "$.get('order')"}
        outputs: {total: "$.get('total')"}
    """

    config: MappingConfig = field(default_factory=MappingConfig)

    def references(self) -> Iterable[Reference]:
        yield Reference("mapping", self.config.mapping or self.name, self.at)

    async def run(self, attempt: Attempt, scope: TaskScope) -> Any:
        mapping: Mapping | None = scope.definition("mapping", self.config.mapping or self.name)
        return evaluate(mapping.outputs, scope.state, scope) if mapping else scope.inputs
