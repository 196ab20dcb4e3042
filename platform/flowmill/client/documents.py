"""Documents and their collections."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from flowmill.client.calls import Calls, Flavour, Subject, answer, endpoint, get, path, post, put

if TYPE_CHECKING:
    from flowmill.app.operations.documents import DocumentPage, OnProgress
    from flowmill.app.views import CollectionView, DocumentView, Json
    from flowmill.documents.sync.mirror import Synced


class Documents(Subject[Flavour]):
    """A `filter` is MongoDB's. `on_progress` is never called, since a server reports none for these."""

    @endpoint
    def collections(self) -> Calls[list[CollectionView]]:
        return answer(get(path("collections")))

    @endpoint
    def search(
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
    ) -> Calls[DocumentPage]:
        """Each of `sort` is `FIELD` or `FIELD:desc`. `query` ranks by meaning, and with `hybrid` by its words too."""
        body = {"name": name, "filter": filter, "sort": sort, "query": query, "limit": limit, "offset": offset}
        body |= {"hybrid": hybrid, "rerank": rerank}
        return answer(post(path("documents", "search"), body=body, repeatable=query is None, waits=query is not None))

    @endpoint
    def count(self, name: str | None = None, *, filter: Json | None = None) -> Calls[int]:
        return answer(post(path("documents", "count"), body={"name": name, "filter": filter}, repeatable=True), "count")

    @endpoint
    def get(self, document_id: str) -> Calls[DocumentView]:
        return answer(get(path("documents", document_id)))

    @endpoint
    def save(
        self, name: str, value: Any, metadata: Json | None = None, *, upsert: bool = False, embed: bool = False
    ) -> Calls[DocumentView]:
        """With `upsert`, replaces the one with this name and metadata. With `embed`, it can be found by meaning."""
        body = {"name": name, "value": value, "metadata": metadata, "upsert": upsert, "embed": embed}
        return answer(post(path("documents"), body=body, waits=embed))

    @endpoint
    def update(self, document_id: str, value: Any, metadata: Json | None = None) -> Calls[DocumentView]:
        """Replaces the value, and the metadata if given."""
        return answer(put(path("documents", document_id), body={"value": value, "metadata": metadata}))

    @endpoint
    def delete(self, ids: Sequence[str] = (), *, name: str | None = None, filter: Json | None = None) -> Calls[int]:
        """Those that match all that is given, which must be something. Gives how many."""
        body = {"ids": ids, "name": name, "filter": filter}
        return answer(post(path("documents", "delete"), body=body, waits=True), "deleted")

    @endpoint
    def sync(
        self, source: str, name: str, *, chunk_size: int | None = None, on_progress: OnProgress = None
    ) -> Calls[Synced]:
        """Mirror a bucket, or a folder or glob in the server's project, as embedded chunks."""
        body = {"source": source, "chunk_size": chunk_size}
        return answer(post(path("collections", name, "sync"), body=body, waits=True))

    @endpoint
    def reindex(self, name: str, model: str, *, on_progress: OnProgress = None) -> Calls[CollectionView]:
        """Embed a collection again with another model."""
        return answer(post(path("collections", name, "reindex"), body={"model": model}, waits=True))
