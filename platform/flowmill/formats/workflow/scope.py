"""The rules of `$` state: what a task of a workflow or a step of an agent sees, and what it changes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.plan import Loop, Node, Sequence
from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.run import Record, Run
from flowmill.formats.workflow.files import SECRET
from flowmill.formats.workflow.specs import STATUS, Inputs, Parameter
from flowmill.tasks.base import Services, Task
from flowmill.tasks.spec import Named, evaluate

NOTHING: Values = {}
TRIGGER = "trigger"
"""The key, in what a run inherits, of what `$.run` says about the schedule that started it."""
BY_HAND: Values = {"schedule": None, "slot": None}


@dataclass(slots=True)
class Setting:
    """What all of a run's scopes share."""

    run: Run
    services: Services
    linked: Mapping[tuple[Kind, str], Named]
    secrets: Mapping[str, str | None]
    layers: list[Mapping[str, Values]]
    """`context-variables` by connector, from the weakest to the strongest, with secrets still by name."""
    inherited: Values
    """What child runs get of them."""
    resolved: dict[str, Values]


class WorkflowScope:
    """State is replaced and never changed, so a fork shares it and an expression may keep it."""

    __slots__ = ("_base", "_item", "_setting", "inputs", "outputs", "services", "state")

    def __init__(self, setting: Setting, state: Values) -> None:
        self.state = self._base = state
        self.inputs = NOTHING
        self.outputs: Values | None = None
        self.services = setting.services
        self._setting = setting
        self._item: str | None = None

    @property
    def run(self) -> Values:
        run = self._setting.run
        started = datetime.fromtimestamp(run.started or 0, UTC)
        return {"id": run.id, "workflow": run.name, "started": started, **self.inherited.get(TRIGGER, BY_HAND)}

    @property
    def inherited(self) -> Values:
        return self._setting.inherited

    def secret(self, name: str) -> str | None:
        return self._setting.secrets.get(name)

    def variables(self, connector: str) -> Values:
        resolved = self._setting.resolved
        if connector not in resolved:
            merged: Values = {}
            for layer in self._setting.layers:
                for key, value in self._resolve(layer.get(connector, NOTHING)).items():
                    merged[key] = merged.get(key) if value is None else value
            resolved[connector] = merged
        return resolved[connector]

    def definition(self, kind: Kind, name: str) -> Any:
        return self._setting.linked.get((kind, name))

    def child_call(self) -> tuple[Values, Values]:
        return self.inputs, self._setting.inherited

    def enter(self, node: Node, path: str, attempt: int) -> bool:
        self.inputs = NOTHING
        if type(node) is Sequence:
            self.reenter(node, path, attempt, self._declared(self._root_inputs(node), self.state))
            return True
        task: Task = node.task
        if task.connector:
            self._merge(self.variables(task.connector.name))
        if type(node) is Loop:
            return self._admits(task)
        if self._item is not None:
            self._apply_expr(task)
        return self._enter_task(task)

    def reenter(self, node: Node, path: str, attempt: int, inputs: Values) -> None:
        if type(node) is not Sequence and node.task.connector:
            self._merge(self.variables(node.task.connector.name))
        self._reapply_expr(node)
        self.inputs = inputs
        self._merge(inputs)

    def signature(self, node: Node) -> Any:
        task = node.task
        if type(node) is Sequence:
            return [task.written.get(key) for key in ("inputs", "context", "context-agent", "context_agent")]
        if type(node) is Loop:
            return [task.foreach.written["value"], task.foreach.written.get("limit")]
        return [task.written.get("inputs"), task.connector and self.variables(task.connector.name)]

    def outputs_of(self, node: Node, result: Any) -> Values:
        if type(node) is Sequence:
            return evaluate(node.task.outputs, self.state, self)
        task: Task = node.task
        get = task.getter(result, self)
        return {key: expression(result, self, get) for key, expression in task.outputs.items()}

    def outputs_on_failure(self, node: Node, problem: Problem) -> Values | None:
        return failure(problem) if type(node) is Sequence else None

    def inside(self, node: Sequence | Loop, decision: Any) -> Self:
        return self

    def handling(self, node: Node, problem: Problem) -> Self:
        return self

    def split(self, needed: list[Self]) -> Self:
        forked = type(self)(self._setting, self.state)
        forked.merge(needed)
        forked._base = forked.state
        return forked

    def merge(self, ended: list[Self]) -> None:
        for scope in ended:
            base = scope._base
            self._merge({key: value for key, value in scope.state.items() if base.get(key, scope) is not value})

    def mark(self) -> Values:
        return self.state

    def rewind(self, mark: Values) -> None:
        self.state = mark

    def publish(self, node: Node, record: Record) -> None:
        self.outputs = outputs = record.outputs
        if outputs:
            self.state = {**self.state, **outputs}

    def fork(self, loop: Loop, index: int, item: Any) -> Self:
        name = loop.task.foreach.name
        forked = type(self)(self._setting, {**self.state, name: item})
        forked._item = name
        return forked

    def join(self, loop: Loop, outputs: list[Values | None]) -> None:
        joined: Values = {}
        for key, expression in loop.task.outputs.items():
            values = [item.get(key) if item else None for item in outputs]
            if expression.is_dollar or not (expression.spells_list or any(type(value) is list for value in values)):
                joined[key] = values
                continue
            # A list is spliced in, so that pages of rows add up to rows. A failed item then adds nothing.
            flat: list[Any] = []
            joined[key] = flat
            for item, value in zip(outputs, values, strict=True):
                if item is not None:
                    flat += value if type(value) is list else [value]
        self._merge(joined)

    def _root_inputs(self, node: Node) -> Inputs:
        inputs: Inputs = node.task.inputs
        return inputs

    def _enter_task(self, task: Task) -> bool:
        # Inputs reach the state even if the task is skipped, and one that raises matters only if it is not.
        inputs, state, first_error = {}, self.state, None
        for key, expression in task.inputs.items():
            try:
                inputs[key] = expression(state, self)
            except FlowmillError as error:
                first_error = first_error or error
        self.inputs = inputs
        self._merge(inputs)
        try:
            admitted = self._admits(task)
        except FlowmillError as error:
            raise first_error or error from None
        if admitted and first_error:
            raise first_error
        return admitted

    def _admits(self, task: Task) -> bool:
        # A loop's condition is checked once, not for each item.
        return task.condition is None or self._item is not None or bool(task.condition(self.state, self))

    def _apply_expr(self, task: Task) -> None:
        if self._item and task.foreach and task.foreach.expr and not task.foreach.expr.is_dollar:
            self._merge({self._item: task.foreach.expr(self.state[self._item], self)})

    def _reapply_expr(self, node: Node) -> None:
        with suppress(FlowmillError):  # it failed the first time too, and the item's record says so
            self._apply_expr(node.task)

    def _declared(self, inputs: Inputs, payload: Values) -> Values:
        return {
            key: payload.get(key, given.default) if isinstance(given, Parameter) else given(payload, self)
            for key, given in inputs.items()
        }

    def _merge(self, values: Values) -> None:
        if values:
            self.state = {**self.state, **values}

    def _resolve(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._resolve(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._resolve(item) for item in value]
        if isinstance(value, str) and (match := SECRET.fullmatch(value.strip())):
            return self.secret(match[1])
        return value


class AgentScope(WorkflowScope):
    """A step's inputs go to its workflow and not into the state, and a failed workflow still has outputs."""

    __slots__ = ()

    def child_call(self) -> tuple[Values, Values]:
        # Many workflows read their status back from state, and must not find the last one's there.
        state = {key: value for key, value in self.state.items() if key != STATUS}
        return state | self.inputs, self._setting.inherited

    def reenter(self, node: Node, path: str, attempt: int, inputs: Values) -> None:
        self.inputs = inputs
        if type(node) is Sequence:
            self.state = {**node.task.first_state(), **self.state, **inputs}
        self._reapply_expr(node)

    def outputs_of(self, node: Node, result: Any) -> Values:
        return self.state if type(node) is Sequence else super().outputs_of(node, result)

    def outputs_on_failure(self, node: Node, problem: Problem) -> Values | None:
        if type(node) is Sequence:
            return self.state
        if self._item is not None or type(node) is Loop:
            return None
        result, outputs = failure(problem), {}
        for key, expression in node.task.outputs.items():
            with suppress(FlowmillError):  # it needs what only a finished workflow gives
                outputs[key] = expression(result, self, node.task.getter(result, self))
        return outputs

    def _root_inputs(self, node: Node) -> Inputs:
        inputs: Inputs = node.task.context_agent
        return inputs

    def _enter_task(self, task: Task) -> bool:
        if not self._admits(task):
            return False
        self.inputs = evaluate(task.inputs, self.state, self)
        return True


def failure(problem: Problem) -> Values:
    """The outputs of a workflow that failed."""
    return {STATUS: "failed", "workflow-error": {"message": problem.cause}}
