"""Documents that expire. Every read first deletes those that are due, so no filter, count or index ever meets one."""

import time
from collections.abc import Sequence

from flowmill.stores.documents import Document
from flowmill.stores.store import Store
from flowmill.stores.write import Steps, Write

AT_ONCE = 500


class Expiry:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._queue = store.shelf("document expiry")
        """Each key is a time and an id, so the first is the next to expire."""
        self._places = store.shelf("document expiry by id")
        """A document's key in the queue."""
        self._is_used = False

    async def sweep(self) -> bool:
        """Says whether any document may yet expire."""
        while first := await self._queue.first(1):
            if first[0] > (now := _moment(0)):
                return True
            due = [key for key in await self._queue.first(AT_ONCE) if key < now]
            await self._store.commit(self._deleting(due))
        return self._is_used  # a write of ours may be on its way to the store

    def setting(self, write: Write[list[Document]], ttl: float | None) -> Write[list[Document]]:
        """The documents that `write` gives expire after `ttl` seconds, or with None never."""
        self._is_used |= ttl is not None
        moment, together = None if ttl is None else _moment(ttl), self._store.together

        def steps() -> Steps[list[Document]]:
            written: list[Document] = yield write
            ids = list(dict.fromkeys(document["_id"] for document in written))
            places = yield together(*(self._places.updating(id_, lambda place: place) for id_ in ids))
            changes: list[Write[None] | Write[bool]] = []
            for id_, place in zip(ids, places, strict=True):
                if place:
                    changes += [self._queue.deleting(place.decode()), self._places.deleting(id_)]
                if moment:
                    key = f"{moment} {id_}"
                    changes += [self._queue.putting(key, b"-"), self._places.putting(id_, key.encode())]
            yield together(*changes)
            return written

        return self._store.composing(steps, slow=write.slow)

    def _deleting(self, keys: Sequence[str]) -> Write[None]:
        def steps() -> Steps[None]:
            were_there = yield self._store.together(*map(self._queue.deleting, keys))
            # The others have been written again, or swept by another process.
            if ids := [key.split()[1] for key, was_there in zip(keys, were_there, strict=True) if was_there]:
                documents = self._store.documents.deleting({"_id": {"$in": ids}})
                yield self._store.together(documents, *map(self._places.deleting, ids))

        return self._store.composing(steps, slow=len(keys) > 20)


def _moment(seconds: float) -> str:
    """So many seconds from now, as text that sorts by time."""
    return f"{time.time() + seconds:019.6f}"
