"""How a node ended, and the line of execution that it ran on."""

import asyncio
from dataclasses import dataclass
from typing import NamedTuple

from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.run import State, can_retry

HALTING = frozenset({"no-credit", "over-budget"})
"""Failures that every further try or item would share. They stop even a loop that tolerates failures."""


class Killed(FlowmillError):
    """Raised by a task to end itself, and all above it, as cancelled."""


class Skip(Exception):
    """Raised by a node's work, before it has done anything, where its condition takes a look at the store."""


class Outcome(NamedTuple):
    state: State
    problem: Problem | None = None
    next: str | None = None

    @property
    def halts(self) -> bool:
        return self.problem is not None and self.problem.code in HALTING

    def stops(self, on_failure: str) -> bool:
        """Whether nothing starts after it."""
        return self.state is State.CANCELLED or (self.state is State.FAILED and on_failure != "continue")

    def worse(self, later: "Outcome") -> "Outcome":
        """What a parent makes of the two. Of a warning it keeps only a problem that a resume would retry."""
        if later.state is State.CANCELLED or (later.state is State.FAILED and self.state.ok):
            return Outcome(later.state, later.problem)
        if later.state is not State.WARNING or self.problem or not self.state.ok:
            return self
        return Outcome(State.WARNING, later.problem) if can_retry(later.state, later.problem) else WARNING


SUCCESS = Outcome(State.SUCCESS)
WARNING = Outcome(State.WARNING)
SKIPPED = Outcome(State.SKIPPED)


@dataclass(slots=True)
class Line:
    """One line of execution: the run's own, an item's, or that of a child of a graph."""

    floor: int
    ticket: int = 0
    """Of the last record that this line depends on. Siblings' records are not among them."""
    is_item: bool = False
    replaying: bool = False
    """Inside a container that has ended: what has no record did not run, and does not now."""
    timeouts: tuple[asyncio.Timeout, ...] = ()
    called_out: bool = False

    def fork(self, *, is_item: bool = False) -> "Line":
        return Line(self.floor, self.ticket, is_item or self.is_item, self.replaying, self.timeouts)
