"""What a format compiles to, and all that the engine knows of a definition."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.problem import FlowmillError, Position, Problem
from flowmill.core.retry import Retry
from flowmill.core.run import Record, Run, State

Work = Callable[[Any, Any], Awaitable[Any]]
"""Takes the engine's `Attempt` and the scope, and returns a plain value."""

END = ""
"""As the target of `next`: leave the sequence."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Node:
    """Its fields are the one policy that any kind of node may have. Times are in seconds."""

    name: str
    """Unique among its siblings. It names the node's records, so it should survive edits to the others."""
    task: Any
    """The format's own description of the node, for its scope to read.

    None makes a plain `Sequence` or `Graph` a bare block: it has no record or policy, and its scope never sees it.
    """
    at: Position
    on_failure: Literal["stop", "warn", "continue"] = "stop"
    """Whether what follows still runs after a failure, and if so, whether the parent only warns or fails."""
    on_warning: Literal["keep", "clear"] = "keep"
    retry: Retry | None = None
    """Each try starts from the scope as the first found it. A container's children all run again."""
    timeout: float | None = None
    """For each try. It counts time spent waiting, and then also time that the process was down."""
    errors: tuple["Node", ...] = ()
    """Run in order once the last try has failed. The failure stands."""
    cleanup: tuple["Node", ...] = ()
    """Run in order after the work and `errors`, however those ended, unless the node was stopped from outside.

    The node ends no better than they do.
    """
    afterwards: tuple["Node", ...] = ()
    """Run in order after `cleanup`. They have no say in how the node ends."""
    late: Callable[[Any, str], Awaitable["Node"]] | None = None
    """From the scope and the path, the node to visit in this one's place. It differs only in limits and times."""
    next: Callable[[Any, Values | None], str | None] | None = None
    """From the scope and the outputs not yet published: the sibling to go to, `END`, or None for the one after."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Step(Node):
    work: Work


@dataclass(frozen=True, slots=True, kw_only=True)
class Sequence(Node):
    children: tuple[Node, ...]
    before: Work | None = None
    """Runs once, before the children, and may wait. What it returns is recorded as the node's decision."""
    after: Work | None = None
    """Runs after children that did not fail, in their scope. It gives the result, which is otherwise the decision."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Branch(Sequence):
    """Runs the case that the decision names, or else `children`."""

    cases: Mapping[Any, tuple[Node, ...]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Graph(Sequence):
    """Runs each child once those that it needs have ended. After a failure no other starts."""

    needs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By name. A child is listed after all that it needs."""
    concurrency: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Repeat(Sequence):
    """Runs its children until a condition holds. The number of the round, from 1, is their decision, and its result."""

    until: Work
    """Gives whether to stop, from the children's scope."""
    interval: float
    most: int | None = None
    longest: float | None = None
    must_hold: bool = True
    """Whether it is a failure to stop at `most` rounds or after `longest`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Loop(Node):
    """If a failed item stops it and its own `on_failure` is `warn`, the items before that one are joined."""

    body: Node
    items: Work
    """Gives the list, which is recorded as the node's decision."""
    concurrency: int


class Scope(Protocol):
    """A format's rules for what a task sees and what it changes. One line of execution uses it at a time.

    A resumed run builds its scopes again through the methods that evaluate nothing: all but `enter`, `outputs_of` and
    `outputs_on_failure`.
    """

    inputs: Values
    """Those of the node last entered, also when entering it failed."""
    outputs: Values | None
    """Those of the node last published."""

    def enter(self, node: Node, path: str, attempt: int) -> bool:
        """Evaluate the node's inputs and condition. False skips it. Attempts count from 1."""

    def reenter(self, node: Node, path: str, attempt: int, inputs: Values) -> None:
        """Do what `enter` did, from its record."""

    def signature(self, node: Node) -> Any:
        """A plain value that changes if entering the node would go differently, the clock and the state apart."""

    def outputs_of(self, node: Node, result: Any) -> Values:
        """Evaluate the node's outputs."""

    def outputs_on_failure(self, node: Node, problem: Problem) -> Values | None:
        """What the node publishes when it fails, if anything. Does not raise."""

    def publish(self, node: Node, record: Record) -> None:
        """Apply how the node ended, in whatever state, once the journal has it."""

    def inside(self, node: Sequence | Loop, decision: Any) -> "Scope":
        """The scope for a container's children, which may be this one."""

    def handling(self, node: Node, problem: Problem) -> "Scope":
        """The scope for the node's `errors`."""

    def closing(self, node: Node, state: State, problem: Problem | None, outputs: Values | None) -> "Scope":
        """The scope for the node's `cleanup` or `afterwards`, given how it stands to end."""

    def fork(self, loop: Loop, index: int, item: Any) -> "Scope":
        """A scope for one item. It is called on the scope `inside` the loop."""

    def join(self, loop: Loop, outputs: list[Values | None]) -> None:
        """Apply the items' outputs, in item order."""

    def split(self, needed: list[Any]) -> "Scope":
        """A scope for one child of a graph, given those that it needs and this one lacks, in listed order."""

    def merge(self, ended: list[Any]) -> None:
        """Apply the scopes of a graph's children, in listed order."""

    def mark(self) -> Any:
        """What `rewind` needs."""

    def rewind(self, mark: Any) -> None:
        """Undo what a failed try has changed since the mark."""


class Lane(NamedTuple):
    """Runs with the same key go `limit` at a time. A paused run keeps its turn."""

    key: str
    limit: int = 1
    excess: Literal["queue", "cancel", "fail"] = "queue"
    for_children: bool = True
    """Whether a run that another run waits for takes a turn too."""


VARIABLES = "context-variables"
"""The key, in what a run inherits, of the settings that are handed down to it."""


class Standing(NamedTuple):
    """On what terms a plan is let run. All but `inherits` are fields of the `Run`."""

    account: str
    project: str = ""
    audience: str = ""
    guard: str = ""
    inherits: bool = True
    """Whether the caller may hand down settings, which could send the plan's secrets elsewhere."""

    def handed_down(self, inherited: Values) -> Values:
        return {key: value for key, value in inherited.items() if self.inherits or key != VARIABLES}


@dataclass(frozen=True, slots=True)
class Plan:
    kind: Kind
    name: str
    revision: int
    version: int
    root: Sequence
    open: Callable[[Run, Values, Values], Scope]
    """A new scope, from the caller's inputs and whatever a parent run or a door hands down."""
    lane: Callable[[Values], Lane | None]
    """From the caller's inputs, the lane in which the run must wait its turn, if any."""
    labels: Mapping[str, str] = field(default_factory=dict)
    namespace: str = ""
    parts: tuple[tuple[Kind, str, str], ...] = ()
    """The kind, name and namespace of each definition that was compiled into it."""
    is_fixed: bool = False
    """Whether it is built in or a project's file, which no user can change."""
    queue: str = ""
    """In a cluster, the group of workers that carries it out. By default its parent's, or the usual one."""
    is_short: bool = False
    """Short runs have places of their own, so that they never queue behind long ones."""
    admit: Callable[[Values], Values] | None = None
    """Checks the caller's inputs before a run exists, and gives them as the run is to have them."""


def check_queue(name: str) -> None:
    """The empty name stands for none."""
    if not re.fullmatch(r"[A-Za-z0-9_.-]{0,100}", name):
        fix = "use up to 100 letters, digits, `_`, `-` and `.`"
        raise FlowmillError("bad-name", f"{name[:60]!r} cannot be a queue's name", fix)
