"""A `Database` on top of a blocking `Connection`."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import closing
from typing import ClassVar

from flowmill.connectors.sql.base import RESULT_END, UNCOMMITTED, Address, Batch, Context, Load, Query
from flowmill.connectors.sql.connection import Connection, NoRows
from flowmill.connectors.sql.pool import Recipe
from flowmill.connectors.sql.statements import CHANGES, QUERIES, Statement, statements
from flowmill.files.rows.row import no_rows

_PLAIN = QUERIES | CHANGES


class Threaded:
    kind: ClassVar[type[Connection]]

    def __init__(self, address: Address, context: Context) -> None:
        self.address, self.context = address, context

    async def recipe(self, *, writes: bool) -> Recipe:
        raise NotImplementedError

    async def prepared(self, script: Sequence[Statement], query: Query) -> Sequence[Statement]:
        """The statements as they will be run. It is called before `recipe`."""
        return script

    async def query(self, query: Query) -> AsyncGenerator[Batch, None]:
        script = await self.prepared(statements(query.text, self.kind.syntax), query)
        writes = not all(each.only_reads for each in script)
        is_plain = all(each.verb in _PLAIN for each in script)
        # Some statements, such as `vacuum`, cannot be in a transaction; alone they need none.
        is_several = len(script) > 1 or query.repeats is not None
        wrapped = is_plain or (is_several and not any(each.steers_transaction for each in script))
        is_reset = False

        def begin(connection: Connection) -> None:
            connection.begin(writes=writes)
            if not wrapped:
                connection.commit()

        def work(connection: Connection) -> Iterator[Batch]:
            """Its end shares a turn on the connection's thread, since a turn costs more than a small query."""
            nonlocal is_reset
            yield from _results(connection, script, query)
            if query.holds_commit and writes:
                yield UNCOMMITTED
            connection.commit()
            is_reset = is_plain and connection.reset(script)

        async with self.context.pool.lease(await self.recipe(writes=writes), begin) as lease:
            batches = work(lease.connection)
            while (batch := await lease.call(lambda: next(batches, None))) is not None:
                yield batch
            lease.is_clean = is_reset

    async def load(self, load: Load, batches: AsyncIterator[Batch]) -> int:
        from flowmill.connectors.sql.loading import Loading
        from flowmill.files.rows.table import Spool

        recipe = await self.recipe(writes=True)
        if recipe.limit > 1:  # loads into one table take turns, or two might both find it missing
            recipe = recipe._replace(place=(recipe.place, load.table), limit=1)
        # All rows are taken first: their types are then known, and their source holds no lock on the database.
        with closing(Spool()) as rows:
            await rows.fill(batches)
            async with self.context.pool.lease(recipe, lambda connection: connection.execute("select 1")) as lease:
                loading = Loading(lease.connection, load, rows)
                try:
                    count = await lease.call(loading.run)
                except BaseException:
                    await asyncio.shield(lease.call(loading.undo))
                    raise
                if loading.warning:
                    self.context.access.caller.log("warning", loading.warning)
                lease.is_clean = await lease.call(lambda: lease.connection.reset(()))
                return count


def _results(connection: Connection, script: Sequence[Statement], query: Query) -> Iterator[Batch]:
    last = max((index for index, each in enumerate(script) if each.gives_rows), default=len(script) - 1)
    affected = 0
    for values in [query.values] if query.repeats is None else query.repeats:
        for index, statement in connection.until_stopped(enumerate(script)):
            if index == last or (query.every_result and statement.gives_rows):
                batch = None
                for batch in connection.result(statement, values, export=query.export):
                    yield no_rows(batch.names) if query.export and isinstance(batch, NoRows) else batch
                if query.every_result and batch is not None:
                    yield RESULT_END
            else:
                deque(connection.result(statement, values, export=False), 0)
            affected += max(connection.affected, 0) if statement.verb in CHANGES else 0
    query.facts["affected"] = affected
