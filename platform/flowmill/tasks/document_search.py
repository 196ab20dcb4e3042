"""A `document` task's search for the input `search-query`."""

from typing import Any

from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json
from flowmill.documents import Document, Embed
from flowmill.documents.requests import read_count
from flowmill.engine.attempt import Attempt
from flowmill.tasks.base import TaskScope
from flowmill.tasks.document_config import DocumentConfig, value_of


async def search_for_query(
    config: DocumentConfig, attempt: Attempt, scope: TaskScope, filters: Values, limit: int | None, embed: Embed
) -> list[Document]:
    from flowmill.models import ModelChoice

    query = _query_text(scope.inputs.get("search-query"))
    if not query.strip():
        attempt.log("warning", "the input `search-query` is empty, so nothing is found")
        return []
    best = read_count("threshold-docs", value_of(config.threshold_docs, scope, 5))
    reranks = bool(value_of(config.rerank, scope, config.rerank_model))
    return await scope.services.documents.similar(
        query,
        filters,
        limit=best if limit is None else min(best, limit),
        threshold=value_of(config.threshold_similarity, scope, 0.01),
        embed=embed,
        hybrid=bool(value_of(config.search_hybrid, scope)),
        rerank=ModelChoice(model=config.rerank_model) if reranks and config.rerank_model else reranks,
    )


def _query_text(query: Any) -> str:
    """A list of messages stands for their contents."""
    if isinstance(query, list | tuple):
        return "\n".join(filter(None, map(_query_text, query)))
    if isinstance(query, dict) and not query.keys().isdisjoint(("content", "text", "type")):
        return _query_text(query.get("content", query.get("text")))
    return "" if query is None else query if isinstance(query, str) else to_json(query).decode()
