"""What a service may ask of, and tell, whoever called it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from flowmill.core.budget import Budget
from flowmill.core.ids import new_id
from flowmill.core.problem import FlowmillError
from flowmill.core.usage import Usage

Level = Literal["trace", "debug", "info", "warning", "error"]


class Progress(NamedTuple):
    """How far a long piece of work has got. Reports with the same label describe the same work."""

    label: str
    done: int
    total: int | None = None
    unit: Literal["items", "bytes", "rows"] = "items"
    failed: int = 0
    """How many of those done."""
    cost: float | None = None


class Caller:
    """A caller outside any run, such as a command. Inside a run, the task's context is the caller."""

    budget: Budget | None = None
    """What its model calls may cost in all."""

    def __init__(self, on_progress: Callable[[Progress], None] | None = None) -> None:
        self.usage: list[Usage] = []
        self._on_progress = on_progress

    @property
    def idempotency_key(self) -> str:
        """The same for every attempt at one piece of work, until the work itself is changed."""
        return new_id()

    def folder(self) -> Path:
        """The run's own folder, created on first use. Files that a run produces go here."""
        raise FlowmillError("no-run-folder", "only a run can produce files", "call this from a workflow task")

    @property
    def samples(self) -> str:
        """The name of the built-in template whose files it may read, if any."""
        return ""

    def spend(self, usage: Usage) -> None:
        """Count a paid call as soon as it is answered, whether or not the answer is usable."""
        self.usage.append(usage)

    def progress(self, progress: Progress) -> None:
        """Call on the event loop's thread."""
        if self._on_progress:
            self._on_progress(progress)

    def log(self, level: Level, message: str) -> None:
        """Add a line to the run's log. Secrets in it are masked."""

    def note(self, name: str, value: Any) -> None:
        """Keep a plain value with the task's record for diagnosis, such as the text of a broken reply."""
