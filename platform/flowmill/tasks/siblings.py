"""How the tasks of one list may name each other, in `next` and `needs`."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from itertools import chain

from flowmill.core.problem import Hints, Problem
from flowmill.tasks.base import Task
from flowmill.tasks.spec import Locate

END = "end"


def sibling_problems(tasks: Sequence[Task], at: Locate, *, is_graph: bool = False) -> Iterator[Problem]:
    if not any(task.next or task.needs for task in tasks):
        return
    names = {task.name for task in tasks}
    sound, hints = True, Hints()
    for task in tasks:
        if task.next:
            yield from _next_problems(task, names, at, is_graph, hints)
        if task.needs and not is_graph:
            fix = "put these tasks in a `type: group`, or list them in the order wanted"
            yield Problem("misplaced-key", "`needs` works only inside a group", fix, at(task.written, "needs"))
        for need in (need for need in task.needed() if need not in names):
            sound = False
            cause = f"{task.name!r} needs {need[:60]!r}, which is not a task beside it"
            others = (name for name in names if name != task.name)
            yield Problem("unknown-need", cause, hints.nearest(need, others), at(task.written, "needs"))
    if is_graph and sound:
        try:
            in_order(tasks)
        except CycleError as error:
            ring = [tasks[index] for index in reversed(error.args[1])]
            cause = f"these tasks need each other: {' -> '.join(task.name for task in ring)}"
            yield Problem("cycle", cause, "remove one of these `needs`", at(ring[0].written, "needs"))


def places(tasks: Sequence[Task]) -> dict[str, int]:
    """A name that repeats stands for its first task."""
    return {task.name: index for index, task in reversed(list(enumerate(tasks)))}


def in_order(tasks: Sequence[Task]) -> list[int]:
    """The places of the tasks, each after all that it needs, and otherwise as written."""
    place = places(tasks)
    sorter = TopologicalSorter({index: [place[need] for need in task.needed()] for index, task in enumerate(tasks)})
    sorter.prepare()
    order: list[int] = []
    ready: list[int] = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heappush(ready, index)
        order.append(heappop(ready))
        sorter.done(order[-1])
    return order


def _next_problems(task: Task, names: set[str], at: Locate, is_graph: bool, hints: Hints) -> Iterator[Problem]:
    assert task.next
    where = at(task.written, "next")
    if is_graph:
        cause = "`next` has no meaning among tasks that run at once or have `needs`"
        yield Problem("misplaced-key", cause, "use `condition`, or put the tasks in a group of their own", where)
    elif task.next.source not in names:
        for target in task.next.spelled_texts:
            if target and target != END and target not in names:
                cause = f"`next` names {target[:60]!r}, which is not a task beside {task.name!r}"
                yield Problem("unknown-next", cause, hints.nearest(target, chain(names, [END])), where)
