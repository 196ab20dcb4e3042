"""Tasks that choose which others run."""

from collections.abc import Iterable, Iterator
from dataclasses import field
from typing import TYPE_CHECKING, Any

from flowmill.core.codec import Values
from flowmill.core.plan import Branch, Node
from flowmill.core.problem import FlowmillError, Problem, nearest
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import FlowScope, FlowTask, Text, flow_task, spec
from flowmill.formats.flow.tasks.groups import Container

if TYPE_CHECKING:
    from flowmill.formats.flow.compiler import Builder


@flow_task("core.flow.If")
@spec
class If(Container):
    condition: Text | None = None
    then: list[FlowTask]
    else_: list[FlowTask] = field(default_factory=list)

    def subtasks(self) -> Iterator[FlowTask]:
        yield from (*self.then, *self.else_)

    def node(self, build: "Builder") -> Node:
        cases = {True: build.nodes(self.then)}
        return Branch(**build.policy(self), before=self._choose, cases=cases, children=build.nodes(self.else_))

    def outputs_while_running(self, decision: Any) -> Values:
        return {"evaluationResult": decision}

    async def _choose(self, attempt: Attempt, scope: FlowScope) -> bool:
        return await scope.holds(self.condition)


@flow_task("core.flow.Switch")
@spec
class Switch(Container):
    value: Text
    cases: dict[str, list[FlowTask]] = field(default_factory=dict)
    defaults: list[FlowTask] = field(default_factory=list)

    def subtasks(self) -> Iterator[FlowTask]:
        for tasks in (*self.cases.values(), self.defaults):
            yield from tasks

    def problems(self) -> Iterable[Problem]:
        if not (self.defaults or any(self.cases.values())):
            yield Problem("no-tasks", f"{self.id[:60]!r} has no `cases` and no `defaults`", "add either", self.at)

    def node(self, build: "Builder") -> Node:
        cases = {key: build.nodes(tasks) for key, tasks in self.cases.items()}
        return Branch(**build.policy(self), before=self._choose, cases=cases, children=build.nodes(self.defaults))

    def outputs_while_running(self, decision: Any) -> Values:
        return {"value": decision, "defaults": decision not in self.cases}

    async def _choose(self, attempt: Attempt, scope: FlowScope) -> str:
        value = await scope.text(self.value)
        if value not in self.cases and self.written.get("defaults") is None:
            fix = nearest(value, self.cases, "add the case, or `defaults:`")
            raise FlowmillError("no-case", f"no case matches {value[:60]!r}", fix, self.value.at)
        return value
