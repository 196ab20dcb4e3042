"""What a kind of database must offer.

The module of this package that is named as a URL's scheme has `def database(address, context) -> Database`.
It imports its driver on first use.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeAlias

from flowmill.core.codec import Values

if TYPE_CHECKING:
    from flowmill.access.network import Network
    from flowmill.connectors.sql.pool import Pool
    from flowmill.core.settings import Settings
    from flowmill.files import Access

Batch: TypeAlias = Any
"""A `pyarrow.RecordBatch` or a `list[dict]`."""

UNCOMMITTED: Batch = []
"""Follows the last rows of a query that `holds_commit`."""

RESULT_END: Batch = []
"""Follows the rows of each statement, in a query that wants `every_result`."""

Mode = Literal["append", "replace", "create"]


class Address(NamedTuple):
    """`scheme://username:password@host:port/path?table=...`, or `scheme:path` for a file."""

    scheme: str
    host: str
    port: int | None
    path: str
    """The database's name, or its file."""
    table: str
    login: Values
    """The `context-variables` entry of the scheme and host, over the URL's `username` and `password`."""
    options: Values
    """The URL's other parameters, and over them the task's `options`."""


class Context(NamedTuple):
    settings: Settings
    network: Network
    access: Access
    pool: Pool


@dataclass(frozen=True)
class Query:
    text: str
    """One or more statements, in which `:x` and `{x}` stand for `values`."""
    values: Values | None = None
    """With None, `text` is sent as it stands."""
    options: Values = field(default_factory=dict)
    export: bool = False
    """The rows go to a file or a table, so Arrow batches are best. One comes even if it is empty, for its columns."""
    holds_commit: bool = False
    """Give `UNCOMMITTED` before committing, so that the reader can first put the rows somewhere safe."""
    every_result: bool = False
    """Give the rows of each statement that has any, and not only the last."""
    repeats: Iterable[Values] | None = None
    """Run it for each of these in place of `values`, all in one transaction. It is read on a thread."""
    folder: Path | None = None
    """A working folder, whose files DuckDB may read and write."""
    facts: Values = field(default_factory=dict)
    """The database adds plain values here that belong in the task's result, such as `affected`."""


class Load(NamedTuple):
    table: str
    mode: Mode = "append"
    where: str | None = None
    """With `replace`: a condition on the rows to be replaced, in which `:x` and `{x}` stand for `values`."""
    values: Values | None = None
    key: str = ""
    """The same for every attempt at this load, so that one which has been committed need not be made again."""


class Database(Protocol):
    """Cheap to make: one is made for each call. What is worth keeping goes in the context's pool."""

    def query(self, query: Query) -> AsyncGenerator[Batch, None]:
        """The rows of the last statement that gives any. Closing the generator early stops and undoes the query."""

    async def load(self, load: Load, batches: AsyncIterator[Batch]) -> int:
        """Write all of the rows or none, making the table if it is missing. Gives their number."""
