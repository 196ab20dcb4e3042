"""What a vector index promises. It is a cache of one space, which catches up from the store's changes."""

from collections.abc import Sequence
from typing import Protocol

from flowmill.stores.documents import Space

Hit = tuple[int, float]
"""A document's number and its cosine similarity."""

BREADTH = 128  # the fewest candidates that a walk of the graph keeps


class VectorIndex(Protocol):
    @property
    def position(self) -> int:
        """It holds every change up to this sequence number."""

    async def nearest(self, vector: bytes, limit: int, among: Sequence[int] | None = None) -> list[Hit]:
        """Best first. Exact if `among` is given or no graph has been built."""

    async def optimize(self) -> None:
        """Do now whatever this process can do to make searches quicker."""


class VectorIndexes(Protocol):
    async def of(self, space: Space) -> VectorIndex:
        """With every change that was committed before the call. Indexes of spaces that have gone are removed."""

    async def close(self) -> None: ...
