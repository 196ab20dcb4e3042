"""The part of one run's journal that a replay starts from."""

import re
from dataclasses import replace

from flowmill.core.plan import Plan
from flowmill.core.problem import Conflict, NotFound, nearest
from flowmill.core.run import ROOT, Record, State
from flowmill.engine.history import RENEWED, History


def records_before(task: str, journal: list[Record], plan: Plan) -> list[Record]:
    """The last attempt at each task that comes before `task`, without the cost: the old run paid that."""
    names = [child.name for child in plan.root.children]
    if task not in names:
        raise NotFound("unknown-task", f"{plan.name!r} has no task {task[:200]!r}", nearest(task, names))
    earlier, history = names[: names.index(task)], History(journal)
    for name in earlier:
        if (past := history.tasks.get(name)) and not past.record.state.finished:
            raise Conflict("task-unfinished", f"the run had not finished the task {name!r}", f"replay from {name!r}")
    wanted = {ROOT, *earlier}
    return [
        replace(
            record, usage=None, details=record.details and {k: v for k, v in record.details.items() if k != RENEWED}
        )
        for position, record in enumerate(journal)
        if re.split(r"[/\[]", record.path)[0] in wanted
        and (record.path != ROOT or record.state is State.RUNNING)
        and position >= history.tasks[record.path].opened
    ]
