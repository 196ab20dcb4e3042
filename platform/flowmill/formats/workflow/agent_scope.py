"""Where an agent's steps depart from the rules of a workflow's state."""

from contextlib import suppress
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.plan import Node
from flowmill.core.problem import FlowmillError, Problem
from flowmill.formats.workflow.scope import WorkflowScope, failure
from flowmill.formats.workflow.specs import STATUS
from flowmill.tasks.base import Task
from flowmill.tasks.spec import evaluate


class AgentScope(WorkflowScope):
    """A step's inputs go to its workflow and not into the state, and a failed workflow still has outputs."""

    __slots__ = ()

    def child_call(self) -> tuple[Values, Values]:
        # Many workflows read their status back from state, and must not find the last one's there.
        state = {key: value for key, value in self.state.items() if key != STATUS}
        return state | self.inputs, self._setting.inherited

    def declared_after(self, start: Values) -> Values:
        self._setting.start = start
        return self._declared(self._setting.runnable.context_agent, self.payload)  # type: ignore[attr-defined]

    def outputs_of(self, node: Node, result: Any) -> Values:
        return super().outputs_of(node, result) if isinstance(node.task, Task) else dict(self.state)

    def outputs_on_failure(self, node: Node, problem: Problem) -> Values | None:
        if not isinstance(node.task, Task):
            return dict(self.state)
        if node.task.foreach:
            return None
        result, outputs = failure(problem), {}
        for key, expression in node.task.outputs.items():
            with suppress(FlowmillError):  # it needs what only a finished workflow gives
                outputs[key] = expression(result, self, node.task.getter(result, self))
        return outputs

    def _take(self, inputs: Values) -> None:
        """They are only for the step's workflow."""

    def _enter_task(self, task: Task, *, checks: bool) -> bool:
        if checks and not self._admits(task):
            return False
        self.inputs = evaluate(task.inputs, self.state, self)
        return True
