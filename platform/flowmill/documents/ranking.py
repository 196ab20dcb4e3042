"""A search's second thoughts: keyword matches fused with the nearest in meaning, and a reranker's order."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.documents.keywords import KeywordIndexes, match_for
from flowmill.documents.semantic import SELECTIVE, SemanticSearch, within
from flowmill.documents.texts import Embed
from flowmill.stores.documents import Document, DocumentStore, Space

if TYPE_CHECKING:
    from flowmill.models import ModelChoice, Models

Ranked = dict[int, Document]
"""By number, best first."""

FUSED = 50  # candidates from each kind of search
RERANKED = 30


class Ranking:
    def __init__(self, store: DocumentStore, semantic: SemanticSearch, folder: Path) -> None:
        self._documents, self._embeddings, self._semantic = store, store.embeddings, semantic
        self._keywords = KeywordIndexes(folder, store.embeddings)

    async def fused(self, nearest: Ranked, query: str, filters: Values, limit: int) -> Ranked:
        """Each `score` is the mean of the two searches' scores, scaled from 0 to 1.

        Fusing by rank would bury the one document that holds a rare code under those that are middling in both.
        """
        match, worded = match_for(query), dict[int, tuple[float, Document]]()
        for space in await self._semantic.spaces(filters) if match else ():
            worded |= await self._matching(space, match, within(space, filters), limit)
        scores = defaultdict[int, float](float)
        similarities = [document["similarity_score"] for document in nearest.values()]
        # Of a full list, the last stands for all that are unrelated.
        floor = min(similarities) if len(nearest) >= limit else min([0, *similarities])
        span = max(similarities, default=0) - floor
        for number, similarity in zip(nearest, similarities, strict=True):
            scores[number] += (similarity - floor) / span / 2 if span else 0
        top = max((score for score, _ in worded.values()), default=0)
        for number, (score, _) in worded.items():
            scores[number] += score / top / 2
        return _ordered({number: document for number, (_, document) in worded.items()} | nearest, scores)

    async def reranked(self, found: Ranked, query: str, models: "Models", choice: "ModelChoice", how: Embed) -> Ranked:
        """Each `score` is the model's, from 0 to 1."""
        held = await self._embeddings.texts(list(found))
        texts = {number: held[number] for number in found if number in held}
        if not texts:
            return {}
        asked = list(texts.values())
        call: Callable[[], Awaitable[list[float]]] = partial(
            models.rerank, choice, query, asked, how.caller or Caller()
        )
        scores = await (how.once(["rerank", choice.model, query, asked], call) if how.once else call())
        return _ordered(found, dict(zip(texts, scores, strict=True)))

    async def _matching(
        self, space: Space, match: str, filters: Values, limit: int
    ) -> dict[int, tuple[float, Document]]:
        position = await self._keywords.catch_up(space)
        among = None if filters.keys() == {"name"} else await self._documents.numbers(filters, SELECTIVE)
        width = limit
        while True:
            scores = dict(await self._keywords.best(space, match, width, among))
            found = await self._documents.among(list(scores), filters, limit)
            if len(found) == limit or len(scores) < width:
                break
            width *= 16
        current = await self._embeddings.current(space, list(found), position)
        return {number: (scores[number], document) for number, document in found.items() if number in current}


def _ordered(documents: Ranked, scores: dict[int, float]) -> Ranked:
    return {
        number: documents[number] | {"score": scores[number]} for number in sorted(scores, key=lambda n: -scores[n])
    }
