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
    search_sorters: list[Any] | Expression | None = None
    search_vector: Flag | None = None
    search_hybrid: Flag | None = None
    rerank: Flag | None = None
    rerank_model: str | None = None
    threshold_docs: Expression | None = None
    threshold_similarity: Expression | None = None
    embed_vector: Flag | None = None
    embed_selector: Expression | None = None
    force_update: Flag | None = None
    ttl: Duration | None = None
    source: Text | None = None
    chunk_size: int | None = None
    connector: ConnectorUse | None = None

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
