"""What a format compiles to, and all that the engine knows of a definition."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.problem import Position, Problem
from flowmill.core.run import Run


@dataclass(frozen=True, slots=True, kw_only=True)
class Node:
    name: str
    """Unique among its siblings. It names the node's records, so it should survive edits to the others."""
    task: Any
    """The format's own description of the node, for its scope to read."""
    at: Position
    on_failure: Literal["stop", "warn", "continue"] = "stop"
    """Whether what follows still runs after a failure, and if so, whether the parent only warns or fails."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Step(Node):
    work: Callable[[Any, Any], Awaitable[Any]]
    """Takes the engine's `Attempt` and the scope, and returns the result."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Sequence(Node):
    children: tuple[Node, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Loop(Node):
    body: Node
    items: Callable[[Any], list[Any]]
    """Takes the scope."""
    concurrency: int


class Scope(Protocol):
    """A format's rules for what a task sees and what it changes. One line of execution uses it at a time."""

    inputs: Values
    """Those of the node last entered, also when entering it failed."""
    outputs: Values | None
    """Those of the node last published."""

    def enter(self, node: Node) -> bool:
        """Evaluate the node's inputs and condition. False skips it."""

    def reenter(self, node: Node, inputs: Values) -> None:
        """Do what `enter` did, from its record."""

    def signature(self, node: Node) -> Any:
        """A plain value that changes if entering the node would go differently, the clock and the state apart."""

    def outputs_of(self, node: Node, result: Any) -> Values:
        """Evaluate the node's outputs."""

    def outputs_on_failure(self, node: Node, problem: Problem) -> Values | None:
        """What the node publishes when it fails, if anything. Does not raise."""

    def publish(self, node: Node, outputs: Values | None) -> None:
        """Apply outputs that the journal has."""

    def fork(self, loop: Loop, index: int, item: Any) -> "Scope":
        """A scope for one item, whose changes this one does not see."""

    def join(self, loop: Loop, outputs: list[Values | None]) -> None:
        """Apply the items' outputs, in item order. Evaluates nothing, since a resumed run joins again."""


@dataclass(frozen=True, slots=True)
class Plan:
    kind: Kind
    name: str
    revision: int
    version: int
    root: Sequence
    open: Callable[[Run, Values, Values], Scope]
    """A new scope, from the caller's inputs and whatever a parent run or a door hands down."""
    lane: Callable[[Values], str | None]
    """From the caller's inputs, the lane in which the run must wait its turn, if any."""
