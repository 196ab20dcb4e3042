"""Runs, their journals and their owners."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from flowmill.core.caller import Level
from flowmill.core.definition import Kind
from flowmill.core.problem import Conflict
from flowmill.core.run import FoundLine, LogLine, Run, Sight, State
from flowmill.stores.totals import Dimension, Sums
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
    user: str | None = None
    token: str | None = None
    """Runs that it started itself, and not those that they started."""
    since: float | None = None
    until: float | None = None
    """With `since`, bounds on the time of creation."""
    before: str | None = None
    """Only runs created before the one with this id: the way to the next page."""
    labels: Mapping[str, str] | None = None
    prefix: str | None = None
    """Of the name."""
    sight: Sight | None = None


@dataclass(frozen=True, slots=True)
class LogFilter:
    words: str = ""
    """All must occur, in any order and case. They are only words: there are no operators."""
    level: Level | None = None
    """This level or a graver one."""
    name: str | None = None
    before: int | None = None
    sight: Sight | None = None
    runs: Sequence[str] | None = None
    """Their ids."""
    path: str | None = None
    """This one, or one that goes on from it with any of `PATH_MARKS`."""


class LostRun(Conflict):
    def __init__(self, run_id: str) -> None:
        super().__init__("run-taken-over", f"another process took over run {run_id}", f"flowmill runs show {run_id}")


class RunExists(Conflict):
    def __init__(self, run_id: str) -> None:
        super().__init__("run-exists", f"run {run_id} already exists", f"flowmill runs show {run_id}")


Noting = Callable[[list[str]], Write[None]]


class RunStore(Protocol):
    def creating(self, run: Run, entries: Sequence[Entry], logs: Sequence[LogLine]) -> Write[None]:
        """Adds a run that this process owns. Raises `Conflict` if the id is taken."""

    def appending(self, run: Run, entries: Sequence[Entry], logs: Sequence[LogLine], *, update: bool) -> Write[None]:
        """With `update`, also stores `run` as it is at this call. Raises `LostRun` if `run.fence` is out of date."""

    def recording(self, run: Run, write: Write[T], entry: Callable[[T], Entry]) -> Write[T]:
        """`write`, and the entry made from its result: both or neither. Fenced like `appending`."""

    def fenced(self, run: Run, write: Write[T]) -> Write[T]:
        """`write`, as long as this process owns the run."""

    def labelling(self, run_id: str, labels: Mapping[str, str | None]) -> Write[bool]:
        """Sets these labels of a finished run, and removes those that are None. False if it has not finished."""

    async def claim(self, run: Run, length: int) -> bool:
        """Become the owner, and raise `run.fence`.

        False if another live process has the run, or it has changed since it was read with `length` entries.
        """

    async def take_turn(self, run: Run, limit: int) -> bool:
        """Mark the run as running, unless live processes have `limit` others of its lane running or paused."""

    async def get(self, run_id: str) -> Run | None: ...

    async def matching(self, prefix: str) -> list[str]:
        """A few ids that start with `prefix`."""

    async def find(self, where: RunFilter, limit: int, offset: int = 0) -> list[Run]:
        """Newest first."""

    async def count(self, where: RunFilter) -> int: ...

    async def totals(
        self, by: Sequence[Dimension], since: float, until: float, sight: Sight | None = None
    ) -> dict[tuple[Any, ...], Sums]:
        """Over the finished runs that were created in the hours which begin from `since` and before `until`."""

    async def unowned(self, among: Sequence[str] | None = None) -> list[Run]:
        """Unfinished runs with no parent that no other live process owns, oldest first. `among` holds ids."""

    async def entries(self, run_id: str, start: int = 0) -> list[bytes]:
        """Bodies, in the order appended, leaving out the first `start`."""

    async def entries_at(self, run_id: str, places: Sequence[int]) -> list[bytes]:
        """Those of `entries` that are at these places, which count from 0. Places past the end give nothing."""

    async def outer_entries(self, run_id: str) -> list[bytes]:
        """Those of `entries` whose paths have none of `REPEAT_MARKS`."""

    async def ends(self, run_id: str) -> list[bytes]:
        """The first and the last of `entries`, however many lie between."""

    async def blobs(self, run_id: str, digests: Sequence[str]) -> dict[str, bytes]:
        """From the run itself, or from the runs above it."""

    async def logs(self, run_id: str, start: int = 0) -> list[LogLine]:
        """In the order appended, leaving out the first `start`."""

    async def search_logs(self, where: LogFilter, limit: int) -> list[FoundLine]:
        """Newest first."""

    def expiring(self, before: float, keep: int, noting: Noting | None = None) -> Write[list[str]]:
        """Deletes some of the oldest finished runs, with their children, and gives their ids: none once done.

        A run goes if it finished before the time `before`, or if `keep` runs have been created since (unless 0).
        One that is too large for a commit is given each time, until it is gone.
        The write that `noting` makes of the ids is part of the same commit.
        """

    async def post(self, run_id: str, key: str, body: bytes) -> bool:
        """Leave a letter for the owner, present or future. It lapses when the run ends.

        False if the run has finished, or has a letter under this key already.
        """

    async def letter(self, run_id: str, key: str) -> bytes | None: ...

    async def mail(self) -> list[tuple[str, str]]:
        """The run and key of each letter for this process's runs."""
