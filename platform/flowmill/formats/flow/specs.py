"""A flow, as it is written."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import field, replace
from typing import Any, ClassVar, Literal

from flowmill.core.codec import Values
from flowmill.core.definition import Definition
from flowmill.core.plan import check_queue
from flowmill.core.problem import FlowmillError, Position, Problem
from flowmill.formats.flow.base import Dynamic, FlowContainer, FlowTask, FlowTrigger, Seconds
from flowmill.formats.flow.inputs import DOTTED_ID, Input, ValueType
from flowmill.formats.flow.labels import label_map
from flowmill.formats.flow.listeners import Listener
from flowmill.formats.flow.retry import FlowRetry
from flowmill.formats.flow.sla import Agreement
from flowmill.tasks.spec import Reference, Spec, refusal, spec

ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,255}")
NAMESPACE = re.compile(r"[a-z0-9][a-z0-9_-]*(\.[a-z0-9_-]+)*")


@spec
class Output(Spec):
    inert: ClassVar = ("displayName",)

    id: str
    value: Dynamic
    type: ValueType = "STRING"
    description: str = ""
    required: bool = True


@spec
class Concurrency(Spec):
    limit: int
    behavior: Literal["QUEUE", "CANCEL", "FAIL"] = "QUEUE"

    def problems(self) -> Iterable[Problem]:
        if self.limit < 1:
            yield Problem("bad-value", "`limit` must be at least 1", "raise it, or remove `concurrency`", self.at)


@spec
class WorkerGroup(Spec):
    """In a cluster, `key` is the queue. Runs always wait for its workers."""

    inert: ClassVar = ("fallback",)

    key: str = ""

    @property
    def queue(self) -> str:
        return "" if self.problems() else self.key

    def problems(self) -> list[Problem]:
        """A key that is a template, say, does no harm on one machine."""
        return [
            replace(each, cause=f"{each.cause}, so it is ignored", severity="warning")
            for each in refusal(self.at, check_queue, self.key)
        ]


@spec
class PluginDefault(Spec):
    type: str
    values: Values = field(default_factory=dict)
    forced: bool = False


@spec
class Flow(Spec):
    aliases: ClassVar = {"taskDefaults": "plugin_defaults"}
    inert: ClassVar = ("tests", "revision", "tenantId", "deleted", "extend")

    id: str
    namespace: str
    tasks: list[FlowTask]
    description: str = ""
    disabled: bool = False
    labels: Any = None
    """A map of texts, once it has been read."""
    variables: Values = field(default_factory=dict)
    inputs: list[Input] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    errors: list[FlowTask] = field(default_factory=list)
    finally_: list[FlowTask] = field(default_factory=list)
    after_execution: list[FlowTask] = field(default_factory=list)
    listeners: list[Listener] = field(default_factory=list)
    triggers: list[FlowTrigger] = field(default_factory=list)
    plugin_defaults: list[PluginDefault] = field(default_factory=list)
    concurrency: Concurrency | None = None
    retry: FlowRetry | None = None
    timeout: Seconds | None = None
    sla: list[Agreement] = field(default_factory=list)
    worker_group: WorkerGroup | None = None
    definition: Definition = field(init=False)
    """The revision that this was read from."""

    @property
    def name(self) -> str:
        return f"{self.namespace}/{self.id}"

    def all_tasks(self) -> Iterator[FlowTask]:
        """At any depth, each before those inside it."""
        listening = (task for listener in self.listeners for task in listener.tasks)
        waiting = [*self.tasks, *self.errors, *self.finally_, *listening, *self.after_execution][::-1]
        while waiting:
            yield (task := waiting.pop())
            closing = [*task.errors, *task.finally_] if isinstance(task, FlowContainer) else []
            waiting += [*task.subtasks(), *closing][::-1]

    def references(self) -> list[Reference]:
        return [reference for task in self.all_tasks() if not task.disabled for reference in task.references()]

    def problems_at(self, at: Callable[[Any, str], Position]) -> Iterable[Problem]:
        if not DOTTED_ID.fullmatch(self.id):
            fix = "use up to 150 letters, digits, `_`, `-` and `.`"
            yield Problem("bad-name", f"{self.id[:60]!r} cannot be a flow's id", fix, at(self.written, "id"))
        if len(self.namespace) > 150 or not NAMESPACE.fullmatch(self.namespace):
            cause, fix = f"{self.namespace[:60]!r} cannot be a namespace", "use lower-case words with `.` between them"
            yield Problem("bad-name", cause, fix, at(self.written, "namespace"))
        if not self.tasks:
            yield Problem("no-tasks", "the flow has no tasks", "list one under `tasks`", at(self.written, "tasks"))
        try:
            self.labels = label_map(self.labels, at(self.written, "labels"))
        except FlowmillError as error:
            yield error.problem
        tasks = list(self.all_tasks())
        for task in tasks:
            yield from task.problems_in(self)
        named: dict[str, Any] = {"task": tasks, "trigger": self.triggers, "input": self.inputs, "output": self.outputs}
        for noun, things in named.items():
            yield from _id_problems(noun, things)


def _id_problems(noun: str, things: Iterable[Any]) -> Iterator[Problem]:
    seen: dict[str, Any] = {}
    for thing in things:
        if noun in ("task", "trigger") and not ID.fullmatch(thing.id):
            fix = "use letters, digits, `_` and `-`, and start with a letter or a digit"
            yield Problem("bad-name", f"{thing.id[:60]!r} cannot be a {noun}'s id", fix, thing.at)
        elif (first := seen.setdefault(thing.id, thing)) is not thing:
            cause = f"the {noun} id {thing.id!r} is also used on line {first.at.line}"
            yield Problem("repeated-id", cause, "rename one of them", thing.at)
