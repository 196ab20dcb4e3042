"""The `config` of a `document` task."""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal

from flowmill.core.problem import Problem
from flowmill.expressions.python import Expression
from flowmill.tasks.base import ConnectorUse, TaskScope
from flowmill.tasks.spec import Duration, Flag, Spec, Text, spec

ONLY_FOR = {
    "ttl": ("save", "update", "bulk-save", "bulk-update"),
    "chunk-size": ("sync",),
    "search-hybrid": ("search",),
    "rerank": ("search",),
    "rerank-model": ("search",),
}


@spec
class DocumentConfig(Spec):
    aliases: ClassVar = {"from": "source"}

    action: Literal["search", "save", "update", "bulk-save", "bulk-update", "delete", "sync"]
    search_limit: Expression | None = None
    """The most documents to give. By default the input `search-limit`, else 10."""
    search_sorters: list[Any] | Expression | None = None
    """The order, such as `[updated, -1]`. By default, that of insertion."""
    search_vector: Flag | None = None
    """Search by meaning, for the input `search-query`."""
    search_hybrid: Flag | None = None
    """Search by meaning and by words together, for the input `search-query`."""
    rerank: Flag | None = None
    """Have a model read the best matches beside the query, and order them."""
    rerank_model: str | None = None
    """By default the setting `rerank-model`."""
    threshold_docs: Expression | None = None
    """The most documents that a search for a query gives. By default 5."""
    threshold_similarity: Expression | None = None
    """The lowest cosine similarity to accept. By default 0.01."""
    embed_vector: Flag | None = None
    """Embed what is written, so that it can be found by meaning. By default only a `sync` does."""
    embed_selector: Expression | None = None
    """The text to embed, with `$` as the document's value. By default the whole value."""
    force_update: Flag | None = None
    """Move `updated` even if nothing has changed."""
    ttl: Duration | None = None
    """The documents expire this long after the write."""
    source: Text | None = None
    """For `sync`: a file, a folder or a glob."""
    chunk_size: int | None = None
    """For `sync`: the most characters in a chunk. By default 1000."""
    connector: ConnectorUse | None = None
    """The embedding model, if the task has no `connector`."""

    def problems(self) -> Iterable[Problem]:
        for key, actions in ONLY_FOR.items():
            if getattr(self, key.replace("-", "_")) is not None and self.action not in actions:
                yield Problem("bad-value", f"the action {self.action} takes no `{key}`", "remove it", self.at)
        if self.ttl == 0:
            yield Problem("bad-duration", "`ttl` leaves no time", "remove it, to keep the documents", self.at)
        if (self.rerank or self.rerank_model) and not (self.search_vector or self.search_hybrid):
            yield Problem("missing-key", "only a search for a query is reranked", "add `search-hybrid: true`", self.at)


def value_of(expression: Expression | None, scope: TaskScope, default: Any = None) -> Any:
    value = expression(scope.state, scope) if expression else None
    return default if value is None else value
