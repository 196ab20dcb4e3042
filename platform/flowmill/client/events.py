"""Reads a run's server-sent events."""

import json
from typing import TYPE_CHECKING, cast

from flowmill.client.calls import get, path
from flowmill.core.problem import Problem, Unavailable

if TYPE_CHECKING:
    from flowmill.app.operations.runs import EventView


class Events:
    """The server always tells a run from its start, so after a break what was given already is passed over."""

    def __init__(self, run_id: str) -> None:
        self.call = get(path("runs", run_id, "events"), waits=True)
        self.ended = False
        self._tasks: set[tuple[str, int, str]] = set()
        self._lines = 0

    def restart(self) -> None:
        self._old_tasks, self._old_lines = set(self._tasks), self._lines

    def read(self, line: bytes) -> "EventView | None":
        if not line.startswith(b"data:"):
            return None
        event = json.loads(line[5:])
        match event["type"]:
            case "task":
                key = event["task"]["path"], event["task"]["attempt"], event["task"]["state"]
                if key in self._old_tasks:
                    return None
                self._tasks.add(key)
            case "log" if self._old_lines:
                self._old_lines -= 1
                return None
            case "log":
                self._lines += 1
            case "run":
                self.ended = True
            case "error":
                if (problem := Problem.from_view(event["error"])).code == "shutting-down":
                    return None
                raise Unavailable(problem.code, problem.cause, problem.fix, problem.at)
        return cast("EventView", event)
