"""Reading, checking and changing definitions. A change adds a revision, and none is ever lost."""

import asyncio
import builtins
from collections.abc import Iterable
from dataclasses import replace
from typing import TypedDict

from flowmill.app.audit import audited
from flowmill.app.catalog import RUNNABLE
from flowmill.app.claims import claims_for
from flowmill.app.diffs import unified
from flowmill.app.launching import InputsView, inputs_view
from flowmill.app.links import LinkView, links_of
from flowmill.app.operations import Subject
from flowmill.app.outline import NodeView, outline_of
from flowmill.app.reports import revisions
from flowmill.app.views import (
    DefinitionDetail,
    DefinitionView,
    Json,
    ProblemView,
    SavedView,
    definition_detail,
    definition_view,
    problem_view,
    saved_view,
)
from flowmill.app.webhook_keys import as_shown, to_take
from flowmill.core.definition import KINDS, Definition, Kind
from flowmill.core.library import LIBRARY
from flowmill.core.problem import Conflict, FlowmillError, NotFound, Problem, refuse_errors
from flowmill.gallery.checks import is_host_code
from flowmill.gallery.library import builtin
from flowmill.stores.definitions import Saved
from flowmill.stores.write import Steps
from flowmill.triggers.notices import saving_with_notices


class SaveResult(TypedDict):
    definitions: list[SavedView]
    warnings: list[ProblemView]


class DiffView(TypedDict):
    kind: str
    name: str
    old: int
    new: int
    diff: str
    """A unified diff of the source, then of the attachment. Empty if they are the same."""


def _names(result: SaveResult) -> str:
    return ", ".join(each["name"] for each in result["definitions"])


class DefinitionOperations(Subject):
    """`kind` is needed only where several kinds have the name. A built-in definition has the revision 0."""

    async def list(self, *, kind: Kind | None = None, builtin: bool = False) -> builtins.list[DefinitionView]:
        """By kind and name. With `builtin`, also the library's definitions that nothing has replaced."""
        await self._look()
        stored = await self._mill.store.definitions.current(kind)
        found = {(each.kind, each.name): each for each in [*(_library(kind) if builtin else ()), *stored]}
        return [definition_view(found[key]) for key in sorted(found) if self._actor.reach(found[key])]

    async def archived(self, *, kind: Kind | None = None) -> builtins.list[DefinitionView]:
        """The last revision of each name that is archived. `rollback` brings one back."""
        await self._look()
        found = await self._mill.store.definitions.archived(kind)
        return [definition_view(each) for each in found if self._actor.reach(each)]

    async def problems(self) -> builtins.list[ProblemView]:
        """What is wrong with the project's files."""
        self._actor.require("viewer")
        return [problem_view(problem) for problem in await self._mill.sync()]

    async def get(self, name: str, *, kind: Kind | None = None, revision: int | None = None) -> DefinitionDetail:
        """An archived definition is found only with its `revision`."""
        await self._look()
        return definition_detail(as_shown(await self._find(name, kind, revision), self._actor))

    async def inputs(self, name: str, *, kind: Kind | None = None) -> InputsView:
        """What a run of it takes, as a JSON Schema, and the secrets that it would lack."""
        await self._look()
        found = await self._find(name, kind)
        if found.kind not in RUNNABLE:
            cause = f"the {found.kind} {name!r} cannot be run"
            raise FlowmillError("not-runnable", cause, "name a workflow, agent, skill or flow")
        return await inputs_view(self._mill, self._actor, found)

    async def revisions(self, name: str, *, kind: Kind | None = None) -> builtins.list[DefinitionView]:
        """Oldest first, also for an archived name."""
        await self._look()
        return [definition_view(each) for each in await revisions(self._mill, self._actor, name, kind)]

    async def diff(
        self, name: str, *, kind: Kind | None = None, old: int | None = None, new: int | None = None
    ) -> DiffView:
        """By default `new` is the last revision, and `old` the one before `new`."""
        await self._look()
        after = (await revisions(self._mill, self._actor, name, kind, new))[-1]
        old = max(after.revision - 1, min(after.revision, 1)) if old is None else old
        before = await self._find(name, after.kind, old)
        diff = await asyncio.to_thread(_diff, as_shown(before, self._actor), as_shown(after, self._actor))
        return DiffView(kind=after.kind, name=name, old=old, new=after.revision, diff=diff)

    async def links(self, *, name: str | None = None) -> builtins.list[LinkView]:
        """Which definitions use or follow which. With `name`, only the links that have it at one end."""
        listed = {(each["kind"], each["name"]) for each in await self.list()}
        stored = [each for each in await self._mill.store.definitions.current() if (each.kind, each.name) in listed]
        links = await asyncio.to_thread(links_of, stored)
        return [link for link in links if name in (None, link["name"], link["other"])]

    async def outline(self, name: str, *, kind: Kind | None = None, revision: int | None = None) -> NodeView:
        """Its tasks as a tree, with what leads to each. A run names the `revision` that it saw."""
        await self._look()
        found = (kind and revision == 0 and builtin(kind, name)) or await self._find(name, kind, revision)
        return await asyncio.to_thread(outline_of, found, self._mill)

    async def outline_source(self, source: str) -> builtins.list[NodeView]:
        """`outline`, for each definition that can be read from a YAML text. A root's `type` is its kind."""
        from flowmill.app.drafts import readable

        self._actor.require("viewer")
        return await asyncio.to_thread(lambda: [outline_of(each, self._mill) for each in readable(source)])

    async def validate(self, source: str, *, attachment: str | None = None) -> builtins.list[ProblemView]:
        """What `save` would find wrong with this text."""
        await self._look()
        return [problem_view(problem) for problem in (await self._read(source, attachment))[1]]

    @audited("definition.save", named=_names)
    async def save(
        self, source: str, *, attachment: str | None = None, base_revision: int | None = None, only: str | None = None
    ) -> SaveResult:
        """Store every definition in a YAML text, or `only` the one of that name. Raises `Invalid` and stores none.

        `only` may be `kind:name`.
        `attachment` is a connector's script or OpenAPI document; without it the stored one is kept.
        With `base_revision`, raises `Conflict` unless that is still the last revision; 0 means that there is none.
        """
        await self._edit()
        definitions, problems = await self._read(source, attachment, only)
        refuse_errors(problems)
        return await self._store(definitions, base_revision, problems)

    async def save_body(
        self, kind: Kind, body: Json, *, attachment: str | None = None, base_revision: int | None = None
    ) -> SaveResult:
        """`save`, for what would stand under the root key. It is stored as YAML that reads back equal."""
        from flowmill.formats.yaml_writer import dump_yaml

        self._actor.require("editor")
        source = await asyncio.to_thread(dump_yaml, {kind: body})
        return await self.save(source, attachment=attachment, base_revision=base_revision)

    @audited("definition.rollback", "name", "revision", "kind")
    async def rollback(self, name: str, revision: int, *, kind: Kind | None = None) -> SaveResult:
        """Store an earlier revision as a new one. This also brings back an archived name."""
        await self._edit()
        return await self._store([replace(await self._find(name, kind, revision), project_file="")])

    @audited("definition.copy", "name", "to", "kind")
    async def copy(self, name: str, to: str, *, kind: Kind | None = None, revision: int | None = None) -> SaveResult:
        """Raises `Conflict` if the name `to` is taken."""
        from flowmill.app.drafts import renamed

        await self._edit()
        original = to_take(await self._find(name, kind, revision), self._actor)
        return await self._store([await asyncio.to_thread(renamed, original, to)], 0)

    @audited("definition.archive", "name", "kind")
    async def archive(self, name: str, *, kind: Kind | None = None) -> None:
        """Hide it from new runs. Its revisions stay."""
        await self._edit()
        found = await self._find(name, kind)
        if not found.revision:
            raise Conflict("built-in", f"the {found.kind} {name!r} is built in", "save your own under its name")
        self._actor.require_edit(self._actor.key_of(found))
        _refuse_mirror(found)
        await self._mill.store.commit(self._mill.store.definitions.archiving([(found.kind, name)]))

    async def _look(self) -> None:
        self._actor.require("viewer")
        await self._mill.refresh()

    async def _edit(self) -> None:
        self._actor.require("editor")
        await self._mill.sync()

    async def _find(self, name: str, kind: Kind | None, revision: int | None = None) -> Definition:
        if revision is None:
            find = self._mill.catalog.find
            current = [found for each in ([kind] if kind else KINDS) if (found := await find(each, name))]
            current = [found for found in current if self._actor.reach(found)]
            if len(current) == 1:
                return current[0]
        last = (await revisions(self._mill, self._actor, name, kind, revision))[-1]
        if revision is None:
            cause = f"the {last.kind} {name!r} is archived"
            raise NotFound("archived", cause, f"ask for its revision {last.revision}, or roll back to that")
        return last

    async def _read(
        self, source: str, attachment: str | None, only: str | None = None
    ) -> tuple[builtins.list[Definition], builtins.list[Problem]]:
        from flowmill.app.drafts import read_draft

        async def find(kind: Kind, name: str) -> Definition | None:
            found = await self._mill.catalog.find(kind, name)
            return found if found and self._actor.reach(found) else None

        return await read_draft(source, attachment, only, find, self._mill.settings)

    async def _store(
        self, definitions: builtins.list[Definition], base: int | None = None, warnings: Iterable[Problem] = ()
    ) -> SaveResult:
        if base is not None and len(definitions) > 1:
            cause = f"a base revision is for one definition, and this text has {len(definitions)}"
            raise FlowmillError("several-definitions", cause, "name one of them in `only`")
        store, kept = self._mill.store, []
        claims = await claims_for(self._mill, self._actor, definitions)
        for new in definitions:
            if is_host_code(new) or (new.kind == "connector" and new.body.get("filetype") == "pyscript"):
                self._actor.require_run_code()
            if old := await store.definitions.get(new.kind, new.name):
                _refuse_mirror(old)
            unchanged = old and (old.body, old.attachment) == (new.body, new.attachment)
            template = old.template if old and unchanged else new.template
            kept.append(replace(new, template=template, author=self._actor.origin.user))
        saving = saving_with_notices(store, kept)

        def checked() -> Steps[builtins.list[Saved]]:
            # Inside the commit, so that of two writers in any processes only one wins.
            return _based_on((yield saving), base)

        saved, *_ = await store.commit(store.together(store.composing(checked, slow=saving.slow), *claims))
        return SaveResult(definitions=[saved_view(each) for each in saved], warnings=[*map(problem_view, warnings)])


def _based_on(saved: list[Saved], base: int | None) -> list[Saved]:
    kind, name, revision, change = saved[0]
    last = {"added": 0, "changed": revision - 1, "unchanged": revision}[change]
    if base is None or base == last:
        return saved
    if base == 0:
        raise Conflict("name-taken", f"there is a {kind} {name!r} already", "choose another name")
    cause = f"the {kind} {name!r} {f'is at revision {last}' if last else 'is not there'}, and this edits {base}"
    raise Conflict("stale-revision", cause, "get it again, and redo the edit")


def _refuse_mirror(definition: Definition) -> None:
    if file := definition.project_file:
        cause = f"the {definition.kind} {definition.name!r} mirrors the project's file {file}, which would undo this"
        raise Conflict("project-file", cause, f"change {file}, or copy the definition to another name")


def _library(kind: Kind | None) -> list[Definition]:
    names = [(each, path.stem) for each in ([kind] if kind else KINDS) for path in LIBRARY.glob(f"{each}s/*.yml")]
    return [found for name in names if (found := builtin(*name))]


def _diff(before: Definition, after: Definition) -> str:
    return "".join(
        unified(getattr(before, part), getattr(after, part), f"{part}@{before.revision}", f"{part}@{after.revision}")
        for part in ("source", "attachment")
    )
