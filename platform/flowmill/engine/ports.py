"""What a walk is given from outside: by the engine, and by the runs above it."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from flowmill.core.definition import Kind
from flowmill.core.plan import Node, Plan, Scope
from flowmill.core.run import Event, Run
from flowmill.engine.attempt import Attempt, ChildCall
from flowmill.engine.gate import Gate
from flowmill.engine.inbox import Inbox
from flowmill.engine.records import Sealer
from flowmill.engine.warden import Warden

if TYPE_CHECKING:
    from flowmill.engine.walk import Walk

Listener = Callable[[Event], None]
Work = Callable[[Attempt, Scope], Awaitable[Any]]
Perform = Callable[[Node, Work, Attempt, Scope], Awaitable[Any]]
"""Is given a node's own work to do, and gives its result."""


class SharedFiles(Protocol):
    """Makes runs' folders, named by their root's id, the same on every machine. Each call may raise `Unavailable`."""

    async def save(self, name: str) -> None: ...

    async def fetch(self, name: str) -> None: ...

    async def fetch_named(self, values: Any, user: str = "") -> bool:
        """The uploads and other runs' files that occur in `values`. Says whether any came."""


@dataclass(frozen=True, slots=True)
class Ports:
    """What a walk needs from the engine."""

    home: Path
    gate: Gate
    inbox: Inbox
    sealer: Sealer
    warden: Warden
    plan: Callable[[Kind | None, str, int | None], Awaitable[Plan]]
    run_child: Callable[["Walk", ChildCall], Awaitable[Run]]
    start_apart: Callable[["Walk", ChildCall], Awaitable[None]]
    files: SharedFiles | None = None
    perform: Perform | None = None


@dataclass(slots=True)
class Family:
    """What a run shares with its children."""

    root: str
    listeners: list[Listener]
    streamed: Collection[tuple[str, str]] = ()
    """Tasks, by their run's name and their path, whose text is wanted as it comes."""
    in_row: bool = False
    """Whether it is a batch's row, or a run that one waits for."""
