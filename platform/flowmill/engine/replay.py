"""The part of one run's journal that a replay starts from."""

import time
from dataclasses import replace

from flowmill.core.problem import NotFound, nearest
from flowmill.core.run import ROOT, Record, State
from flowmill.engine.history import History


def records_before(path: str, journal: list[Record], history: History) -> list[Record]:
    """All that came before the last attempt at a task, less the first record and the cost: the old run paid that."""
    if path == ROOT or path not in history.tasks:
        fix = nearest(path, [known for known in history.tasks if known][:1000])
        raise NotFound("unknown-task", f"the run has no task {path[:200]!r}", fix)
    below = tuple(path + mark for mark in "/[{~!")
    earlier = [record for record in journal[1 : history.tasks[path].opened] if record.path != path]
    copied = [replace(record, usage=None) for record in earlier if not record.path.startswith(below)]
    # It ends as a restart does, so that the old run's deadlines and questions lapse.
    return [*copied, Record(ROOT, State.QUEUED, 0, time.time())]
