"""Runs, their journals and their owners."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from flowmill.core.definition import Kind
from flowmill.core.problem import Conflict
from flowmill.core.run import LogLine, Run, State
from flowmill.stores.write import Write

T = TypeVar("T")


class Entry(NamedTuple):
    """An encoded record, with those of its large values that the run has not stored before, by digest."""

    path: str
    body: bytes
    blobs: Mapping[str, bytes] | None = None


@dataclass(frozen=True, slots=True)
class RunFilter:
    """Every field that is set must match."""

    name: str | None = None
    kind: Kind | None = None
    state: State | None = None
    parent: str | None = None
    children: bool = False
    """Include runs that other runs started. Implied by `parent`."""
    before: str | None = None
    """Only runs created before the one with this id: the way to the next page."""


class LostRun(Conflict):
    def __init__(self, run_id: str) -> None:
        super().__init__("run-taken-over", f"another process took over run {run_id}", f"flowmill runs show {run_id}")


class RunStore(Protocol):
    def creating(self, run: Run, entries: Sequence[Entry], logs: Sequence[LogLine]) -> Write[None]:
        """Adds a run that this process owns. Raises `Conflict` if the id is taken."""

    def appending(self, run: Run, entries: Sequence[Entry], logs: Sequence[LogLine], *, update: bool) -> Write[None]:
        """With `update`, also stores `run` as it is at this call. Raises `LostRun` if `run.fence` is out of date."""

    def recording(self, run: Run, write: Write[T], entry: Callable[[T], Entry]) -> Write[T]:
        """`write`, and the entry made from its result: both or neither. Fenced like `appending`."""

    async def claim(self, run: Run, length: int) -> bool:
        """Become the owner, and raise `run.fence`.

        False if another live process has the run, or it has changed since it was read with `length` entries.
        """

    async def get(self, run_id: str) -> Run | None: ...

    async def matching(self, prefix: str) -> list[str]:
        """A few ids that start with `prefix`."""

    async def find(self, where: RunFilter, limit: int) -> list[Run]:
        """Newest first."""

    async def unowned(self) -> list[Run]:
        """Unfinished runs with no parent that no other live process owns, oldest first."""

    async def entries(self, run_id: str) -> list[bytes]:
        """Bodies, in the order appended."""

    async def ends(self, run_id: str) -> list[bytes]:
        """The first and the last of `entries`, however many lie between."""

    async def blobs(self, run_id: str, digests: Sequence[str]) -> dict[str, bytes]:
        """From the run itself, or from the runs above it."""

    async def logs(self, run_id: str) -> list[LogLine]:
        """In the order appended."""

    async def request_cancel(self, run_id: str) -> None:
        """Leave word for the owner, present or future. It lapses when the run ends."""

    async def cancel_requests(self) -> list[str]:
        """Ids of this process's unfinished runs that someone has asked to cancel."""
