"""The whole store, as the rest of Flowmill sees it."""

from asyncio import Future
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from flowmill.core.problem import FlowmillError
from flowmill.stores.audit import AuditStore
from flowmill.stores.batches import BatchStore
from flowmill.stores.definitions import DefinitionStore
from flowmill.stores.documents import DocumentStore
from flowmill.stores.handover import Handover
from flowmill.stores.runs import RunStore
from flowmill.stores.shelf import Shelf
from flowmill.stores.transfer import Transfer
from flowmill.stores.write import Steps, Write

T = TypeVar("T")


class Store(Protocol):
    @property
    def definitions(self) -> DefinitionStore: ...

    @property
    def runs(self) -> RunStore: ...

    @property
    def documents(self) -> DocumentStore: ...

    @property
    def batches(self) -> BatchStore: ...

    @property
    def audit(self) -> AuditStore: ...

    @property
    def handover(self) -> Handover | None:
        """In a cluster."""

    def shelf(self, name: str) -> Shelf: ...

    def transfer(self) -> Transfer: ...

    def commit(self, write: Write[T], at_once: bool = False) -> Future[T]:
        """Resolves once `write` is on disk. Writes apply in the order of these calls, even if nobody waits.

        A passing fault is retried. If it lasts, this and every write queued behind it fail with `Unavailable`.
        `at_once` is for a caller that has gathered its own group: if that is quick, the commit waits for no others.
        """

    def hasten(self) -> bool:
        """Apply the queued writes now if that is quick, ahead of their commit. True if every one was applied.

        Reads do not see them until the commit, and a commit that is retried applies them again.
        """

    def together(self, *writes: Write[Any]) -> Write[list[Any]]:
        """One write that does all of these, in order, or none."""

    def composing(self, steps: Callable[[], Steps[T]], *, slow: bool = False) -> Write[T]:
        """As `together`, where a write depends on the result of an earlier one. `steps` may be called again."""

    async def close(self) -> None:
        """Finishes the queued writes, then gives up this process's runs."""


def too_new(store: str, found: int, known: int) -> FlowmillError:
    cause = f"the store {store} has format {found}, and this Flowmill reads up to {known}"
    return FlowmillError("store-too-new", cause, "upgrade Flowmill")
