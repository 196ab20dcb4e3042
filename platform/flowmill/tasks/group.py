"""The `group` task. The compiler makes a container of it, so it has no `run`."""

from collections.abc import Iterable, Sequence
from dataclasses import field
from typing import ClassVar

from flowmill.core.problem import Problem
from flowmill.tasks.base import Task, task
from flowmill.tasks.siblings import sibling_problems
from flowmill.tasks.spec import Locate, Spec, spec


@spec
class GroupConfig(Spec):
    closed: ClassVar[bool] = True

    concurrency: bool | int = 1
    """Tasks at once, or true for all."""
    shared_folder: bool = False
    """Its scripts work in one folder."""

    def problems(self) -> Iterable[Problem]:
        if self.concurrency is not False and self.concurrency < 1:
            yield Problem("bad-value", "`concurrency` must be at least 1", "write a number, or true for all", self.at)


@task("group")
@spec
class GroupTask(Task):
    """Run several tasks as one, in order or side by side. `$` in its outputs is the state that they leave.

    Example:
        type: group
        name: gather
        config: {concurrency: 2}
        tasks:
          - {type: workflow, name: prices}
          - {type: workflow, name: stock}
          - {type: workflow, name: report, needs: [prices, stock]}
    """

    closed: ClassVar[bool] = True

    tasks: list[Task]
    config: GroupConfig = field(default_factory=GroupConfig)

    def children(self) -> Sequence[Task]:
        return self.tasks

    @property
    def width(self) -> int:
        return len(self.tasks) if self.config.concurrency is True else self.config.concurrency or 1

    @property
    def is_graph(self) -> bool:
        return self.width > 1 or any(child.needs for child in self.tasks)

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        yield from super().problems_at(at)
        if not self.tasks:
            yield Problem("nothing-to-run", f"{self.name!r} has no tasks", "add one", at(self.written, "tasks"))
        yield from sibling_problems(self.tasks, at, is_graph=self.is_graph)
