"""Search by meaning under any filter. The store alone judges filters, so the index holds nothing but vectors."""

import asyncio
from collections.abc import Callable

from flowmill.core.codec import Values
from flowmill.core.problem import Conflict
from flowmill.documents.index import Hit, VectorIndexes
from flowmill.documents.texts import CHUNK, Embedder, text_now
from flowmill.stores.documents import Document, Embedding, Space
from flowmill.stores.filters import parse, required
from flowmill.stores.store import Store

SELECTIVE = 4000  # so many matches are ranked one by one sooner than they are found among the nearest of all
WIDEST = 8192  # past this many of the nearest, the matches are ranked one by one however many they are
DEARER = 8  # what one more of the nearest costs, in matches ranked
TRIES = 3


class SemanticSearch:
    def __init__(self, store: Store, indexes: VectorIndexes) -> None:
        self._store, self._documents, self._embeddings = store, store.documents, store.documents.embeddings
        self._indexes = indexes
        self._refreshing = asyncio.Lock()

    async def search(
        self, query: str, filters: Values, limit: int, least: float, embedder_for: Callable[[list[Space]], Embedder]
    ) -> dict[int, Document]:
        """By number, best first."""
        try:
            return await self._search(query, filters, limit, least, embedder_for)
        except Conflict:  # a reindex may have switched the collection's model just now
            return await self._search(query, filters, limit, least, embedder_for)

    async def _search(
        self, query: str, filters: Values, limit: int, least: float, embedder_for: Callable[[list[Space]], Embedder]
    ) -> dict[int, Document]:
        names = required(parse(filters), "name")
        spaces = await self.spaces(filters)
        if not limit or not (spaces or await self._embeddings.stale(names, 0, 1)):
            return {}
        embedder = embedder_for(spaces)
        for space in spaces:
            embedder.check(space)
        vector = await embedder.query(query)
        for _ in range(TRIES):
            if await self._refresh(names, filters, embedder):
                spaces = await self.spaces(filters)
            for space in spaces:
                embedder.check(space, vector)
            ranked = [await self._rank(space, vector, filters, limit, least) for space in spaces]
            if all(settled for _, settled in ranked):
                break
            spaces = await self.spaces(filters)
        found = [each for documents, _ in ranked for each in documents.items()]
        return dict(sorted(found, key=lambda each: -each[1]["similarity_score"])[:limit])

    async def spaces(self, filters: Values) -> list[Space]:
        """Those that the filters reach."""
        names = required(parse(filters), "name")
        spaces = await self._embeddings.spaces(names)
        if names is not None:
            return spaces
        return [space for space in spaces if await self._documents.find(within(space, filters), limit=1)]

    async def _refresh(self, names: list[str] | None, filters: Values, embedder: Embedder) -> bool:
        """Embed again the documents whose value has changed. Says whether there were any."""
        if not await self._embeddings.stale(names, 0, 1):
            return False
        after = 0
        async with self._refreshing:  # or searches that come together would each pay for the same texts
            while stale := await self._embeddings.stale(names, after, CHUNK):
                after = stale[-1].number
                for name in dict.fromkeys(source.name for source in stale):
                    space = next(iter(await self._embeddings.spaces([name])), None)
                    if space and space.model != embedder.model:
                        continue
                    # Texts that the search cannot find must not go to its caller's model.
                    if names is None and not await self._documents.find({"name": name, "$and": [filters]}, limit=1):
                        continue
                    sources = [source for source in stale if source.name == name]
                    texts = [text_now(source) for source in sources]
                    made = zip(sources, await embedder.vectors(texts, space), texts, strict=True)
                    fresh = [(old, Embedding(embedder.model, new, text, old.selector)) for old, new, text in made]
                    await self._store.commit(self._embeddings.refreshing(fresh))
        return True

    async def _rank(
        self, space: Space, vector: bytes, filters: Values, limit: int, least: float
    ) -> tuple[dict[int, Document], bool]:
        """The best matches, less any that changed meanwhile; and whether none did."""
        index = await self._indexes.of(space)
        position, filters = index.position, within(space, filters)
        if filters.keys() == {"name"}:
            matching, width = None, limit
        else:
            matching, width = await self._documents.numbers(filters, SELECTIVE), 12 * limit
        while True:
            if matching is None:
                hits = await index.nearest(vector, width)
            else:
                hits = await index.nearest(vector, min(limit, len(matching)), matching) if matching else []
            # Rounding must not drop a perfect match from a search for 1.0.
            hits = [(number, min(score, 1.0)) for number, score in hits if score >= least - 1e-6]
            found = await self._documents.among([number for number, _ in hits], filters, limit)
            if matching is not None or len(found) == limit or len(hits) < width:
                break
            width = 2 * width * limit // max(len(found), 1)
            matching = await self._documents.numbers(filters, DEARER * width if width <= WIDEST else None)
        current = await self._embeddings.current(space, list(found), position)
        return _scored(found, hits, current), len(current) == len(found if matching is None else hits)


def within(space: Space, filters: Values) -> Values:
    if filters.get("name", space.name) == space.name:
        return {**filters, "name": space.name}
    return {"name": space.name, "$and": [filters]}


def _scored(found: dict[int, Document], hits: list[Hit], current: set[int]) -> dict[int, Document]:
    return {number: {**found[number], "similarity_score": score} for number, score in hits if number in current}
