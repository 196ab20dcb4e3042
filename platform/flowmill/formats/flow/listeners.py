"""What runs once a flow's state is settled: its `listeners`, and then its `afterExecution`."""

from collections.abc import Iterable
from dataclasses import field
from typing import TYPE_CHECKING

from flowmill.core.plan import Branch, Node
from flowmill.core.problem import Problem
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import Context, FlowScope, FlowTask, Spec, spec
from flowmill.formats.flow.names import labels_of
from flowmill.formats.flow.scope import HIDDEN, STATES, TRIGGER
from flowmill.formats.flow.triggers import nested
from flowmill.formats.flow.triggers_conditions import Condition, all_hold
from flowmill.formats.flow.triggers_upstream import LABELS, Window

if TYPE_CHECKING:
    from flowmill.formats.flow.compiler import Builder
    from flowmill.formats.flow.specs import Flow


@spec
class Listener(Spec):
    tasks: list[FlowTask]
    conditions: list[Condition] = field(default_factory=list)
    description: str = ""

    def problems(self) -> Iterable[Problem]:
        if not self.tasks:
            yield Problem("no-tasks", "this listener has no tasks", "list one under `tasks`", self.at)
        for condition in nested(self.conditions):
            if isinstance(condition, Window):
                cause = "this condition waits for several runs, and a listener hears only its own"
                yield Problem("bad-condition", cause, "use a Flow trigger", condition.at)

    def node(self, name: str, build: "Builder") -> Node:
        task, cases = FlowTask(id=name, type="", written=self.written), {True: build.nodes(self.tasks)}
        return Branch(
            name=name, task=task, at=self.at, on_failure="continue", before=self._hears, cases=cases, children=()
        )

    async def _hears(self, attempt: Attempt, scope: FlowScope) -> bool:
        """Its conditions see the run as those of a Flow trigger would."""
        scope.attempt, run = attempt, scope.run
        heard = {
            "executionId": run.id,
            "namespace": scope.namespace,
            "flowId": scope.flow.id,
            "flowRevision": run.revision,
            "state": STATES[scope.state],
            "outputs": scope.names["execution"]["outputs"],
        }
        names = {**scope.names, TRIGGER: heard, LABELS: labels_of(run)}
        return await all_hold(self.conditions, Context(scope.flow, scope.services, names))


def afterwards(flow: "Flow", build: "Builder") -> tuple[Node, ...]:
    listeners = (each.node(f"{HIDDEN}listener{number}", build) for number, each in enumerate(flow.listeners))
    return (*listeners, *build.nodes(flow.after_execution))
