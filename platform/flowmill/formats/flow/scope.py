"""What a flow's task sees, and where its outputs go."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from flowmill.core.caller import Level
from flowmill.core.codec import Values
from flowmill.core.ids import derived_id
from flowmill.core.plan import Loop, Node, Sequence
from flowmill.core.problem import Problem
from flowmill.core.run import ROOT, Record, Run, State
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.context import Context, template_function
from flowmill.formats.flow.names import instant, labels_of, nested, put
from flowmill.formats.flow.services import FlowServices

if TYPE_CHECKING:
    from flowmill.formats.flow.specs import Flow
    from flowmill.formats.flow.storage import Storage

TRIGGER = "trigger"
"""Among what a run inherits: `{id, type, variables}`. Templates see the variables as `trigger`."""
METRICS = "metrics"
"""Among a record's details."""
HIDDEN = "."
"""Starts the id of a node that is no task run of its own."""
LEVELS: dict[str, Level] = {"TRACE": "trace", "DEBUG": "debug", "INFO": "info", "WARN": "warning", "ERROR": "error"}
RANKS = {name: rank for rank, name in enumerate(LEVELS)}
STATES = {state: state.name for state in State} | {State.CANCELLED: "KILLED"}


def task_run_id(run_id: str, path: str) -> str:
    return derived_id(run_id, path)


@dataclass(slots=True)
class Shared:
    """What all the scopes of a run have in common. A task sees whatever has ended, in any branch."""

    names: Values
    outputs: Values = field(default_factory=dict)
    states: Values = field(default_factory=dict)
    ending: tuple[State, Values | None] | None = None
    """The run's state and outputs, for the tasks that follow its own."""
    batches: dict[tuple[str, ...], list[Values | None]] = field(default_factory=dict)


class Parent(NamedTuple):
    """A container, as the tasks inside it see it."""

    scope: "FlowScope"
    """Its own, which stays on it while they run."""
    decision: Any
    outputs: Values | None


class FlowScope(Context):
    """`names` is the template context; `flow`, `namespace`, `services` and the rendering come from `Context`."""

    inputs: Values = {}  # noqa: RUF012 (replaced, never changed)
    outputs: Values | None = None
    task: Any = None
    path = ROOT
    number = 1
    loop_values: tuple[str, ...] = ()
    """The items of the loops around the task, outermost first."""
    parent: Parent | None = None
    item: Values = {}  # noqa: RUF012 (replaced, never changed)
    """What a loop adds to `taskrun` for its direct children."""
    _own: Parent | None = None
    _kept: Values | None = None
    _metrics: tuple[Values, ...] = ()

    def __init__(self, flow: "Flow", services: FlowServices, run: Run, shared: Shared) -> None:
        self.flow, self.services, self.run, self.shared = flow, services, run, shared

    @property
    def names(self) -> Mapping[str, Any]:  # type: ignore[override]
        return Names(self)

    @property
    def task_run_id(self) -> str:
        return task_run_id(self.run.id, self.path)

    @property
    def storage(self) -> "Storage":
        from flowmill.formats.flow.storage import Storage

        root = self.attempt.walk.family.root if self.attempt else self.run.id
        return Storage(self.services.settings, self.namespace, self.flow.id, self.run.id, root)

    def parents(self) -> Iterator[Parent]:
        """Nearest first."""
        parent = self.parent
        while parent and parent.scope.path != ROOT:
            yield parent
            parent = parent.scope.parent

    def decision_of(self, container: type) -> Any:
        """What `before` gave in the nearest container of this type, also in its own `after`. None outside one."""
        around = (self._own, *self.parents())
        return next((each.decision for each in around if each and isinstance(each.scope.task, container)), None)

    def of_this_item(self, outputs: Any) -> Any:
        """From a task's outputs for all items, those for the items that this task is in."""
        for value in self.loop_values:
            outputs = outputs.get(value, outputs) if isinstance(outputs, dict) else outputs
        return outputs

    def log(self, level: str, message: str) -> None:
        """At one of the format's levels, and only if the task's `logLevel` lets it through."""
        if self.attempt and RANKS[level] >= RANKS[getattr(self.task, "log_level", None) or "TRACE"]:
            self.attempt.log(LEVELS[level], message)

    def metric(self, name: str, value: float, kind: str = "counter", tags: Values | None = None) -> None:
        self._metrics += ({"name": name, "type": kind, "value": value, "tags": tags or {}},)
        if self.attempt:
            self.attempt.note(METRICS, list(self._metrics))

    def keep(self, outputs: Values) -> None:
        """What the task publishes if it now fails."""
        (self._own.scope if self._own else self)._kept = outputs

    def of_container(self, attempt: Attempt) -> "FlowScope":
        """From the scope of a container's children, the one for its work after them."""
        assert self.parent
        scope = self.parent.scope._copy()
        scope._own, scope.attempt = self.parent, attempt
        return scope

    def enter(self, node: Node, path: str, attempt: int) -> bool:
        self.task, self.path, self.number = node.task, path, attempt
        self.attempt = self._kept = None
        self._metrics = ()
        return True

    def reenter(self, node: Node, path: str, attempt: int, inputs: Values) -> None:
        self.enter(node, path, attempt)

    def signature(self, node: Node) -> Any:
        written = node.task.written
        if isinstance(node, Sequence | Loop):
            return [written.get(key) for key in ("runIf", "condition", "value", "values")]
        return written

    def outputs_of(self, node: Node, result: Any) -> Values:
        if isinstance(node, Sequence) and node.after is None and self.path != ROOT:
            result = node.task.outputs_while_running(result)
        return result if isinstance(result, dict) else {}

    def outputs_on_failure(self, node: Node, problem: Problem) -> Values | None:
        return None if self.path == ROOT else self._kept or node.task.outputs_on_failure(self)

    def publish(self, node: Node, record: Record) -> None:
        self.outputs = record.outputs
        if record.path == ROOT:
            for agreement in self.flow.sla:
                agreement.settle(self.run)
        elif not node.name.startswith(HIDDEN):
            self._show(STATES[record.state], record.outputs)

    def inside(self, node: Sequence | Loop, decision: Any) -> "FlowScope":
        if self.path == ROOT:
            self.shared.names["inputs"] = decision or self.shared.names["inputs"]
            return self._below(None, None)
        outputs = self._kept = node.task.outputs_while_running(decision)
        if not node.name.startswith(HIDDEN):
            self._show("RUNNING", outputs)
        return self._below(decision, outputs)

    def handling(self, node: Node, problem: Problem) -> "FlowScope":
        return self._below(None, self._kept)

    def closing(self, node: Node, state: State, problem: Problem | None, outputs: Values | None) -> "FlowScope":
        if self.path == ROOT:
            self.shared.ending = state, outputs
        return self._below(None, self._kept)

    def at(self, task: Any, path: str) -> "FlowScope":
        """What a task will see, before it is entered."""
        scope = self._copy()
        scope.task, scope.path, scope.number, scope.attempt = task, path, 1, None
        return scope

    @property
    def state(self) -> State:
        """The run's, as it stands to end."""
        if not self.shared.ending:
            return State.RUNNING
        state = self.shared.ending[0]
        return State.RETRIED if state is State.FAILED and self.attempt and has_successor(self.attempt) else state

    def fork(self, loop: Loop, index: int, item: Any) -> "FlowScope":
        scope = self._copy()
        if loop.name.startswith(HIDDEN):
            scope.item = {**self.item, "items": item, "iteration": index + 1}
        else:
            scope.item, scope.inputs = {"value": item, "iteration": index}, {"value": item}
            scope.loop_values = (*self.loop_values, item)
        return scope

    def join(self, loop: Loop, outputs: list[Values | None]) -> None:
        if loop.name.startswith(HIDDEN):
            self.shared.batches[loop.name, *self.loop_values] = outputs

    def split(self, needed: list[Any]) -> "FlowScope":
        return self._copy()

    def merge(self, ended: list[Any]) -> None:
        """Outputs are shared as they come."""

    def mark(self) -> Any:
        """Only leaves are tried again, and a failed try publishes nothing."""

    def rewind(self, mark: Any) -> None:
        pass

    def _show(self, state: str, outputs: Values | None) -> None:
        shared, name = self.shared, self.task.id
        if self.loop_values:
            put(shared.states, (name, *self.loop_values), {"state": state})
            if outputs:
                put(shared.outputs, (name, *self.loop_values), outputs)
        else:
            shared.states[name] = {"state": state}
            if outputs:
                shared.outputs[name] = outputs

    def _below(self, decision: Any, outputs: Values | None) -> "FlowScope":
        scope = FlowScope(self.flow, self.services, self.run, self.shared)
        scope.parent, scope.loop_values = Parent(self, decision, outputs), self.loop_values
        if getattr(self.task, "lends_item", False):
            scope.item = self.item
        return scope

    def _copy(self) -> "FlowScope":
        scope = object.__new__(FlowScope)
        scope.__dict__.update(self.__dict__)
        return scope


def has_successor(attempt: Attempt) -> bool:
    """Whether another run will take the place of this one, which has failed."""
    walk = attempt.walk
    return walk.reschedule is not None and not walk.run.parent and walk.history.generation < walk.reschedule.max_runs


@template_function("currentEachOutput")
def current_each_output(context: Context, outputs: Any) -> Any:
    return context.of_this_item(outputs) if isinstance(context, FlowScope) else outputs


def _task_run(scope: FlowScope) -> Values:
    started = scope.attempt.started if scope.attempt else time.time()
    own = {"id": scope.task_run_id, "startDate": instant(started), "attemptsCount": scope.number - 1, **scope.item}
    parent = next(scope.parents(), None)
    return own | ({"parentId": parent.scope.task_run_id} if parent else {})


def _parents(scope: FlowScope) -> list[Values]:
    shown = (
        ({"taskrun": {"value": each.scope.inputs["value"]}} if each.scope.inputs else {})
        | ({"outputs": each.outputs} if each.outputs else {})
        for each in scope.parents()
    )
    return [each for each in shown if each]


def _execution(scope: FlowScope) -> Values:
    run, ending = scope.run, scope.shared.ending
    own = {"id": run.id, "startDate": instant(run.created), "originalId": original_id(run)}
    return own | {"state": STATES[scope.state]} | ({"outputs": ending[1] or {}} if ending else {})


def original_id(run: Run) -> str:
    return run.labels.get("system.replayOf") or run.labels.get("system.retryOf") or run.id


# Each gives None where the name does not exist.
READERS: dict[str, Callable[[FlowScope], Any]] = {
    "outputs": lambda scope: scope.shared.outputs,
    "tasks": lambda scope: scope.shared.states,
    "execution": _execution,
    "labels": lambda scope: nested(labels_of(scope.run).items()),
    "task": lambda scope: {"id": scope.task.id, "type": scope.task.type} if scope.path else None,
    "taskrun": lambda scope: _task_run(scope) if scope.path else None,
    "parents": _parents,
    "parent": lambda scope: next(iter(_parents(scope)), None),
    "workerTaskrun": lambda scope: next(
        (_task_run(each.scope) for each in scope.parents() if each.scope.task.lends_item), None
    ),
}


class Names(Mapping[str, Any]):
    """Builds a name only when a template reads it."""

    __slots__ = ("_scope",)

    def __init__(self, scope: FlowScope) -> None:
        self._scope = scope

    def __getitem__(self, name: str) -> Any:
        if (read := READERS.get(name)) is None:
            return self._scope.shared.names[name]
        if (value := read(self._scope)) is None:
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return (name for name in (*self._scope.shared.names, *READERS) if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
