"""Documents, and the embeddings kept with them.

A document is a dict of `_id`, `name`, `value`, `metadata`, `created` and `updated` (naive, in UTC), and `title`
if its value has one. All documents of one name are a collection. Filters are MongoDB's, as `filters.py` reads them.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

from flowmill.core.codec import Values
from flowmill.core.problem import Conflict
from flowmill.stores.write import Write

Document = dict[str, Any]
Sort = tuple[tuple[str, int], ...]
"""Paths, each with 1 or -1. Ties, and everything when there is no sort, are in order of insertion."""


class Embedding(NamedTuple):
    model: str
    vector: bytes
    """Float32 numbers."""
    text: str
    selector: str
    """The expression that takes `text` from the value. Empty for the whole value as JSON."""


class Put(NamedTuple):
    """A document to write. One that is replaced keeps its `_id` and `created`, and `metadata` if None is given."""

    name: str
    value: Any
    metadata: Values | None = None
    replaces: Literal["nothing", "same-metadata", "same-content"] | Values = "nothing"
    """The first document of this name with equal metadata, or equal metadata and value; or a filter's first match."""
    force: bool = False
    """Move `updated` even if nothing else changes."""
    embedding: Embedding | None = None
    """Without one, a change of value marks the document's embedding as stale."""


class Space(NamedTuple):
    """A collection's vectors under one model. An id is never used twice."""

    id: str
    name: str
    model: str
    size: int


class Collection(NamedTuple):
    name: str
    documents: int
    embedded: int
    model: str | None


class Source(NamedTuple):
    """What a document's embedding was made from, and the document's value now."""

    number: int
    name: str
    value: Any
    text: str
    selector: str


class Change(NamedTuple):
    sequence: int
    number: int
    vector: bytes | None
    """None if the document has left the space."""


class EmbeddingStore(Protocol):
    """A vector index knows a document by its number, a positive integer."""

    async def spaces(self, names: Sequence[str] | None) -> list[Space]:
        """The spaces in use by these collections, or by all."""

    async def known(self, space: Space, texts: Sequence[str]) -> dict[str, bytes]:
        """The vectors that the space already has for any of these texts."""

    async def texts(self, numbers: Sequence[int]) -> dict[int, str]:
        """The text that each of these documents was last embedded by."""

    async def head(self, space: Space) -> int:
        """The sequence number of the space's last change."""

    async def changes(self, space: Space, after: int, limit: int) -> list[Change]:
        """Each document's latest change, in sequence, if it is later than `after`."""

    async def current(self, space: Space, numbers: Sequence[int], position: int) -> set[int]:
        """Those of these documents whose vector is not stale, and has not changed since sequence `position`."""

    async def stale(self, names: Sequence[str] | None, after: int, limit: int) -> list[Source]:
        """Documents numbered above `after` whose value has changed since they were embedded, in order."""

    def refreshing(self, fresh: Sequence[tuple[Source, Embedding]]) -> Write[None]:
        """Replace stale embeddings, except where the document has changed again."""

    async def unmoved(self, name: str, model: str, after: int, limit: int) -> list[Source]:
        """Embedded documents numbered above `after` whose text has no vector in the next space, in order."""

    async def moved(self, name: str, model: str) -> int:
        """How many vectors the next space has."""

    def moving(self, name: str, model: str, vectors: Sequence[tuple[Source, bytes]]) -> Write[None]:
        """Add to the collection's next space, which searches do not see. One begun for another model is dropped."""

    def switching(self, name: str, model: str) -> Write[bool]:
        """Put the next space in use and drop the old one. False, with no change, if anything is still unmoved."""


class DocumentStore(Protocol):
    @property
    def embeddings(self) -> EmbeddingStore: ...

    async def find(self, filters: Values, sort: Sort = (), limit: int | None = None, offset: int = 0) -> list[Document]:
        """The documents that match."""

    async def count(self, filters: Values) -> int: ...

    async def numbers(self, filters: Values, most: int | None = None) -> list[int] | None:
        """The numbers of the documents that match, in any order. May be None if there are more than `most`."""

    async def among(self, numbers: Sequence[int], filters: Values, limit: int) -> dict[int, Document]:
        """The first `limit` of these documents that match, in the order given."""

    async def collections(self) -> list[Collection]:
        """In order of name."""

    def putting(self, puts: Sequence[Put]) -> Write[list[Document]]:
        """Gives a document for each put. Fails with `other_model` if an embedding does not fit its collection."""

    def deleting(self, filters: Values) -> Write[list[Document]]:
        """Gives the documents deleted. A collection left with no embeddings forgets its model."""


def other_model(space: Space, model: str, size: int | None = None) -> Conflict:
    from shlex import quote

    offered = f"{model} ({size} dimensions)" if size else model
    cause = f"the documents named {space.name!r} are embedded with {space.model} ({space.size} dimensions)"
    fix = f"use {space.model}, or run `flowmill documents reindex {quote(space.name)} --model {quote(model)}`"
    return Conflict("embedding-model-changed", f"{cause}, which cannot be compared with {offered}", fix)
