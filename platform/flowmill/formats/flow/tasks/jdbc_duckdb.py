"""`jdbc.duckdb.*`: queries that have a working folder."""

import asyncio
from typing import ClassVar

from flowmill.connectors.scripts.folder import Folder
from flowmill.core.codec import Values
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import FlowScope, flow_task, spec
from flowmill.formats.flow.tasks.jdbc import Query
from flowmill.formats.flow.tasks.scripts_files import TextMap, Texts, put_inputs, take_outputs, text_map, texts
from flowmill.formats.flow.tasks.working_directory import shared_folder


@flow_task("jdbc.duckdb.Query")
@spec
class DuckQuery(Query):
    input_files: TextMap | None = None
    output_files: Texts | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        shared = shared_folder(attempt, scope)
        folder = shared or Folder.of(attempt, attempt.idempotency_key)
        paths = {name: str(folder.path / name) for name in await texts(self.output_files, scope)}
        inputs = await text_map(self.input_files, scope, workingDir=str(folder.path))
        text = await scope.text(self.sql, workingDir=str(folder.path), outputFiles=paths)
        await asyncio.to_thread(folder.create, empty=not shared)
        try:
            await put_inputs(folder, inputs, None, scope)
            return await self.outputs(text, folder, attempt, scope)
        finally:
            if not shared:
                await asyncio.to_thread(folder.remove)

    async def files(self, folder: Folder | None, scope: FlowScope) -> Values:
        names = await texts(self.output_files, scope)
        return {"outputFiles": await take_outputs(folder, names, scope)} if folder and names else {}


@flow_task("jdbc.duckdb.Queries")
@spec
class DuckQueries(DuckQuery):
    inert = (*Query.inert, "transaction")
    every_result: ClassVar[bool] = True
