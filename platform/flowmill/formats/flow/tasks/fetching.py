"""How a query's rows become a task's outputs."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, Literal

from flowmill.core.codec import Values
from flowmill.expressions.pebble import to_ion
from flowmill.formats.flow.base import FlowScope, FlowTask, spec


@spec
class Fetching(FlowTask):
    fetch_type: Literal["NONE", "FETCH", "FETCH_ONE", "STORE"] | None = None
    fetch: bool = False
    fetch_one: bool = False
    store: bool = False

    def fetching(self) -> str:
        """`fetchType`, or what the older properties say."""
        older = "FETCH_ONE" if self.fetch_one else "STORE" if self.store else "FETCH" if self.fetch else "NONE"
        return older if self.fetch_type is None or self.fetch_type == "NONE" else self.fetch_type

    async def fetched(self, batches: AsyncIterator[Any], scope: FlowScope) -> Values:
        """Takes all of the batches, whatever it keeps."""
        from flowmill.connectors.sql.rows import Rows

        if (how := self.fetching()) == "STORE":
            return await self._stored(batches, scope)
        found = Rows(scope.services.settings)
        async for batch in batches:
            if how == "FETCH" or (how == "FETCH_ONE" and not found.rows):
                await found.add(batch if how == "FETCH" else batch[:1])
        if how == "FETCH_ONE":
            return {"row": found.rows[0], "size": 1} if found.rows else {"size": 0}
        return {"rows": found.rows, "size": len(found.rows)} if how == "FETCH" else {}

    async def _stored(self, batches: AsyncIterator[Any], scope: FlowScope) -> Values:
        from flowmill.connectors.sql.rows import plain_rows

        size = 0
        with scope.storage.draft() as draft:
            with draft.open("w", encoding="utf-8") as file:
                async for batch in batches:
                    lines = (f"{to_ion(row)}\n" for each in [batch] for row in plain_rows(each))
                    await asyncio.to_thread(file.writelines, lines)
                    size += len(batch)
            return {"uri": await scope.storage.adopt(draft, f"{self.id}.ion"), "size": size}
