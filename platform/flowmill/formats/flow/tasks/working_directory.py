"""`flow.WorkingDirectory`: tasks that share a folder."""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

from flowmill.connectors.scripts.folder import Folder
from flowmill.core.codec import Values
from flowmill.core.ids import derived_id
from flowmill.core.plan import Node, Sequence
from flowmill.core.problem import Problem
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import Duration, FlowContainer, FlowScope, FlowTask, Spec, flow_task, spec
from flowmill.formats.flow.tasks.scripts_files import (
    NamespaceFiles,
    TextMap,
    Texts,
    put_inputs,
    take_outputs,
    text_map,
    texts,
)

if TYPE_CHECKING:
    from flowmill.connectors.scripts.cache import FolderCache
    from flowmill.formats.flow.compiler import Builder


@spec
class Cache(Spec):
    patterns: Texts
    ttl: Duration | None = None


@flow_task("core.flow.WorkingDirectory")
@spec
class WorkingDirectory(FlowContainer):
    """Runs its tasks in order. After a failure the folder stays, for the error handlers and for a restart."""

    lends_item: ClassVar[bool] = True

    tasks: list[FlowTask]
    input_files: TextMap | None = None
    output_files: Texts | None = None
    namespace_files: NamespaceFiles | None = None
    cache: Cache | None = None

    def problems(self) -> Iterable[Problem]:
        yield from super().problems()
        if not self.tasks:
            yield Problem("no-tasks", f"the WorkingDirectory {self.id!r} has no tasks", "add one", self.at)
        for child in self.tasks:
            if child.is_container:
                cause = f"{child.id!r} steers other tasks, so it cannot be inside a WorkingDirectory"
                yield Problem("not-runnable", cause, "put the WorkingDirectory inside it", child.at)

    def node(self, build: "Builder") -> Node:
        return Sequence(**build.policy(self), children=build.children(self), before=self._open, after=self._close)

    async def _open(self, attempt: Attempt, scope: FlowScope) -> list[str]:
        """The folder's key, and a mark of what came from the cache."""
        key, mark = attempt.idempotency_key, ""
        folder = Folder.of(attempt, key)
        files = await text_map(self.input_files, scope, workingDir=str(folder.path))
        await attempt.settle()
        await asyncio.to_thread(folder.create, empty=True)
        if self.cache:
            cache = await self._cache(self.cache, folder, scope)
            mark = await asyncio.to_thread(cache.restore, await scope.seconds(self.cache.ttl))
        await put_inputs(folder, files, self.namespace_files, scope)
        return [key, mark]

    async def _close(self, attempt: Attempt, scope: FlowScope) -> Values:
        key, mark = scope.decision_of(WorkingDirectory)
        folder = Folder.of(attempt, key)
        globs = await texts(self.output_files, scope, workingDir=str(folder.path))

        async def keep() -> dict[str, str]:
            if self.cache:
                await asyncio.to_thread((await self._cache(self.cache, folder, scope)).save, mark)
            return await take_outputs(folder, globs, scope)

        files = await attempt.once(globs, keep)
        await attempt.settle()  # a resumed run could not collect them again
        await asyncio.to_thread(folder.remove)
        return {"outputFiles": files} if globs else {}

    async def _cache(self, cache: Cache, folder: Folder, scope: FlowScope) -> "FolderCache":
        from flowmill.connectors.scripts.cache import FolderCache

        name = derived_id(scope.flow.name, self.id, *scope.loop_values)
        archive = scope.services.settings.home / "caches" / f"{name}.tar"
        return FolderCache(archive, folder, await texts(cache.patterns, scope))


def shared_folder(attempt: Attempt, scope: FlowScope) -> Folder | None:
    """That of the WorkingDirectory around the task, if there is one."""
    decision = scope.decision_of(WorkingDirectory)
    return Folder.of(attempt, decision[0]) if decision else None
