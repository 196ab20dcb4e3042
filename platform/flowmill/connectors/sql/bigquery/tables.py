"""Naming tables, and what is done to them without a job."""

import re
from datetime import datetime, timedelta
from typing import Any

from google.cloud.bigquery import DatasetReference, Table, TableReference

from flowmill.connectors.sql.bigquery.connection import Connection
from flowmill.core.codec import Values
from flowmill.core.problem import Conflict, FlowmillError, NotFound

PROJECT = r"(?:[a-z0-9.-]+:)?[a-z][a-z0-9-]*"
_TABLE = re.compile(rf"(?:(?:({PROJECT})[.:])?(\w+)\.)?([\w -]+(?:\$\w+|@-?\d+)?)")


class Tables:
    def __init__(self, connection: Connection, project: str, dataset: str) -> None:
        self._call, self._client, self._project, self._dataset = connection.call, connection.client, project, dataset

    def named(self, name: str) -> TableReference:
        """From `[[project.]dataset.]table`, which may end in a partition (`$20300101`) or a time (`@-3600000`)."""
        parts = _TABLE.fullmatch(name.strip())
        if not parts or not (parts[2] or self._dataset):
            fix = "write dataset.table or project.dataset.table, or end the URL with /dataset"
            raise FlowmillError("bad-identifier", f"{name[:100]!r} does not name a table", fix)
        return DatasetReference(parts[1] or self._project, parts[2] or self._dataset).table(parts[3])

    async def find(self, table: TableReference) -> Table | None:
        try:
            return await self._call(self._client.get_table, _whole(table))
        except NotFound:
            return None

    async def expire(self, table: TableReference, start: datetime, days: float) -> None:
        changed = Table(_whole(table))
        changed.expires = start + timedelta(days=min(days, 365_000))
        await self._call(self._client.update_table, changed, ["expires"])

    async def drop(self, table: TableReference) -> None:
        await self._call(self._client.delete_table, table, not_found_ok=True)

    async def set_view(self, name: TableReference, view: Values, *, replace: bool) -> None:
        wanted: Any = Table.from_api_repr({"tableReference": name.to_api_repr(), "view": view})
        if (old := await self.find(name)) is None:
            await self._call(self._client.create_table, wanted)
        elif old.table_type != "VIEW":
            raise Conflict("bigquery-exists", f"{name} is a table, which a view does not replace", "drop it first")
        elif replace:
            await self._call(self._client.update_table, wanted, ["view"])
        elif old.view_query != view["query"]:
            raise Conflict("bigquery-exists", f"there is a view {name} already", "set `mode: replace`")


def _whole(table: TableReference) -> TableReference:
    return DatasetReference(table.project, table.dataset_id).table(table.table_id.partition("$")[0])
