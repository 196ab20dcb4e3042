"""Finding and changing documents."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

from flowmill.access.roster import Reach
from flowmill.app.audit import audited
from flowmill.app.operations import Subject
from flowmill.app.views import CollectionView, DocumentView, Json, collection_view, document_view
from flowmill.core.caller import Caller, Progress
from flowmill.core.problem import FlowmillError
from flowmill.core.run import LOCAL
from flowmill.documents import Embed
from flowmill.documents.bounds import PERSONAL, bounds_of
from flowmill.documents.service import unknown_document
from flowmill.documents.sync.mirror import Mirror, Synced, SyncRequest
from flowmill.files import Access
from flowmill.models import ModelChoice
from flowmill.stores.documents import Document, Put

OnProgress = Callable[[Progress], None] | None


class DocumentPage(TypedDict):
    documents: list[DocumentView]
    next: int | None
    """Pass it as `offset` for the next page."""


class DocumentOperations(Subject):
    """A `filter` is MongoDB's. It is joined with `name`, where both are given."""

    async def collections(self) -> list[CollectionView]:
        await self._look()
        allows = bounds_of(self._actor, Reach.CALL).allows
        return [collection_view(each) for each in await self._mill.documents.names() if allows(each.name)]

    async def search(
        self,
        name: str | None = None,
        *,
        filter: Json | None = None,
        sort: Sequence[str] = (),
        query: str | None = None,
        hybrid: bool = False,
        rerank: bool = False,
        limit: int = 10,
        offset: int = 0,
        on_progress: OnProgress = None,
    ) -> DocumentPage:
        """Each of `sort` is `FIELD` or `FIELD:desc`. `query` ranks by meaning, which calls a model: a runner may.

        With `hybrid` the query's words count too, and with `rerank` the setting `rerank-model` orders the best.
        """
        await self._look()
        documents = self._mill.documents
        filters = bounds_of(self._actor, Reach.CALL).filters(await self._filters(name, filter))
        if query is None and (hybrid or rerank):
            raise FlowmillError("empty-query", "a hybrid or reranked search needs text to search for", "give a query")
        if query is None:
            found = await documents.search(filters, sort=[*map(_order, sort)], limit=limit + 1, offset=offset)
        elif sort:
            raise FlowmillError("bad-sort", "a search by meaning has its own order", "leave out `sort` or `query`")
        else:
            self._actor.require("runner")
            embed, most = Embed(caller=Caller(on_progress)), offset + limit + 1
            found = await documents.similar(query, filters, limit=most, embed=embed, hybrid=hybrid, rerank=rerank)
            found = found[offset:]
        more = len(found) > limit
        return DocumentPage(documents=[*map(document_view, found[:limit])], next=offset + limit if more else None)

    async def count(self, name: str | None = None, *, filter: Json | None = None) -> int:
        await self._look()
        filters = await self._filters(name, filter)
        return await self._mill.documents.count(bounds_of(self._actor, Reach.CALL).filters(filters))

    async def get(self, document_id: str) -> DocumentView:
        await self._look()
        return document_view(await self._get(document_id, Reach.CALL))

    @audited("document.save", "name")
    async def save(
        self, name: str, value: Any, metadata: Json | None = None, *, upsert: bool = False, embed: bool = False
    ) -> DocumentView:
        """Adds a document; with `upsert`, replaces the one with this name and metadata if there is one.

        With `embed`, it can be found by meaning, under its collection's model or else the default one.
        """
        self._actor.require("editor")
        put = bounds_of(self._actor, Reach.EDIT).put(
            Put(name, value, metadata, "same-metadata" if upsert else "nothing")
        )
        return document_view((await self._mill.documents.put([put], Embed() if embed else None))[0])

    @audited("document.update", "document_id")
    async def update(self, document_id: str, value: Any, metadata: Json | None = None) -> DocumentView:
        """Replaces the value, and the metadata if given. An embedding is renewed by the next search by meaning."""
        self._actor.require("editor")
        old = await self._get(document_id, Reach.EDIT)
        put = Put(old["name"], value, metadata, {"_id": document_id})
        return document_view((await self._mill.documents.put([put], ttl="kept"))[0])

    @audited("document.delete", "name", "ids")
    async def delete(self, ids: Sequence[str] = (), *, name: str | None = None, filter: Json | None = None) -> int:
        """Those that match all that is given, which must be something. An unknown id deletes none. Gives how many."""
        self._actor.require("editor")
        documents, filters = self._mill.documents, await self._filters(name, filter)
        if not (ids or filters):
            raise FlowmillError(
                "empty-filter", "nothing says which documents to delete", "give ids, a name or a filter"
            )
        if ids:
            known = [(await self._get(document_id, Reach.EDIT))["_id"] for document_id in ids]
            filters = {"_id": {"$in": known}} | ({"$and": [filters]} if filters else {})
        return len(await documents.delete(bounds_of(self._actor, Reach.EDIT).filters(filters)))

    @audited("document.sync", "name")
    async def sync(
        self, source: str, name: str, *, chunk_size: int | None = None, on_progress: OnProgress = None
    ) -> Synced:
        """Mirror a folder, glob or bucket as embedded chunks. Through a server, a path is one in its project."""
        self._actor.require("editor")
        bounds_of(self._actor, Reach.EDIT).require(name)
        mill, caller, granted = self._mill, Caller(on_progress), list[str]()
        if self._actor.origin == LOCAL and source and "://" not in source:
            granted.append(source := os.path.abspath(source))
        mirror = Mirror(
            SyncRequest(source, name, Embed(caller=caller), chunk_size), mill.documents, mill.store, mill.settings
        )
        return await mirror.run(mill.services.files, Access(lambda _: {}, caller, tuple(granted)))

    @audited("document.reindex", "name", "model")
    async def reindex(self, name: str, model: str, *, on_progress: OnProgress = None) -> CollectionView:
        """Embed a collection again with another model. After an interruption, it goes on where it stopped."""
        self._actor.require("editor")
        bounds_of(self._actor, Reach.EDIT).require(name)
        return collection_view(await self._mill.documents.reindex(name, ModelChoice(model=model), Caller(on_progress)))

    async def _get(self, document_id: str, needed: Reach) -> Document:
        found = await self._mill.documents.get(document_id)
        if not bounds_of(self._actor, Reach.CALL).allows(found["name"]):
            raise unknown_document(document_id)
        bounds_of(self._actor, needed).require(found["name"])
        return found

    async def _look(self) -> None:
        self._actor.require("viewer")
        await self._mill.refresh()

    async def _filters(self, name: str | None, filters: Json | None) -> Json:
        """A name that no common collection has means the one that the user's own workflows write under it."""
        filters = filters or {}
        if name is not None:
            filters = {"name": name} | ({"$and": [filters]} if "name" in filters else filters)
        if self._actor.roster.grants and isinstance(short := filters.get("name"), str):
            own, find = {"name": f"{PERSONAL}{self._actor.account}/{short}"}, self._mill.documents.search
            if await find(own, limit=1) and not await find({"name": short}, limit=1):
                return filters | own
        return filters


def _order(word: str) -> list[str]:
    field, _, direction = word.rpartition(":")
    return [field, direction] if direction in ("asc", "desc") else [word, "asc"]
