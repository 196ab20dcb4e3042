"""BigQuery, at `bigquery://project[/dataset]`. Google's client is imported on first use."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, closing
from typing import TYPE_CHECKING, cast

from flowmill.connectors.sql.base import Address, Batch, Context, Load, Query
from flowmill.core.extras import extra

if TYPE_CHECKING:
    from flowmill.access.network import Network
    from flowmill.connectors.sql.bigquery.jobs import Task
    from flowmill.connectors.sql.bigquery.warehouse import Warehouse
    from flowmill.core.settings import Settings


def connect(address: Address, settings: Settings, network: Network, task: Task) -> closing[Warehouse]:
    with extra("bigquery"):
        from flowmill.connectors.sql.bigquery.warehouse import Warehouse

    return closing(Warehouse(address, settings, network, task))


class BigQuery:
    def __init__(self, address: Address, context: Context) -> None:
        self._parts = address, context.settings, context.network, cast("Task", context.access.caller)

    async def query(self, query: Query) -> AsyncGenerator[Batch, None]:
        with connect(*self._parts) as place:
            async with aclosing(place.query(query)) as batches:
                async for batch in batches:
                    yield batch

    async def load(self, load: Load, batches: AsyncIterator[Batch]) -> int:
        with connect(*self._parts) as place:
            return await place.load_rows(load, batches)


database = BigQuery
