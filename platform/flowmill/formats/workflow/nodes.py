"""From a list of tasks to the engine's nodes.

One task becomes up to three, one inside the other: a `Loop` for `foreach`, a `Repeat` for `until`, and its own work.
"""

from collections import Counter
from collections.abc import Mapping
from collections.abc import Sequence as Tasks
from dataclasses import dataclass
from functools import partial
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.plan import END, Graph, Loop, Node, Repeat, Sequence, Step
from flowmill.core.problem import FlowmillError, nearest
from flowmill.engine.attempt import Attempt
from flowmill.engine.containers import MOST_VISITS
from flowmill.expressions.python import Expression
from flowmill.formats.workflow.items import items_of
from flowmill.formats.workflow.scope import WorkflowScope
from flowmill.tasks.base import Policy, Task

# These have a meaning in a record's path.
PATH_MARKS = str.maketrans({mark: f"%{ord(mark):02X}" for mark in "%/[]#@{}~!"})


@dataclass(frozen=True, slots=True)
class Builder:
    concurrency: int
    """What `concurrent: true` means."""

    def nodes(self, tasks: Tasks[Task], on_failure: str = "stop") -> tuple[Node, ...]:
        seen: Counter[str] = Counter()
        names, first = [], dict[str, str]()
        for task in tasks:
            name = task.name.translate(PATH_MARKS) or task.type
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
            first.setdefault(task.name, names[-1])
        return tuple(self._node(task, name, first, on_failure) for task, name in zip(tasks, names, strict=True))

    def policy(self, owner: Policy) -> Values:
        retry = owner.retry.policy() if owner.retry else None
        closing = {"errors": self.nodes(owner.errors), "cleanup": self.nodes(owner.finally_)}
        return {"retry": retry, "timeout": owner.timeout, **closing}

    def _node(self, task: Task, name: str, siblings: Mapping[str, str], on_failure: str) -> Node:
        common: Values = {"name": name, "task": task, "at": task.at}
        outermost: Values = {"on_failure": "warn" if task.continue_on_error else on_failure}
        if task.next:
            outermost["next"] = partial(_next, task, task.next, siblings)
        if not (foreach := task.foreach):
            return self._repeated(task, common, self.policy(task) | outermost)
        each = self.policy(task) | {"on_failure": "stop" if foreach.stop_on_error else outermost["on_failure"]}
        return Loop(
            **common,
            **outermost,
            body=self._repeated(task, common, each),
            items=partial(items_of, foreach),
            concurrency=self.concurrency if foreach.concurrent is True else foreach.concurrent or 1,
        )

    def _repeated(self, task: Task, common: Values, policy: Values) -> Node:
        if task.until is None:
            return self._work(task, common | policy)
        return Repeat(
            **common,
            **policy,
            children=(self._work(task, common),),
            until=partial(_holds, task.until),
            interval=task.interval,
            most=MOST_VISITS if task.timeout is None else None,
        )

    def _work(self, task: Task, keys: Values) -> Node:
        if not (tasks := task.children()):
            return Step(**keys, work=partial(_labelled_run, task) if task.labels else task.run)
        from flowmill.tasks.group import GroupTask
        from flowmill.tasks.siblings import in_order, places

        assert isinstance(task, GroupTask)
        children, before = self.nodes(tasks), partial(_label, task) if task.labels else None
        if not task.is_graph:
            return Sequence(**keys, children=children, before=before)
        place = places(tasks)
        needs = {node.name: tuple(children[place[need]].name for need in node.task.needed()) for node in children}
        ordered = tuple(children[index] for index in in_order(tasks))
        return Graph(**keys, children=ordered, before=before, needs=needs, concurrency=task.width)


async def _label(task: Task, attempt: Attempt, scope: WorkflowScope) -> None:
    attempt.label(task.labels)


async def _labelled_run(task: Task, attempt: Attempt, scope: WorkflowScope) -> Any:
    attempt.label(task.labels)
    return await task.run(attempt, scope)


async def _holds(until: Expression, attempt: Attempt, scope: WorkflowScope) -> bool:
    return bool(until(scope.state, scope))


def _next(
    task: Task, expression: Expression, siblings: Mapping[str, str], scope: WorkflowScope, outputs: Values | None
) -> str | None:
    if expression.source in siblings:
        return siblings[expression.source]
    after = scope.after(task, outputs)
    target = expression(after.state, after)
    if target is None or target is False or target == "":
        return None
    if isinstance(target, str) and (target in siblings or target == "end"):
        return siblings.get(target, END)
    cause = f"`next` gave {target!r:.60}, which is not a task beside it"
    raise FlowmillError("unknown-next", cause, nearest(str(target), [*siblings, "end"]), expression.at)
