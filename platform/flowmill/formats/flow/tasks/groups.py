"""Tasks that run others in order, at once, or as a graph."""

from collections.abc import Iterable, Iterator
from dataclasses import field
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from flowmill.core.plan import Graph, Node, Sequence
from flowmill.core.problem import Problem, nearest
from flowmill.formats.flow.base import FlowContainer, FlowTask, Spec, flow_task, spec

if TYPE_CHECKING:
    from flowmill.formats.flow.compiler import Builder

MOST_AT_ONCE = 10_000


def at_once(limit: int) -> int:
    """0 sets no limit of its own."""
    return limit if limit > 0 else MOST_AT_ONCE


@spec
class Container(FlowContainer):
    def problems(self) -> Iterable[Problem]:
        for key in ("tasks", "then"):
            if self.written.get(key) == []:
                yield Problem("no-tasks", f"`{key}` of {self.id[:60]!r} is empty", "list a task under it", self.at)


@flow_task("core.flow.Sequential")
@spec
class Sequential(Container):
    tasks: list[FlowTask]

    def node(self, build: "Builder") -> Node:
        return Sequence(**build.policy(self), children=build.children(self))


@flow_task("core.flow.AllowFailure")
@spec
class AllowFailure(Sequential):
    allow_failure: bool = True


@flow_task("core.flow.Parallel")
@spec
class Parallel(Container):
    tasks: list[FlowTask]
    concurrent: int = 0

    def node(self, build: "Builder") -> Node:
        return Graph(**build.policy(self), children=build.children(self), concurrency=at_once(self.concurrent))


@spec
class Vertex(Spec):
    task: FlowTask
    depends_on: list[str] = field(default_factory=list)


@flow_task("core.flow.Dag")
@spec
class Dag(Container):
    tasks: list[Vertex]
    concurrent: int = 0

    def subtasks(self) -> Iterator[FlowTask]:
        yield from (vertex.task for vertex in self.tasks)

    def problems(self) -> Iterable[Problem]:
        yield from super().problems()
        known = self._needs()
        for vertex in self.tasks:
            for name in vertex.depends_on:
                if name not in known:
                    cause = f"`dependsOn` names {name[:60]!r}, which is not a task of {self.id[:60]!r}"
                    yield Problem("unknown-dependency", cause, nearest(name, known), vertex.at)
        try:
            TopologicalSorter(known).prepare()
        except CycleError as error:
            cause = f"these tasks wait for each other: {' -> '.join(error.args[1])}"
            yield Problem("cycle", cause, "remove one `dependsOn`", self.at)

    def node(self, build: "Builder") -> Node:
        tasks, written = {vertex.task.id: vertex.task for vertex in self.tasks}, self._needs()
        needs: dict[str, tuple[str, ...]] = {}
        for name in TopologicalSorter(written).static_order():
            # What waits for a disabled task waits for all that this would have.
            needs[name] = tuple(
                {n: 0 for need in written[name] for n in (needs[need] if tasks[need].disabled else [need])}
            )
        children = build.nodes(tasks[name] for name in needs)
        return Graph(**build.policy(self), children=children, needs=needs, concurrency=at_once(self.concurrent))

    def _needs(self) -> dict[str, list[str]]:
        return {vertex.task.id: vertex.depends_on for vertex in self.tasks}
