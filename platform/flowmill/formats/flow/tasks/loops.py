"""Tasks that run others for each value, or until a condition holds."""

from dataclasses import field
from typing import TYPE_CHECKING, Any

from flowmill.core.codec import Values
from flowmill.core.plan import Graph, Loop, Node, Repeat, Sequence
from flowmill.core.problem import FlowmillError
from flowmill.engine.attempt import Attempt
from flowmill.expressions.pebble import to_text
from flowmill.formats.flow.base import Dynamic, FlowScope, FlowTask, Seconds, Spec, Text, flow_task, spec
from flowmill.formats.flow.dynamic import unpacked
from flowmill.formats.flow.tasks.groups import Container, at_once

if TYPE_CHECKING:
    from flowmill.formats.flow.compiler import Builder


@spec
class Each(Container):
    tasks: list[FlowTask]

    def loop(self, build: "Builder", values: Dynamic, items_at_once: int, tasks_at_once: int = 1) -> Loop:
        block: Values = {"name": self.id, "task": None, "at": self.at, "children": build.children(self)}
        body = Graph(**block, concurrency=tasks_at_once) if tasks_at_once > 1 else Sequence(**block)

        async def items(attempt: Attempt, scope: FlowScope) -> list[str]:
            return _distinct_texts(unpacked(await scope.render(values)), values)

        return Loop(**build.policy(self), body=body, items=items, concurrency=items_at_once)


def _distinct_texts(items: Any, source: Dynamic) -> list[str]:
    if not isinstance(items, list):
        cause = f"the loop's values are not a list: {to_text(items)[:60]!r}"
        raise FlowmillError("not-a-list", cause, 'give a list, or a JSON array such as ["a", "b"]', source.at)
    if None in items:
        cause = f"value {items.index(None) + 1} of the loop is null"
        raise FlowmillError("null-item", cause, "leave it out", source.at)
    return list(dict.fromkeys(map(to_text, items)))


@flow_task("core.flow.ForEach")
@spec
class ForEach(Each):
    values: Dynamic
    concurrency_limit: int = 1

    def node(self, build: "Builder") -> Node:
        return self.loop(build, self.values, at_once(self.concurrency_limit))


@flow_task("core.flow.EachSequential")
@spec
class EachSequential(Each):
    value: Dynamic

    def node(self, build: "Builder") -> Node:
        return self.loop(build, self.value, 1)


@flow_task("core.flow.EachParallel")
@spec
class EachParallel(Each):
    value: Dynamic
    concurrent: int = 0

    def node(self, build: "Builder") -> Node:
        limit = at_once(self.concurrent)
        tasks = max(min(limit, sum(not task.disabled for task in self.tasks)), 1)
        return self.loop(build, self.value, limit // tasks, tasks)


@spec
class CheckFrequency(Spec):
    interval: Seconds = 1.0
    max_iterations: int = 100
    max_duration: Seconds = 3600.0


@flow_task("core.flow.WaitFor")
@spec
class WaitFor(Container):
    condition: Text
    tasks: list[FlowTask]
    fail_on_max_reached: bool = False
    check_frequency: CheckFrequency = field(default_factory=CheckFrequency)

    def node(self, build: "Builder") -> Node:
        return Repeat(
            **build.policy(self),
            children=build.children(self),
            until=lambda _, scope: scope.holds(self.condition),
            interval=self.check_frequency.interval,
            most=max(self.check_frequency.max_iterations, 1),
            longest=self.check_frequency.max_duration,
            must_hold=self.fail_on_max_reached,
        )

    def outputs_while_running(self, decision: Any) -> Values:
        return {"iterationCount": decision}
