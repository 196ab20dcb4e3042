"""All that a store holds, as plain rows that any back end can take in.

A row names a run or a job by its id. Rows come in the order in which they were made, so each back end numbers them
anew. What can be worked out again is left behind: indexes, and who has each run.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, Protocol

from flowmill.core.codec import decode
from flowmill.core.problem import Unavailable
from flowmill.stores.audit import Deed
from flowmill.stores.batches import Spare, StoredRow
from flowmill.stores.write import Write

if TYPE_CHECKING:
    from flowmill.stores.store import Store

Row = Sequence[Any]
Page = tuple[str, list[Row]]
PAGE_ROWS, PAGE_BYTES = 1000, 4 * 2**20

TABLES = (
    "definitions",  # a `definition_rows.Row`, for every version of the catalog
    "runs",  # the values of `run_fields`, and the length of its journal
    "records",  # run, place, whether it is outside every loop, body
    "blobs",  # run, digest, body
    "logs",  # run, and a `LogLine`
    "letters",  # run, key, body
    "totals",  # the values of `totals.KEY`, and `Sums`
    "jobs",  # id, run, state, estate
    "rows",  # job, and a `StoredRow`
    "spares",  # job, and a `Spare`
    "parts",  # job, token, body
    "claims",  # record, and a `Claim`
    "results",  # file, job, record
    # id, name, created, updated, metadata, value; if it is embedded, stale, text, selector; model, vector
    "documents",
    "audit",  # a `Deed`, with its details encoded
    "shelves",  # shelf, key, value
)
OWN_SHELF = "installation"
"""Says how this store is used, so it is not copied and does not count as content."""
RESTORING = "restoring"
"""A key there, from the start of a restore to its end."""


class Transfer(Protocol):
    def rows(self) -> AsyncGenerator[tuple[str, Row]]:
        """Every row with its table, in the order of `TABLES`, as of one moment. Writers are not held up."""

    def adding(self, table: str, rows: list[Row]) -> Write[None]:
        """For a table that `adding` below leaves to the back end. Unfinished runs are left with no owner."""

    async def is_empty(self) -> bool: ...

    async def clear(self) -> None:
        """Delete everything but `OWN_SHELF`."""


async def pages(rows: AsyncIterator[tuple[str, Row]]) -> AsyncIterator[Page]:
    page: list[Row] = []
    last, size = "", 0
    async for table, row in rows:
        if page and (table != last or len(page) >= PAGE_ROWS or size >= PAGE_BYTES):
            yield last, page
            page, size = [], 0
        page.append(row)
        last, size = table, size + sum(len(value) for value in row if isinstance(value, bytes | str))
    if page:
        yield last, page


def adding(store: "Store", table: str, rows: list[Row]) -> Write[Any]:
    """Through the store's own writes wherever those keep a row as it is."""
    batches, by_job = store.batches, groupby(rows, lambda row: row[0])
    match table:
        case "rows":
            writes = [batches.saving(job, None, [StoredRow(*row[1:]) for row in some]) for job, some in by_job]
        case "spares":
            writes = [batches.sparing(job, [Spare(*row[1:]) for row in some]) for job, some in by_job]
        case "parts":
            writes = [batches.putting_part(*row) for row in rows]
        case "audit":
            writes = [store.audit.noting(Deed._make((*row[:6], decode(row[6]), row[7]))) for row in rows]
        case "shelves":
            writes = [store.shelf(shelf).putting(key, value) for shelf, key, value in rows]
        case _:
            return store.transfer().adding(table, rows)
    return store.together(*writes)


async def require_whole(store: "Store") -> None:
    if await store.shelf(OWN_SHELF).get(RESTORING):
        cause = "a restore into this store is under way, or was cut short"
        raise Unavailable("restore-unfinished", cause, "wait for it, or run `flowmill restore` or `migrate` again")
