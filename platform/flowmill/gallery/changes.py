"""What an install, upgrade or uninstall does to the stored definitions. Works it out, and writes nothing."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from flowmill.core.definition import Definition
from flowmill.core.problem import Invalid, Problem
from flowmill.formats.workflow import references
from flowmill.gallery.checks import is_host_code
from flowmill.gallery.names import Name
from flowmill.gallery.records import Record, content_digest, revision_with
from flowmill.stores.definitions import DefinitionStore, Saved


class Removal(NamedTuple):
    archived: list[Name]
    restored: list[Name]
    """Put back to what they were before the template replaced them."""
    kept: list[tuple[str, str, str]]
    """The kind (or `document`) and name of each thing that was left as it is, and why."""
    deleted_documents: list[str]


class Changes:
    """Whose a stored definition is, is told by its content: one that matches no record is a user's."""

    def __init__(self, store: DefinitionStore, before: Record, others: Iterable[Record]) -> None:
        self._store = store
        self._before = before
        self._others = {other.name: other for other in sorted(others, key=lambda other: -other.installed)}
        self.saves: list[Definition] = []
        self.saved: list[Saved] = []
        """What becomes of each of the template's own definitions."""
        self.replaced: list[Definition] = []
        """Other templates' definitions that differ."""
        self.displaced = dict(before.displaced)
        self.heirs: dict[str, Record] = {}
        """The records of templates that take over a definition, because they use it."""
        self.removal = Removal([], [], [], [])
        self.warnings: list[Problem] = []
        self.changes_host_code = False

    async def take(self, new: Definition, *, keep_edits: bool) -> None:
        """With `keep_edits`, what stands in the store stays if the template's own version has not changed."""
        name, content = (new.kind, new.name), content_digest(new)
        old = await self._store.get(*name)
        if old is None:
            last = max((each.revision for each in await self._store.revisions(*name)), default=0)
            self._save(None, new)
            self.saved.append(Saved(*name, last + 1, "added"))
            return
        held, mine = content_digest(old), self._before.definitions.get(name)
        holder = self._holder(name, held)
        if held == content:
            if mine is None and not (holder or old.project_file or old.template):
                self.displaced[name] = held
            self.saves.append(replace(new, template=holder.name) if holder and not new.template else new)
            self.saved.append(Saved(*name, old.revision, "unchanged"))
        elif keep_edits and content == mine:
            reason = f"the template {holder.name!r} has replaced it" if holder else "it has been edited"
            self.removal.kept.append((*name, reason))
            self.saved.append(Saved(*name, old.revision, "unchanged"))
        else:
            self._note_replacement(old, new, holder, edited=held != mine)
            self._save(old, new)
            self.saved.append(Saved(*name, old.revision + 1, "changed"))

    async def release(self, names: Iterable[Name]) -> None:
        """Gives up these definitions of the template's. Call it after every `take`."""
        leaving: dict[Name, Definition] = {}
        for name in names:
            displaced = self.displaced.pop(name, None)
            if (old := await self._store.get(*name)) and not await self._outlives(old, displaced):
                leaving[name] = old
        if leaving:
            staying = {(each.kind, each.name): each for each in (*await self._store.current(), *self.saves)}
            users = [each for name, each in staying.items() if name not in leaving]
            for name, user in (await asyncio.to_thread(_used, leaving, users)).items():
                self._hand_over(leaving.pop(name), user)
        self.removal.archived.extend(leaving)

    async def _outlives(self, old: Definition, displaced: bytes | None) -> bool:
        """Whether the name is someone else's too. If so, leaves it as they had it."""
        name, held = (old.kind, old.name), content_digest(old)
        if old.project_file:
            self.removal.kept.append((*name, f"the project's {old.project_file} defines it"))
        elif holder := self._holder(name, held):
            self._keep(old, holder.name, f"the template {holder.name!r} has it too")
        elif held != self._before.definitions[name]:
            self._keep(old, "", "it has been edited")
        elif held == displaced:
            self._keep(old, "", "it was there before the template")
        elif displaced:
            await self._restore(old, displaced, "")
        elif heir := next((other for other in self._others.values() if name in other.definitions), None):
            await self._restore(old, heir.definitions[name], heir.name)
        else:
            return False
        return True

    def _note_replacement(self, old: Definition, new: Definition, holder: Record | None, *, edited: bool) -> None:
        what, name = f"the {new.kind} {new.name!r}", (new.kind, new.name)
        if old.project_file:
            code, fix = "project-wins", "edit that file, or rename one of the two"
            cause = f"the project's {old.project_file} defines {what} too, and wins whenever the project is loaded"
        elif holder:
            self.replaced.append(replace(old, template=holder.name))
            code = "replaces-definition"
            cause = f"this replaces {what} of the template {holder.name!r}, whose runs will use the new one"
            back = f"uninstall {new.template!r}" if new.template else f"install {holder.name!r} again"
            fix = f"rename it if both are needed, or {back} to get the old one back"
        elif edited and new.template:
            if name not in self._before.definitions:
                self.displaced[name] = content_digest(old)
            code, fix = "replaces-edit", f"roll back to revision {old.revision} to get it back"
            cause = f"this replaces {what} as it was last saved here"
        else:
            return
        self.warnings.append(Problem(code, cause, fix, new.at, "warning"))

    def _holder(self, name: Name, content: bytes) -> Record | None:
        return next((other for other in self._others.values() if other.definitions.get(name) == content), None)

    def _save(self, old: Definition | None, new: Definition) -> None:
        self.saves.append(new)
        self.changes_host_code |= is_host_code(new) or bool(old and is_host_code(old))

    def _keep(self, old: Definition, template: str, reason: str) -> None:
        if old.template == self._before.name:
            self.saves.append(replace(old, template=template))
        self.removal.kept.append((old.kind, old.name, reason))

    async def _restore(self, old: Definition, content: bytes, template: str) -> None:
        earlier = await revision_with(self._store, (old.kind, old.name), content)
        self._save(old, replace(earlier, template=template, project_file=""))
        self.removal.restored.append((old.kind, old.name))

    def _hand_over(self, old: Definition, user: Definition) -> None:
        """The user's template takes it on, so that it goes when that one does."""
        if heir := self._others.get(user.template):
            heir = heir._replace(definitions={**heir.definitions, (old.kind, old.name): content_digest(old)})
            self.heirs[heir.name] = self._others[heir.name] = heir
        self._keep(old, heir.name if heir else "", f"the {user.kind} {user.name!r} uses it")


def uses(definition: Definition) -> list[Name]:
    try:
        return [(reference.kind, reference.name) for reference in references(definition)]
    except Invalid:  # it needs a plugin that has gone, and so cannot run
        return []


def _used(leaving: dict[Name, Definition], users: Sequence[Definition]) -> dict[Name, Definition]:
    """Each of `leaving` that one of `users` needs, directly or not, with that user."""
    used: dict[Name, Definition] = {}
    waiting = [(user, user) for user in users]
    while waiting:
        definition, user = waiting.pop()
        for name in uses(definition):
            if name in leaving and name not in used:
                used[name] = user
                waiting.append((leaving[name], user))
    return used
