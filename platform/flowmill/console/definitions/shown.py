"""The definition that a page is about, and what the visitor may do with it."""

from dataclasses import dataclass

from flowmill.app.catalog import RUNNABLE
from flowmill.app.views import DefinitionDetail
from flowmill.console import kit
from flowmill.console.visit import Visit
from flowmill.core.definition import Kind
from flowmill.core.problem import NotFound


@dataclass(frozen=True)
class Shown:
    kind: Kind
    name: str
    detail: DefinitionDetail
    is_archived: bool
    is_mine: bool
    """Whether the visitor reaches it as its owner does, as all do one that is common."""

    @property
    def is_runnable(self) -> bool:
        return self.kind in RUNNABLE

    @property
    def is_fixed(self) -> bool:
        return self.detail["in_project"] or not self.detail["revision"]

    def may_change(self, visit: Visit) -> bool:
        return self.is_mine and visit.actor.has("editor") and not self.is_fixed

    def url(self, **query: object) -> str:
        return kit.definition_url(self.kind, self.name, **query)


async def look_up(visit: Visit, kind: Kind, name: str) -> Shown:
    """Also finds one that is archived."""
    ops, is_archived = await visit.ops(), False
    try:
        detail = await ops.definitions.get(name, kind=kind)
    except NotFound:
        last = (await ops.definitions.revisions(name, kind=kind))[-1]
        detail, is_archived = await ops.definitions.get(name, kind=kind, revision=last["revision"]), True
    is_mine = not detail["revision"] or (await ops.teams.sharing(name, kind=kind))["reach"] == "edit"
    return Shown(kind, name, detail, is_archived, is_mine)
