"""The checkpoints of batches. A job is one batch task of one run, and goes when its run expires."""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol, TypeVar

from flowmill.stores.write import Write

T = TypeVar("T")

PAGE_BYTES = 4 * 2**20
"""A page of rows ends once it holds this much."""


class Status(IntEnum):
    BEGUN = 0
    DONE = 1
    FAILED = 2


class StoredJob(NamedTuple):
    number: int
    """Higher for a job that was opened later."""
    id: str
    run: str
    state: bytes


class StoredRow(NamedTuple):
    number: int
    """Its place in the output, from 0."""
    digest: str
    """Of its input, so that it is known again at another place."""
    status: int
    round: int
    """How often the run had been restarted. A failure stands until the next restart."""
    source: int
    position: int
    """With `source`, which row of which file it is."""
    input: bytes
    """JSON."""
    result: bytes
    """The output as JSON, or the error's text."""
    journal: bytes | None = None
    """What a workflow has done for the row so far."""


class Mark(NamedTuple):
    """As much of a stored row as tells whether it needs work."""

    digest: str
    status: int
    round: int
    journal: bytes | None


class Spare(NamedTuple):
    """An answer that waits for a row with the same input."""

    digest: str
    number: int
    status: int
    result: bytes
    journal: bytes | None = None


class Claim(NamedTuple):
    """What `only-new` remembers of one version of one file."""

    url: str
    version: str
    job: str | None
    """The job that is at work on it."""
    is_open: bool
    """Whether any of its rows is still new."""
    body: bytes | None


class BatchStore(Protocol):
    """`clearing`, `shrinking`, `setting_aside` and `inheriting` may do only a part, and then give True: commit again.

    In a cluster, the shelf that has a job's id as its name expires with the job.
    """

    async def state(self, job: str) -> bytes | None: ...

    async def states(self, run_id: str) -> dict[str, bytes]:
        """Those of a run's jobs, by job."""

    async def in_family(self, run_id: str) -> list[StoredJob]:
        """Those of a run and of all the runs below it: the nearer runs first, and then the earlier jobs."""

    async def latest(self, before: int | None, limit: int) -> list[StoredJob]:
        """Newest first, from those whose `number` is below `before`."""

    def opening(self, job: str, run_id: str, state: bytes) -> Write[None]:
        """Does nothing if the job exists."""

    def saving(
        self, job: str, state: bytes | None, rows: Sequence[StoredRow] = (), used: Sequence[Spare] = ()
    ) -> Write[None]:
        """Replaces the state, if given, and these rows, and deletes the spares that were used."""

    def saving_after(self, job: str, write: Write[T], row: Callable[[T], StoredRow]) -> Write[T]:
        """`write`, and the row made from its result: both or neither."""

    async def marks(self, job: str, start: int, stop: int) -> dict[int, Mark]: ...

    async def rows(self, job: str, start: int, stop: int, limit: int, *, failed: bool = False) -> list[StoredRow]:
        """The first of those numbered from `start` to before `stop`, in order: up to `limit`, and fewer if large."""

    def clearing(self, job: str) -> Write[bool]:
        """Deletes its rows and spares."""

    def shrinking(self, job: str, *, keep_spares: bool) -> Write[bool]:
        """Deletes all but its failures, and perhaps its spares."""

    def setting_aside(self, job: str) -> Write[bool]:
        """Turns its rows into spares, but for failures that hold no paid work."""

    def sparing(self, job: str, spares: Sequence[Spare]) -> Write[None]:
        """One with the same digest and number as a stored spare is left out."""

    async def spares(self, job: str, digests: Sequence[str]) -> list[Spare]: ...

    async def has_spares(self, job: str) -> bool: ...

    async def parts(self, job: str) -> dict[str, bytes]:
        """The provider batches that the job has yet to collect, by our token for each."""

    def putting_part(self, job: str, token: str, part: bytes | None) -> Write[None]:
        """None deletes it."""

    async def claims(self, record: str) -> list[Claim]:
        """By URL."""

    async def records(self) -> list[str]:
        """The names under which there are claims."""

    def claiming(
        self, record: str, job: str, files: Sequence[tuple[str, str]]
    ) -> Write[tuple[list[Claim], dict[str, int]]]:
        """Takes just those files, by URL and version, that have new rows and that no other unfinished run holds.

        Gives its claims, and by run how many files others hold.
        """

    def inheriting(self, record: str, job: str, recipe: str) -> Write[bool]:
        """Takes the spares, parts and paid rows of the record's finished jobs of that recipe."""

    def releasing(self, record: str, job: str, left: Mapping[tuple[str, str], tuple[bool, bytes]]) -> Write[None]:
        """Gives up all the job's claims, and stores `is_open` and `body` for those in `left`."""

    def reopening(self, record: str, read: Sequence[Claim], bodies: Sequence[bytes]) -> Write[list[Claim]]:
        """Opens each claim with its new body, unless it has changed or an unfinished run holds it. Gives those."""

    def forgetting(self, record: str, url: str | None = None) -> Write[int]:
        """Makes all rows new again, or those of one file, unless an unfinished run holds it. Gives how many files."""

    def reserving(self, url: str, job: str, record: str) -> Write[bool]:
        """Notes a file as a batch's result. False if it is another job's."""

    async def writers(self, urls: Sequence[str]) -> dict[str, str]:
        """For those that are a batch's result, its record's name, which may be empty."""
