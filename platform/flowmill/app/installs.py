"""One install: reads a template, works out what it changes, and commits that."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from flowmill.access.rights import Actor
from flowmill.access.roster import Reach
from flowmill.core.codec import encode
from flowmill.core.definition import Definition, Kind
from flowmill.core.problem import Conflict, Problem, refuse_errors
from flowmill.core.settings import Settings
from flowmill.documents.bounds import bounds_of
from flowmill.formats.workflow import secret_names
from flowmill.gallery.bundle import Bundle, Reader
from flowmill.gallery.changes import Changes, Removal
from flowmill.gallery.checks import flow_problems, if_empty, is_host_code, models_of, reference_problems, references_in
from flowmill.gallery.data import DataChanges
from flowmill.gallery.library import builtin
from flowmill.gallery.names import Name
from flowmill.gallery.offers import Offer, offer_of, readme_in
from flowmill.gallery.records import RECORDS, Record, content_digest, free_name
from flowmill.gallery.root import Root, manifest_in, real
from flowmill.gallery.sources import Opened
from flowmill.models import is_model_connector
from flowmill.stores.definitions import Saved
from flowmill.stores.store import Store
from flowmill.stores.write import Write
from flowmill.triggers.notices import saving_with_notices

if TYPE_CHECKING:
    from flowmill.documents import Documents

DATA_FILES = "template data"
"""A shelf, by a template's name, of the files that its documents were read from."""


Claim = Callable[[Sequence[Definition]], Awaitable[list[Write[Any]]]]
"""Raises unless the actor may save these, and gives what makes them theirs."""


class Installed(NamedTuple):
    template: str
    """The name that it is installed under. Empty for a single file."""
    version: str
    previous_version: str | None
    """None unless it was installed already."""
    definitions: list[Saved]
    """Each with its revision, and whether it was added, changed or unchanged."""
    brought: list[Name]
    """Those of `definitions` that it uses without listing them."""
    replaced: list[Definition]
    """Other templates' definitions that differed."""
    removal: Removal
    documents: list[str]
    """The name of each document written."""
    warnings: list[Problem]
    secrets: list[str]
    """The secrets that the definitions name."""
    models: list[str]
    host_code: list[str]
    """The connectors that are Python scripts, which run with this machine's rights."""
    readme: str = ""
    """Only in a preview."""


class Choices(NamedTuple):
    replace: bool
    overwrite: bool
    preview: bool
    actor: Actor


class Install(NamedTuple):
    settings: Settings
    store: Store
    documents: "Callable[[], Documents]"
    source: Opened
    records: Sequence[Record]
    choices: Choices
    claim: Claim

    async def carry_out(self, template: str | None, upgrading: Record | None) -> Installed:
        if upgrading and not template and manifest_in(self.source.top / upgrading.path):
            template = upgrading.path
        folder, bundle, offer = await asyncio.to_thread(self._read, template)
        before = upgrading or self._record_of(offer)
        if upgrading and not offer:
            raise Conflict("not-a-template", "one file cannot stand for a template", "name the template's folder")
        others = [record for record in self.records if record.name != before.name]
        brought = await self._bring_along(bundle, folder, before, others) if offer else []
        found = [*bundle.problems, *await reference_problems(bundle, self._stored)]
        found += flow_problems(bundle.definitions, self.settings)
        refuse_errors(found)

        definitions = [
            replace(definition, template=before.name, author=self.choices.actor.origin.user)
            for definition in bundle.definitions
        ]
        digests = {(definition.kind, definition.name): content_digest(definition) for definition in definitions}
        changes = Changes(self.store.definitions, before, others)
        for definition in definitions:
            await changes.take(definition, keep_edits=bool(upgrading) and not self.choices.overwrite)
        await changes.release(name for name in before.definitions if name not in digests)
        data = DataChanges(self.store.documents, before, others, changes.removal)
        # One file leaves no record, so its own last version could not be told from a change.
        await data.take(bundle.documents, overwrite=self.choices.overwrite or not offer)
        self._refuse_clashes(before.name, changes, data)
        claims = await self.claim(definitions)
        for document in bundle.documents:
            bounds_of(self.choices.actor, Reach.EDIT).require(document.name)

        if not self.choices.preview:
            writes = [*await writes_for(self.store, changes, self.choices.actor), *claims]
            if data.writes:
                writes.append(self.documents().upserting((d.name, d.value, d.metadata) for d in data.writes))
            if offer:
                record = self._new_record(before.name, offer)._replace(definitions=digests)
                writes += self._recording(record._replace(displaced=changes.displaced, documents=data.shipped), bundle)
            await self.store.commit(self.store.together(*writes))
        return Installed(
            template=before.name,
            version=offer.version if offer else "",
            previous_version=before.version if before.installed else None,
            definitions=changes.saved,
            brought=brought,
            replaced=changes.replaced,
            removal=changes.removal,
            documents=[document.name for document in data.writes],
            warnings=[self.source.told(problem) for problem in (*found, *changes.warnings, *data.warnings)],
            secrets=sorted(set(secret_names([definition.body for definition in definitions]))),
            models=await asyncio.to_thread(models_of, definitions),
            host_code=[definition.name for definition in definitions if is_host_code(definition)],
            readme=await asyncio.to_thread(readme_in, folder) if offer and self.choices.preview else "",
        )

    def _read(self, template: str | None) -> tuple[Path, Bundle, Offer | None]:
        """One file has no offer."""
        path = self.source.pick(template)
        project = self.settings.project and real(self.settings.project)
        bundle = Reader(self.source.bounds(template), project, real(self.settings.home)).one(path)
        bundle.problems += if_empty([bundle], path)
        if path.is_file():
            return path.parent, bundle, None
        offer = offer_of(self.source, path)
        names = sorted(f"{each.kind} {each.name}" for each in bundle.definitions)
        names += sorted({each.name for each in bundle.documents})
        return path, bundle, offer._replace(origin=offer.origin or "\n".join(["", *names]))

    def _record_of(self, offer: Offer | None) -> Record:
        """Of an earlier install of the same template, or else an empty one with the name that this will get."""
        if offer is None:
            return Record("")
        same = (record for record in self.records if record.origin == offer.origin)
        return next(same, None) or Record(free_name(offer.names, self.records))

    async def _bring_along(self, bundle: Bundle, folder: Path, before: Record, others: list[Record]) -> list[Name]:
        """Adds to `bundle` what it uses and nothing else provides. What it brought before is brought up to date."""
        from flowmill.gallery.neighbours import Found, Neighbours

        shown_from = self.source.top if self.source.scratch else Path.cwd()
        gallery = await asyncio.to_thread(self.source.gallery, folder)
        neighbours = Neighbours(Root(gallery, 0, real(self.settings.home), shown_from), folder)
        seen = {(each.kind, each.name) for each in bundle.definitions} | bundle.broken
        brought = []
        unread = 0
        while fresh := bundle.definitions[unread:]:  # what is brought may use more
            unread = len(bundle.definitions)
            for kind, name, at, _ in await asyncio.to_thread(references_in, fresh):
                if (kind, name) in seen or (kind == "connector" and is_model_connector(name)):
                    continue
                seen.add((kind, name))
                ours = (kind, name) in before.definitions and all((kind, name) not in o.definitions for o in others)
                if not ours and await self._stored(kind, name):
                    continue
                match await asyncio.to_thread(neighbours.find, (kind, name), at):
                    case Found(found, documents):
                        bundle.definitions.append(found)
                        bundle.documents += documents
                        brought.append((kind, name))
                    case Problem() as warning:
                        bundle.problems.append(warning)
        return brought

    async def _stored(self, kind: Kind, name: str) -> Definition | None:
        return await self.store.definitions.get(kind, name) or builtin(kind, name)

    def _refuse_clashes(self, template: str, changes: Changes, data: DataChanges) -> None:
        clashes = [f"the {old.kind} {old.name!r} of the template {old.template!r}" for old in changes.replaced]
        clashes += [f"the document {name!r} of the template {holder!r}" for name, holder in data.replaced]
        if clashes and not (self.choices.replace or self.choices.preview):
            cause = f"{f'the template {template!r}' if template else 'this'} would replace {', '.join(clashes)}"
            raise Conflict("template-clash", cause, "install with `replace`, or rename what both need")

    def _new_record(self, name: str, offer: Offer) -> Record:
        return Record(
            name=name,
            origin=offer.origin,
            location=self.source.location,
            path=offer.path,
            branch=self.source.branch,
            commit=self.source.commit,
            title=offer.title,
            description=offer.description,
            version=offer.version,
            value=offer.value,
            installed=time.time(),
        )

    def _recording(self, record: Record, bundle: Bundle) -> list[Write[Any]]:
        kept = ("name", "metadata", "filename", "filetype", "text", "skill")
        files = [{key: getattr(document, key) for key in kept} for document in bundle.documents]
        return [
            self.store.shelf(RECORDS).putting(record.name, record.encoded()),
            self.store.shelf(DATA_FILES).putting(record.name, encode(files)),
        ]


async def writes_for(store: Store, changes: Changes, actor: Actor) -> list[Write[Any]]:
    """Raises if they change something that `actor` may not."""
    for name in [*changes.removal.archived, *((each.kind, each.name) for each in changes.saves)]:
        if stored := await store.definitions.get(*name):
            actor.require_edit(actor.key_of(stored))
    if changes.changes_host_code:
        actor.require_run_code()
    return [
        saving_with_notices(store, changes.saves),
        store.definitions.archiving(changes.removal.archived),
        *(store.shelf(RECORDS).putting(name, heir.encoded()) for name, heir in changes.heirs.items()),
    ]
