"""What a workflow carries from one run to the next: its kept values and its counter."""

from typing import cast

from flowmill.access.roster import Reach
from flowmill.app.audit import audited
from flowmill.app.operations import Subject
from flowmill.app.reports import revisions
from flowmill.app.views import Json
from flowmill.core.definition import Kind
from flowmill.core.jsontext import jsonable
from flowmill.core.problem import NotFound, nearest
from flowmill.formats.workflow.memory import Kept, reset_count


class KeepOperations(Subject):
    """Doors reach these through `runs`."""

    async def kept(self, name: str) -> Json:
        """The values under a workflow's `keep`, as its next run will find them."""
        self._actor.require("viewer")
        kept, first = await self._keep_of(name, Reach.VIEW)
        return cast(Json, jsonable(self._mill.secrets.redactor.masked((await kept.read(first))[1])))

    @audited("keep.reset", "name", "keys")
    async def reset_kept(self, name: str, *, keys: list[str] | None = None) -> Json:
        """Put these keys, or all, back to their first values. Gives `kept`."""
        self._actor.require("editor")
        kept, first = await self._keep_of(name, Reach.EDIT)
        for key in set(keys or ()) - first.keys():
            raise NotFound("unknown-key", f"{name!r} does not keep {key[:60]!r}", nearest(key, first))
        await kept.reset(keys)
        return await self.kept(name)

    @audited("keep.reset-counter", "name", "kind")
    async def reset_counter(self, name: str, *, kind: Kind | None = None) -> None:
        """The next run of this workflow or agent has the `number` 1, and no `previous-start`."""
        self._actor.require("editor")
        await self._mill.refresh()
        found = (await revisions(self._mill, self._actor, name, kind))[-1]
        self._actor.require_edit(self._actor.key_of(found))
        if found.kind not in ("workflow", "agent", "skill"):
            raise NotFound("nothing-kept", f"the {found.kind} {name!r} has no counter", "name a workflow or an agent")
        await reset_count(self._mill.store, found.kind, name)

    async def _keep_of(self, name: str, needed: Reach) -> tuple[Kept, Json]:
        await self._mill.refresh()
        workflow = (await revisions(self._mill, self._actor, name, "workflow"))[-1]
        if needed is Reach.EDIT:
            self._actor.require_edit(self._actor.key_of(workflow))
        if not (first := workflow.body.get("keep")):
            raise NotFound("nothing-kept", f"{name!r} keeps nothing", "list state keys under its `keep`")
        return Kept(self._mill.store, self._mill.secrets.redactor, name), first
