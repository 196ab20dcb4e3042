"""One way to query and load any database."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, get_args

from flowmill.connectors.sql.address import is_table_url, opener, read_address
from flowmill.connectors.sql.base import UNCOMMITTED, Address, Batch, Context, Database, Load, Mode, Query
from flowmill.connectors.sql.pool import Pool
from flowmill.connectors.sql.rows import Rows
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, nearest
from flowmill.core.settings import Settings

if TYPE_CHECKING:
    from flowmill.access.network import Network
    from flowmill.files import Access

T = TypeVar("T")


class Sql:
    """Faults that may pass, such as a server that is down, are `Unavailable`."""

    def __init__(self, settings: Settings, network: Network) -> None:
        self._settings, self._network = settings, network
        self._pool = Pool()

    def query(self, url: str, query: Query, access: Access) -> AsyncGenerator[Batch, None]:
        """The result in batches. Read it inside `aclosing`: its transaction commits once the last one is taken."""
        return self._database(read_address(url, access.variables, query.options), access).query(query)

    async def rows(self, url: str, query: Query, access: Access) -> list[Values]:
        """The whole result as plain values. One that is over `max-result-mb` is refused, and its query undone."""
        rows = Rows(self._settings)
        async with aclosing(self.query(url, query, access)) as batches:
            async for batch in batches:
                await rows.add(batch)
        return rows.rows

    async def export(
        self,
        url: str,
        query: Query,
        access: Access,
        write: Callable[[AsyncIterator[Batch]], Awaitable[T]],
        to: str = "",
    ) -> T:
        """Pass the result to `write`. What the query changes, as `delete ... returning` does, is committed only once
        that has succeeded, unless it writes `to` the same file of a database, which the query keeps locked."""
        is_locked = is_table_url(to) and bool(self._files(url, access) & self._files(to, access))
        async with aclosing(self.query(url, replace(query, export=True, holds_commit=not is_locked), access)) as source:

            async def batches() -> AsyncIterator[Batch]:
                async for batch in source:
                    if batch is UNCOMMITTED:
                        return
                    yield batch

            result = await write(batches())
            await anext(source, None)
        return result

    async def load(
        self,
        url: str,
        batches: AsyncIterator[Batch],
        access: Access,
        *,
        mode: Mode = "append",
        where: str | None = None,
        values: Values | None = None,
        key: str = "",
    ) -> int:
        """Write all of the rows to the URL's `?table=`, or none. Gives their number. `Load` explains the rest."""
        address = read_address(url, access.variables, {})
        if not address.table:
            raise FlowmillError("bad-url", "the database's URL names no table", "end it with ?table=NAME")
        if mode not in get_args(Mode):
            raise FlowmillError("bad-value", f"{mode!r} is not a mode", nearest(str(mode), get_args(Mode)))
        if where is not None and mode != "replace":
            raise FlowmillError("bad-value", "`where` picks the rows to replace", "add `mode: replace`")
        return await self._database(address, access).load(Load(address.table, mode, where, values, key), batches)

    async def close(self) -> None:
        await self._pool.close()

    def _files(self, url: str, access: Access) -> set[Path]:
        """Where the database may be, if it is a file."""
        from flowmill.files.bounds import Bounds

        address = read_address(url, access.variables, {})
        return set() if address.host else set(Bounds(self._settings, access).places(address.path))

    def _database(self, address: Address, access: Access) -> Database:
        return opener(address.scheme)(address, Context(self._settings, self._network, access, self._pool))
