"""Documents as tasks, the installer, the command line and the API use them."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

from flowmill.core.caller import Caller, Progress
from flowmill.core.codec import Values
from flowmill.core.extras import extra
from flowmill.core.problem import FlowmillError, NotFound, nearest
from flowmill.core.settings import Settings
from flowmill.documents.expiry import Expiry
from flowmill.documents.index import VectorIndexes
from flowmill.documents.ranking import FUSED, RERANKED, Ranking
from flowmill.documents.requests import check_put, check_target, read_count, read_number, read_sort
from flowmill.documents.semantic import SemanticSearch
from flowmill.documents.texts import CHUNK, Embed, Embedder, text_of
from flowmill.stores.documents import Collection, Document, Embedding, Put, Space
from flowmill.stores.store import Store
from flowmill.stores.write import Write

if TYPE_CHECKING:
    from flowmill.documents.index_server import ServerIndexes
    from flowmill.models import ModelChoice, Models

Ttl = float | Literal["kept"] | None
"""Seconds until a document expires; what it had, if it is replaced; or never."""


def unknown_document(document_id: str) -> NotFound:
    return NotFound("unknown-document", f"no document has the id {document_id!r}", "search for it by name")


class Documents:
    """Methods that end in -ing give a `Write`, for a caller that commits it together with something else."""

    def __init__(self, store: Store, settings: Settings, models: Callable[[], "Models"]) -> None:
        self._store, self._documents, self._embeddings = store, store.documents, store.documents.embeddings
        self._settings, self._models = settings, models
        self._expiry = Expiry(store)

    async def search(
        self, filters: Values | None = None, *, sort: Any = None, limit: int | None = 10, offset: int = 0
    ) -> list[Document]:
        """Without `sort`, in order of insertion. A `limit` of None gives every match."""
        most = None if limit is None else read_count("the limit", limit)
        await self.sweep()
        return await self._documents.find(filters or {}, read_sort(sort), most, read_count("the offset", offset))

    async def count(self, filters: Values | None = None) -> int:
        await self.sweep()
        return await self._documents.count(filters or {})

    async def get(self, document_id: str) -> Document:
        for document in await self.search({"_id": {"$eq": document_id}}):
            return document
        raise unknown_document(document_id)

    async def names(self) -> list[Collection]:
        """Each collection's name, how many documents it has, how many are embedded, and with which model."""
        await self.sweep()
        return await self._documents.collections()

    async def similar(
        self,
        query: str,
        filters: Values | None = None,
        *,
        limit: int = 5,
        threshold: float = 0.01,
        embed: Embed | None = None,
        hybrid: bool = False,
        rerank: "ModelChoice | bool" = False,
    ) -> list[Document]:
        """The matches nearest in meaning to `query`, best first, each with its `similarity_score`.

        With `hybrid` its words count too, and with `rerank` a model orders the best. Either adds a `score`.
        """
        if not query.strip():
            raise FlowmillError("empty-query", "there is no text to search for", "give a query")
        most, least = read_count("the limit", limit), read_number("the threshold", threshold)
        filters, kept = filters or {}, max(most, RERANKED) if rerank else most
        if not most:
            return []
        await self.sweep()
        width = max(kept, FUSED) if hybrid else kept
        found = await self._semantic.search(query, filters, width, least, partial(self.embedder, embed))
        if hybrid:
            found = dict(islice((await self._ranking.fused(found, query, filters, width)).items(), kept))
        if rerank:
            from flowmill.models import ModelChoice

            choice = ModelChoice(model=self._settings.rerank_model) if rerank is True else rerank
            found = await self._ranking.reranked(found, query, self._models(), choice, embed or Embed())
        return list(found.values())[:most]

    async def save(
        self, name: str, value: Any, metadata: Values | None = None, *, embed: Embed | None = None, ttl: Ttl = None
    ) -> Document:
        """Always adds a document."""
        return (await self.put([Put(name, value, metadata)], embed, ttl))[0]

    async def upsert(
        self, name: str, value: Any, metadata: Values | None = None, *, embed: Embed | None = None, ttl: Ttl = None
    ) -> Document:
        """Replaces the value of the document with this name and metadata, or adds it."""
        return (await self.put([Put(name, value, metadata, "same-metadata")], embed, ttl))[0]

    async def put(self, puts: Sequence[Put], embed: Embed | None = None, ttl: Ttl = None) -> list[Document]:
        """Writes all of them or none."""
        return await self._store.commit(await self.putting(puts, embed, ttl))

    async def delete(self, filters: Values) -> list[Document]:
        await self.sweep()
        return await self._store.commit(self.deleting(filters))

    async def sweep(self) -> None:
        """Deletes the documents that have expired."""
        await self._expiry.sweep()

    async def putting(self, puts: Sequence[Put], embed: Embed | None = None, ttl: Ttl = None) -> Write[list[Document]]:
        """With `embed`, first gets a vector for each text that its collection does not have yet."""
        for put in puts:
            check_put(put)
        write = self._documents.putting(await self._embedded(puts, embed) if embed else puts)
        some_expire = await self._expiry.sweep()
        return write if ttl == "kept" or (ttl is None and not some_expire) else self._expiry.setting(write, ttl)

    def upserting(self, items: Iterable[tuple[str, Any, Values | None]]) -> Write[list[Document]]:
        """Each is a name, a value and metadata, written as by `upsert`."""
        puts = [Put(name, value, metadata, "same-metadata") for name, value, metadata in items]
        for put in puts:
            check_put(put)
        return self._documents.putting(puts)

    def deleting(self, filters: Values) -> Write[list[Document]]:
        check_target(filters)
        return self._documents.deleting(filters)

    async def reindex(self, name: str, choice: "ModelChoice", caller: Caller | None = None) -> Collection:
        """Move a collection to another model. It is searched and written under the old one until the very end, and
        a call after an interruption goes on where that one stopped."""
        collection = await self._collection(name)
        space = next(iter(await self._embeddings.spaces([name])), None)
        if space is None:
            fix = "save them with `embed-vector: true`"
            raise FlowmillError("not-embedded", f"no document named {name!r} has an embedding", fix)
        embedder = self.embedder(Embed(choice, caller), [])
        model = embedder.model
        # A server may change what a model's name stands for, and then only the size shows it.
        if model != space.model or len(await embedder.query(name)) != space.size * 4:
            done, after = await self._embeddings.moved(name, model), 0
            while True:
                total = max(done, collection.embedded)
                embedder.caller.progress(Progress(f"Re-indexing {name}", done, total))
                if sources := await self._embeddings.unmoved(name, model, after, CHUNK):
                    vectors = await embedder.vectors([source.text for source in sources], None)
                    moved = list(zip(sources, vectors, strict=True))
                    await self._store.commit(self._embeddings.moving(name, model, moved))
                    done, after = done + len(sources), sources[-1].number
                elif await self._store.commit(self._embeddings.switching(name, model)):
                    break
                else:
                    after = 0  # some were written meanwhile
        await self.optimize(name)
        return await self._collection(name)

    async def optimize(self, name: str) -> None:
        """Bring a collection's vector index to its quickest now, which searches otherwise do in their own time."""
        for space in await self._embeddings.spaces([name]):
            await (await self._indexes.of(space)).optimize()

    def embedder(self, embed: Embed | None, spaces: list[Space]) -> Embedder:
        return Embedder(self._models(), self._embeddings, embed or Embed(), spaces)

    async def check_index(self) -> None:
        """Raises unless the Qdrant server that the settings name, if any, can be used."""
        if self._settings.vectors:
            await self._server.check()

    async def close(self) -> None:
        if opened := vars(self).get("_server") or vars(self).get("_indexes"):
            await opened.close()

    async def _collection(self, name: str) -> Collection:
        collections = {collection.name: collection for collection in await self.names()}
        if name not in collections:
            raise NotFound(
                "unknown-collection",
                f"no document is named {name!r}",
                nearest(name, [each for each in collections if "/" not in each]),
            )
        return collections[name]

    async def _embedded(self, puts: Sequence[Put], embed: Embed) -> list[Put]:
        places: dict[str, list[int]] = {}
        for place, put in enumerate(puts):
            places.setdefault(put.name, []).append(place)
        embedded, selector = list(puts), embed.selector.source if embed.selector else ""
        for name, group in places.items():
            spaces = await self._embeddings.spaces([name])
            embedder = self.embedder(embed, spaces)
            texts = [text_of(puts[place].value, embed.selector, embed.names) for place in group]
            vectors = await embedder.vectors(texts, spaces[0] if spaces else None)
            for place, vector, text in zip(group, vectors, texts, strict=True):
                embedded[place] = puts[place]._replace(embedding=Embedding(embedder.model, vector, text, selector))
        return embedded

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(self._documents, self._semantic, self._settings.home / "keywords")

    @cached_property
    def _semantic(self) -> SemanticSearch:
        return SemanticSearch(self._store, self._indexes)

    @cached_property
    def _indexes(self) -> VectorIndexes:
        if self._settings.vectors:
            return self._server
        from flowmill.documents.index_edge import EdgeIndexes

        return EdgeIndexes(self._settings.home / "vectors", self._embeddings)

    @cached_property
    def _server(self) -> "ServerIndexes":
        with extra("cluster"):
            from flowmill.documents.index_server import ServerIndexes
        return ServerIndexes(self._settings, self._store)
