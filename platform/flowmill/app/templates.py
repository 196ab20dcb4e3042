"""Installs, upgrades, removes and exports templates, and checks files without installing them."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from flowmill.access.rights import OPERATOR, Actor
from flowmill.access.roster import Reach
from flowmill.app.installs import DATA_FILES, Choices, Install, Installed, writes_for
from flowmill.app.webhook_keys import to_take
from flowmill.core.codec import decode
from flowmill.core.definition import Definition
from flowmill.core.problem import Conflict, NotFound, Problem, nearest
from flowmill.core.settings import Settings
from flowmill.documents.bounds import bounds_of
from flowmill.gallery.changes import Changes, Removal, uses
from flowmill.gallery.data import DataChanges
from flowmill.gallery.library import builtin_templates
from flowmill.gallery.names import Name
from flowmill.gallery.offers import Offer, offer_of, offers_in
from flowmill.gallery.records import RECORDS, Record, content_digest, revision_with
from flowmill.gallery.sources import Opened, Source, opened
from flowmill.stores.store import Store

if TYPE_CHECKING:
    from flowmill.app.validation import Pathish
    from flowmill.documents import Documents

__all__ = ["Installed", "Templates"]

MOST_OPEN_SOURCES = 4


class Templates:
    """Only the operator may name a path on this machine. Changing a Python connector takes `run-code`."""

    def __init__(
        self,
        settings: Settings,
        store: Store | None = None,
        documents: "Callable[[], Documents] | None" = None,
        claims_for: "Callable[..., Any] | None" = None,
    ) -> None:
        """Without a store this can only validate."""
        self._settings = settings
        self._given_store = store
        self._documents = documents
        self._claims_for = claims_for
        self._changing = asyncio.Lock()
        self._opening = asyncio.Semaphore(MOST_OPEN_SOURCES)

    async def installed(self) -> list[Record]:
        return [Record.decoded(data) for data in (await self._store.shelf(RECORDS).items()).values()]

    async def record(self, name: str) -> Record:
        if data := await self._store.shelf(RECORDS).get(name):
            return Record.decoded(data)
        fix = nearest(name, (record.name for record in await self.installed())) or "install it first"
        raise NotFound("unknown-template", f"no template is installed as {name!r:.200}", fix)

    async def offers(
        self,
        source: Source | None = None,
        *,
        branch: str | None = None,
        token: str | None = None,
        actor: Actor = OPERATOR,
    ) -> list[tuple[Offer, Record | None]]:
        """The templates in `source`, or the built-in ones, each with its record if it is installed."""
        if source is None:
            offers = await asyncio.to_thread(_builtin_offers)
        else:
            async with self._opening, opened(source, branch, token, self._settings, local=_is_local(actor)) as place:
                offers = await asyncio.to_thread(offers_in, place)
        records = {record.origin: record for record in await self.installed()}
        return [(offer, records.get(offer.origin)) for offer in offers]

    async def install(
        self,
        source: Source,
        *,
        template: str | None = None,
        branch: str | None = None,
        token: str | None = None,
        replace: bool = True,
        overwrite: bool = False,
        preview: bool = False,
        actor: Actor = OPERATOR,
    ) -> Installed:
        """Stores all of it in one commit, or raises with every problem and stores nothing."""
        return await self._install(source, template, branch, token, Choices(replace, overwrite, preview, actor))

    async def upgrade(
        self,
        name: str,
        source: Source | None = None,
        *,
        template: str | None = None,
        branch: str | None = None,
        token: str | None = None,
        replace: bool = True,
        overwrite: bool = False,
        preview: bool = False,
        actor: Actor = OPERATOR,
    ) -> Installed:
        """As `install`, but edits to definitions that the new version leaves alone are kept."""
        record = await self.record(name)
        if source is None:
            if not record.location:
                raise Conflict("no-source", f"{name!r} was uploaded, so it has no source", "give the new version")
            source, template, branch = record.location, template or record.path, branch or record.branch
            if _is_local(actor):  # a folder here may have a built-in template's name
                source = builtin_templates().get(source, source)
        return await self._install(source, template, branch, token, Choices(replace, overwrite, preview, actor), name)

    async def uninstall(self, name: str, *, data: bool = False, actor: Actor = OPERATOR) -> Removal:
        """Archives the definitions that nothing else has or uses. With `data`, deletes its documents too."""
        store = self._store
        async with self._changing:
            record = await self.record(name)
            others = [other for other in await self.installed() if other.name != name]
            changes = Changes(store.definitions, record, others)
            await changes.release(record.definitions)
            writes = await writes_for(store, changes, actor)
            if doomed := await DataChanges(store.documents, record, others, changes.removal).release(delete=data):
                for document in doomed:
                    bounds_of(actor, Reach.EDIT).require(document["name"])
                writes.append(store.documents.deleting({"_id": {"$in": [document["_id"] for document in doomed]}}))
            writes += [store.shelf(shelf).deleting(name) for shelf in (RECORDS, DATA_FILES)]
            await store.commit(store.together(*writes))
        return changes.removal

    async def export(self, name: str, secrets: Mapping[str, str | None], actor: Actor = OPERATOR) -> bytes:
        """Its definitions with your edits, those that they use, and its documents as they came."""
        from flowmill.gallery.export import export

        record, records = await self.record(name), await self.installed()
        definitions: dict[Name, Definition] = {}
        waiting = list(record.definitions)
        for each in waiting:
            if (
                each not in definitions
                and (found := await self._as_exported(each, record, records))
                and actor.reach(found)
            ):
                definitions[each] = to_take(found, actor)
                waiting += await asyncio.to_thread(uses, found)
        data = decode(await self._store.shelf(DATA_FILES).get(name) or b"")
        return await asyncio.to_thread(export, record, list(definitions.values()), data, secrets)

    async def validate(self, paths: "Pathish | Iterable[Pathish]", *, strict: bool = False) -> list[Problem]:
        from flowmill.app.validation import Validation

        return await Validation(self._settings, self._given_store).validate(paths, strict=strict)

    @property
    def _store(self) -> Store:
        assert self._given_store is not None
        return self._given_store

    async def _install(
        self,
        source: Source,
        template: str | None,
        branch: str | None,
        token: str | None,
        choices: Choices,
        upgrading: str | None = None,
    ) -> Installed:
        assert self._documents and self._claims_for
        # What anyone could fetch is common. An upload, or a repository that takes a token, is its installer's.
        claim = partial(self._claims_for, choices.actor, owning=isinstance(source, bytes) or bool(token))
        opening = opened(source, branch, token, self._settings, local=_is_local(choices.actor))
        async with self._opening, opening as place, self._changing:
            install = Install(
                self._settings, self._store, self._documents, place, await self.installed(), choices, claim
            )
            return await install.carry_out(template, await self.record(upgrading) if upgrading else None)

    async def _as_exported(self, name: Name, record: Record, records: list[Record]) -> Definition | None:
        """As stored, unless another template has replaced this one's."""
        stored = await self._store.definitions.get(*name)
        held, mine = stored and content_digest(stored), record.definitions.get(name)
        if held and mine and held != mine and any(other.definitions.get(name) == held for other in records):
            return await revision_with(self._store.definitions, name, mine)
        return stored


def _is_local(actor: Actor) -> bool:
    return actor.origin == OPERATOR.origin


def _builtin_offers() -> list[Offer]:
    folders = builtin_templates()
    return [offer_of(Opened(folder, name, name), folder)._replace(path=name) for name, folder in folders.items()]
