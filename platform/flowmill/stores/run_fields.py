"""A run as the flat values that a back end stores."""

import json
from collections.abc import Sequence
from typing import Any

from flowmill.core.codec import decode, encode
from flowmill.core.problem import Problem
from flowmill.core.run import Origin, Run, State
from flowmill.core.usage import Usage

FIXED = (
    *("id", "kind", "name", "created", "parent", "depth", "fence"),
    *("user", "token", "lane", "account", "project", "audience", "guard"),
)
CHANGING = ("revision", "version", "state", "started", "finished", "restarts", "error", "usage", "labels")


def fixed_of(run: Run) -> tuple[Any, ...]:
    what = (run.id, run.kind, run.name, run.created, run.parent, run.depth, run.fence)
    return (*what, *run.origin, run.lane, run.account, run.project, run.audience, run.guard)


def changing_of(run: Run) -> tuple[Any, ...]:
    error = encode(run.error.plain()) if run.error else None
    usage = encode([list(usage) for usage in run.usage]) if run.usage else None
    labels = json.dumps(run.labels) if run.labels else None
    return (run.revision, run.version, run.state.value, run.started, run.finished, run.restarts, error, usage, labels)


def run_of(row: Sequence[Any]) -> Run:
    """From the values of `FIXED`, then those of `CHANGING`."""
    run_id, kind, name, created, parent, depth, fence, user, token, lane, account = row[:11]
    revision, version, state = row[14:17]
    run = Run(run_id, kind, name, revision, version, created, State(state), parent=parent, depth=depth, lane=lane)
    run.fence, run.origin = fence, Origin(user, token)
    run.account, (run.project, run.audience, run.guard) = user if account is None else account, row[11:14]
    run.started, run.finished, run.restarts, error, usage, labels = row[17:]
    run.labels = json.loads(labels) if labels else {}
    run.error = Problem.from_plain(decode(error)) if error else None
    run.usage = [Usage(*parts) for parts in decode(usage)] if usage else []
    return run
