"""The `workflow` task: another workflow as a child run."""

from collections.abc import Iterable
from typing import Any

from flowmill.core.problem import FlowmillError
from flowmill.core.run import State
from flowmill.engine.attempt import Attempt
from flowmill.tasks.base import Task, TaskScope, task
from flowmill.tasks.spec import Reference, Spec, spec


@spec
class WorkflowUse(Spec):
    name: str


@task("workflow")
@spec
class WorkflowTask(Task):
    """Run the workflow `workflow.name`, or else the one of the task's name, with the task's inputs.

    Example:
        type: workflow
        name: summarise
        workflow: {name: summarise-article}
        inputs: {article: "$.get('text')"}
        outputs: {summary: "$.get('summary')"}
    """

    workflow: WorkflowUse | None = None

    def target(self) -> Reference:
        return Reference("workflow", (self.workflow or self).name, self.at)

    def references(self) -> Iterable[Reference]:
        yield self.target()

    async def run(self, attempt: Attempt, scope: TaskScope) -> Any:
        kind, name, *_ = self.target()
        child = await attempt.run_child(kind, name, *scope.child_call())
        if child.state is State.WARNING:
            attempt.warn(child.error)
        elif child.error:
            raise FlowmillError(child.error.code, child.error.cause, child.error.fix, child.error.at)
        if not child.state.ok:
            raise FlowmillError("child-cancelled", f"its run {child.id} was cancelled")
        return child.outputs
