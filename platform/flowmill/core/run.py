"""A run, and the records that its journal holds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, NamedTuple

from flowmill.core.caller import Level
from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.problem import Problem
from flowmill.core.usage import Usage


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    """Waiting for a time, an answer or something else outside, and holding no place meanwhile."""
    SUCCESS = "success"
    WARNING = "warning"
    """Finished, though something failed that was allowed to."""
    SKIPPED = "skipped"
    FAILED = "failed"
    CANCELLED = "cancelled"
    RETRYING = "retrying"
    """Of an attempt that failed and is followed by another."""
    RETRIED = "retried"
    """Of a run that failed and is followed by another."""

    @property
    def finished(self) -> bool:
        return self not in UNFINISHED

    @property
    def ok(self) -> bool:
        return self in _OK


UNFINISHED = (State.QUEUED, State.RUNNING, State.PAUSED)
_OK = (State.SUCCESS, State.WARNING, State.SKIPPED)
ROWS_FAILED = "rows-failed"
"""The code of the one warning that a resume tries to put right."""


def can_retry(state: State, error: Problem | None) -> bool:
    """Whether a restart runs again what ended like this."""
    return state is State.FAILED or (state is State.WARNING and error is not None and error.code == ROWS_FAILED)


class Origin(NamedTuple):
    """Who started a run. Both are empty for someone at the machine itself."""

    user: str = ""
    token: str = ""
    """The token's id."""


LOCAL = Origin()


@dataclass(slots=True)
class Run:
    """One execution of a workflow or an agent. Times are seconds since the epoch."""

    id: str
    kind: Kind
    name: str
    revision: int
    version: int
    """The version of the whole catalog that it reads, which pins every definition that it uses."""
    created: float
    state: State = State.QUEUED
    started: float | None = None
    finished: float | None = None
    parent: str | None = None
    depth: int = 0
    origin: Origin = LOCAL
    account: str = ""
    """The user whose rights it has."""
    project: str = ""
    """The one that pays."""
    audience: str = ""
    """The key of the grant whose people see it, and its children. Empty for everyone."""
    guard: str = ""
    """For a child, the key of a grant that they must be let in by as well."""
    is_short: bool = False
    """From its plan, and not stored."""
    lane: str | None = None
    """Runs in one lane take turns."""
    labels: dict[str, str] = field(default_factory=dict)
    restarts: int = 0
    fence: int = 0
    """Rises with each change of owner. A commit under an older number is refused."""
    error: Problem | None = None
    usage: list[Usage] = field(default_factory=list)
    """By model, its child runs included."""
    inputs: Values = field(default_factory=dict)
    """With `outputs`, kept in the journal and so left empty in listings."""
    outputs: Values = field(default_factory=dict)

    @property
    def is_settled(self) -> bool:
        """Whether it has ended with nothing that a resume would do."""
        return self.state is State.RETRIED or (self.state.ok and not can_retry(self.state, self.error))


class Sight(NamedTuple):
    """Which runs a user sees: those that they started, and those of the grants that let them in."""

    user: str
    keys: frozenset[str]

    def shows(self, run: Run) -> bool:
        return (run.audience in self.keys or run.origin.user == self.user) and run.guard in self.keys


SAMPLES = "system.samples"
"""The label that names the built-in template whose files a run may read."""


def run_folder(home: Path, run_id: str) -> Path:
    """Where a run and its children keep the files that they make."""
    return home / "runs" / run_id


APART = ".child-"


def folder_apart(root: str, guard: str, sign: Callable[[str], str]) -> str:
    """Within a run's folder, the one for its children of this `guard`, which some who see the run may not see.

    No listing from above enters it and its name cannot be guessed, so it is reached only by a path that was handed out.
    """
    return APART + sign(f"{root} {guard}")[:24]


def family_folder(own: Path) -> Path:
    """From the folder that a run writes in, the one that it shares with the runs above it."""
    return own.parent if own.name.startswith(APART) else own


ROOT = ""
"""The path of the run itself. A task's path is like `load`, `load#2` (a repeated name) or `load[7]` (an item)."""
REPEAT_MARKS = "[{@"
"""In a path, each starts the number of an item, a round or a visit."""
PATH_MARKS = REPEAT_MARKS + "/~!"
"""One of them follows a task's path in the path of all that is part of the task."""


@dataclass(slots=True)
class Record:
    """What one attempt at a task did. An attempt that calls out has a `running` record before its last one."""

    path: str
    state: State
    attempt: int
    started: float
    finished: float | None = None
    inputs: Values | None = None
    outputs: Values | None = None
    error: Problem | None = None
    results: Values | None = None
    """What its calls and writes returned, by a digest of the request, so that none is made twice."""
    details: Values | None = None
    """Decisions, such as a loop's list, and notes, such as the exact prompt."""
    usage: list[Usage] | None = None


class LogLine(NamedTuple):
    time: float
    level: Level
    path: str
    message: str


class FoundLine(NamedTuple):
    number: int
    """Rises with time, and is the way to the next page."""
    run: str
    name: str
    line: LogLine


class Event(NamedTuple):
    """Live news of a run or one of its children. Events are not stored, and may precede their commit.

    `data` is None for `start`, the Record for `end`, a str for `text`, a Progress, or a LogLine.
    """

    kind: Literal["start", "end", "text", "progress", "log"]
    run: Run
    path: str
    data: Any = None
