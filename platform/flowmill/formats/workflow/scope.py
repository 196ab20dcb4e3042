"""The rules of `$` state: what a task of a workflow or a step of an agent sees, and what it changes."""

from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any, Self

from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.ids import derived_id
from flowmill.core.plan import Graph, Loop, Node, Repeat, Sequence, Step
from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.run import Record, Run, State
from flowmill.expressions.python import state as states
from flowmill.expressions.python.state import updated
from flowmill.formats.times import parse_zone
from flowmill.formats.workflow.files import SECRET
from flowmill.formats.workflow.specs import STATUS, Inputs, Parameter, Runnable, Workflow
from flowmill.formats.workflow.trail import CLEAR, Trail
from flowmill.tasks.base import Services, Task
from flowmill.tasks.schemas import properties_of
from flowmill.tasks.spec import Named, evaluate

NOTHING: Values = {}
TRIGGER = "trigger"
"""The key, in what a run inherits, of what `$.run` says about the schedule that started it."""
BY_HAND: Values = {"schedule": None, "slot": None}


@dataclass(slots=True)
class Setting:
    """What all of a run's scopes share."""

    run: Run
    runnable: Runnable
    payload: Values
    services: Services
    linked: Mapping[tuple[Kind, str], Named]
    secrets: Mapping[str, str | None]
    layers: list[Mapping[str, Values]]
    """`context-variables` by connector, from the weakest to the strongest, with secrets still by name."""
    inherited: Values
    """What child runs get of them."""
    resolved: dict[str, Values]
    start: Values | None = None
    """What the root read from the store before its first task."""


class WorkflowScope:
    """State is replaced and never changed, so a fork shares it and an expression may keep it."""

    __slots__ = (
        *("_base", "_made", "_setting", "_task", "_touched", "_trail", "_unjoined"),
        *("inputs", "outputs", "services", "state"),
    )

    def __init__(self, setting: Setting, state: states.State, trail: Trail = CLEAR) -> None:
        self.state = self._base = self._unjoined = state
        self._touched: Values | None = None
        """For a child of a graph, the keys that it has written."""
        self._made: Values | None = None
        self.inputs = NOTHING
        self.outputs: Values | None = None
        self.services = setting.services
        self._setting = setting
        self._task: Task | None = None
        self._trail = trail

    @property
    def run(self) -> Values:
        run, trail, zone = self._setting.run, self._trail, parse_zone(self._setting.runnable.timezone)
        number, previous = self.start.get("counted", (None, None))
        return {
            "id": run.id,
            "number": number,
            "workflow": run.name,
            "task": self._task and self._task.name,
            "started": _moment(run.started or 0, zone),
            "previous-start": previous and _moment(previous, zone),
            "event": None,
            "timezone": self._setting.runnable.timezone or "UTC",
            "index": trail.item,
            "error": trail.last_error,
            "errors": dict(trail.errors),
            **self.inherited.get(TRIGGER, BY_HAND),
        }

    @property
    def payload(self) -> Values:
        return self._setting.payload

    @property
    def start(self) -> Values:
        return self._setting.start or NOTHING

    @property
    def shared_folder(self) -> str | None:
        return self._trail.folder and self._trail.folder[1]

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

    def is_file_input(self, text: str) -> bool:
        runnable = self._setting.runnable
        declared = properties_of(runnable.schema.inputs) if isinstance(runnable, Workflow) else {}
        return any(one.get("format") == "file" and self.state.get(key) == text for key, one in declared.items())

    def without_settings(self) -> Self:
        """For a replay that is shown to someone: no secrets, no `context-variables`, and no namespace's context."""
        runnable: Any = copy(self._setting.runnable)
        runnable.context = {k: v for k, v in runnable.context.items() if k in (runnable.written.get("context") or ())}
        return type(self)(replace(self._setting, runnable=runnable, secrets={}, layers=[], resolved={}), self.state)

    def after(self, task: Task | None, outputs: Values | None) -> Self:
        """A copy that has the outputs of a task which has just ended well, or is as it was if there are none."""
        copy = type(self)(self._setting, updated(self.state, outputs) if outputs else self.state, self._trail)
        copy._task = task
        if task and outputs is not None:
            copy._trail = self._trail._replace(error=None)
        return copy

    def declared_after(self, start: Values) -> Values:
        """The root's inputs, given what it has read from the store."""
        self._setting.start = start
        return self._declared(self._setting.runnable.inputs, self._first_state())  # type: ignore[attr-defined]

    def enter(self, node: Node, path: str, attempt: int) -> bool:
        self.inputs = NOTHING
        if not isinstance(task := node.task, Task):
            if not _starts_late(node):
                self._open(self.declared_after(NOTHING))
            return True
        if not task.enabled:
            return False
        self._arrive(node, path)
        kind = type(node)
        if kind is Loop:
            return self._admits(task)
        if task.foreach:
            self._apply_expr(node)
        # A condition is checked once, not for each item or round.
        if kind is Repeat:
            return bool(task.foreach) or not task.condition or self.after(task, None)._enter_task(task, checks=True)
        return self._enter_task(task, checks=not (task.foreach or task.until))

    def reenter(self, node: Node, path: str, attempt: int, inputs: Values) -> None:
        self.inputs = inputs
        if not isinstance(node.task, Task):
            if not _starts_late(node):
                self._open(inputs)
        elif node.task.enabled:
            self._arrive(node, path)
            with suppress(FlowmillError):  # it failed the first time too, and the item's record says so
                self._apply_expr(node)
            self._take(inputs)

    def signature(self, node: Node) -> Any:
        task = node.task
        if not isinstance(task, Task):
            keys = [task.written.get(key) for key in ("inputs", "context", "context-agent", "context_agent")]
            return [*keys, task.written.get("keep")] if _starts_late(node) else keys
        if type(node) is Loop:
            assert task.foreach
            return [task.foreach.written["value"], task.foreach.written.get("limit")]
        return [task.written.get("inputs"), task.connector and self.variables(task.connector.name)]

    def outputs_of(self, node: Node, result: Any) -> Values:
        task = node.task
        if type(node) is Step:
            get = task.getter(result, self)
            return {key: expression(result, self, get) for key, expression in task.outputs.items()}
        if type(node) is Repeat:
            return {key: self.state.get(key) for key in task.outputs}
        self._task = task if isinstance(task, Task) else None
        is_given = isinstance(node, Sequence) and node.after is not None
        return result if is_given else evaluate(task.outputs, self.state, self)

    def outputs_on_failure(self, node: Node, problem: Problem) -> Values | None:
        return None if isinstance(node.task, Task) else failure(problem)

    def inside(self, node: Sequence | Loop, decision: Any) -> Self:
        if decision and not isinstance(node.task, Task):
            self._setting.start = decision
            self._open(decision["inputs"])
        return self

    def handling(self, node: Node, problem: Problem) -> Self:
        self._trail = self._trail.handling(node, problem.cause)
        return self

    def closing(self, node: Node, state: State, problem: Problem | None, outputs: Values | None) -> Self:
        if isinstance(node.task, Task):
            self._merge(outputs or NOTHING)
        return self.handling(node, problem) if problem and not state.ok else self

    def split(self, needed: list[Self]) -> Self:
        forked = type(self)(self._setting, self.state, self._trail)
        forked.merge(needed)
        forked._base, forked._touched = forked.state, {}
        return forked

    def merge(self, ended: list[Self]) -> None:
        changes: Values = {}
        for scope in ended:
            changes |= scope._changes()
            if scope._trail.errors:
                errors = {**self._trail.errors, **scope._trail.errors}
                self._trail = self._trail._replace(error=scope._trail.error or self._trail.error, errors=errors)
        self._merge(changes)

    def _changes(self) -> Values:
        """Of a scope that has ended, and which any number of others may need."""
        if self._made is None:
            old, new = self._base.get, self.state
            self._made = {k: new[k] for k in self._touched or () if k in new and not _same(old(k, self), new[k])}
        return self._made

    def mark(self) -> tuple[states.State, Trail, int]:
        return self.state, self._trail, len(self._touched or ())

    def rewind(self, mark: tuple[states.State, Trail, int]) -> None:
        self.state, self._trail, touched = mark
        while self._touched and len(self._touched) > touched:
            self._touched.popitem()

    def publish(self, node: Node, record: Record) -> None:
        self.outputs = outputs = record.outputs
        if outputs:
            self._merge(outputs)
        elif record.state is State.CANCELLED and type(node) is Loop:
            self.state = self._unjoined  # a replay joins the items that it finds, which the stopped loop never did
        trail = self._trail
        if record.error or trail.errors or trail.folder:
            error = record.error.cause if record.error else None
            self._trail = trail.past(node, error, ran=record.state is not State.SKIPPED)

    def fork(self, loop: Loop, index: int, item: Any) -> Self:
        state = updated(self.state, {loop.task.foreach.name: item}, shared=True)
        return type(self)(self._setting, state, Trail(index, *self._trail[1:]))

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

    def _first_state(self) -> Values:
        runnable: Any = self._setting.runnable
        return {**runnable.first_state(), **self.payload, **self.start.get("kept", NOTHING)}

    def _open(self, inputs: Values) -> None:
        self.inputs = inputs
        self.state = self._first_state() | inputs

    def _arrive(self, node: Node, path: str) -> None:
        self._task = task = node.task
        if task.connector:
            self._take(self.variables(task.connector.name))
        self._unjoined = self.state
        if type(node) in (Sequence, Graph) and task.config.shared_folder and not self._trail.folder:
            self._trail = self._trail._replace(folder=(node, f"shared-{derived_id(self._setting.run.id, path)}"))

    def _take(self, inputs: Values) -> None:
        self._merge(inputs)

    def _enter_task(self, task: Task, *, checks: bool) -> bool:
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
            admitted = not checks or self._admits(task)
        except FlowmillError as error:
            raise first_error or error from None
        if admitted and first_error:
            raise first_error
        return admitted

    def _admits(self, task: Task) -> bool:
        return task.condition is None or bool(task.condition(self.state, self))

    def _apply_expr(self, node: Node) -> None:
        foreach = node.task.foreach
        if foreach and foreach.expr and not foreach.expr.is_dollar and _is_item(node):
            self._merge({foreach.name: foreach.expr(self.state[foreach.name], self)})

    def _declared(self, inputs: Inputs, payload: Values) -> Values:
        return {
            key: payload.get(key, given.default) if isinstance(given, Parameter) else given(payload, self)
            for key, given in inputs.items()
        }

    def _merge(self, values: Values) -> None:
        if values:
            self.state = updated(self.state, values)
            if self._touched is not None:
                self._touched |= values

    def _resolve(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._resolve(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._resolve(item) for item in value]
        if isinstance(value, str) and (match := SECRET.fullmatch(value.strip())):
            return self.secret(match[1])
        return value


def failure(problem: Problem) -> Values:
    """The outputs of a workflow that failed."""
    return {STATUS: "failed", "workflow-error": {"message": problem.cause}}


def _starts_late(root: Node) -> bool:
    """Whether its inputs wait for its decision."""
    return isinstance(root, Sequence) and root.before is not None


def _is_item(node: Node) -> bool:
    """Of the nodes that a task with `foreach` becomes, whether this is the loop's body."""
    return type(node) is Repeat if node.task.until else type(node) is not Loop


def _same(old: Any, new: Any) -> bool:
    # Not by identity alone, which a value read from the journal has lost.
    return old is new or (type(old) is type(new) and old == new)


def _moment(seconds: float, zone: tzinfo) -> datetime:
    """With a fixed offset, which is all that the journal keeps of a zone."""
    local = datetime.fromtimestamp(seconds, zone)
    return local.replace(tzinfo=timezone(local.utcoffset() or timedelta()))
