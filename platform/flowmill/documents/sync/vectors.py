"""Vectors that are paid for wait on a shelf until their file is written, so that a crash loses none."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from flowmill.documents.texts import Embedder
from flowmill.stores.document_rules import text_digest
from flowmill.stores.documents import Space
from flowmill.stores.store import Store
from flowmill.stores.write import Write

Commit = Callable[[Write[Any]], Awaitable[Any]]

SLICE = 64  # texts that providers take in one request
AT_ONCE = 4


class PaidVectors:
    def __init__(self, store: Store, shelf: str, commit: Commit) -> None:
        self._store, self._shelf, self._commit = store, store.shelf(shelf), commit
        self._held: dict[str, bytes] = {}
        self.bought = 0

    async def load(self) -> None:
        self._held = await self._shelf.items()

    async def vectors(self, embedder: Embedder, texts: Sequence[str], space: Space | None) -> list[bytes]:
        known = await self._store.documents.embeddings.known(space, texts) if space else {}
        keys = {text: _key(embedder.model, text) for text in texts if text not in known}
        # By length, since a local model pads each batch to its longest text.
        wanted = sorted((text for text, key in keys.items() if key not in self._held), key=len)
        slices = [wanted[start : start + SLICE] for start in range(0, len(wanted), SLICE)]

        async def buy() -> None:
            try:
                while slices:
                    some = slices.pop()
                    bought = dict(zip(map(keys.__getitem__, some), await embedder.vectors(some, None), strict=True))
                    await self._commit(self._store.together(*(self._shelf.putting(*each) for each in bought.items())))
                    self._held.update(bought)
                    self.bought += len(some)
            finally:
                slices.clear()

        # After a failure, the requests under way are still waited for and kept.
        for outcome in await asyncio.gather(*(buy() for _ in slices[:AT_ONCE]), return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
        return [known.get(text) or self._held[keys[text]] for text in texts]

    def releasing(self, model: str, texts: Iterable[str]) -> list[Write[bool]]:
        """To commit with the documents that take the vectors."""
        return self._dropping(_key(model, text) for text in texts)

    def clearing(self) -> list[Write[bool]]:
        return self._dropping(list(self._held))

    def _dropping(self, keys: Iterable[str]) -> list[Write[bool]]:
        return [self._shelf.deleting(key) for key in keys if self._held.pop(key, None)]


def _key(model: str, text: str) -> str:
    return text_digest(f"{model}\n{text}")
