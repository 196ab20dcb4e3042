"""Keeps the roster in the store, and a copy of it for as long as no process changes it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from flowmill.access.roster import EMPTY, Grant, Person, Roster
from flowmill.core.codec import decode, encode
from flowmill.core.ids import new_id
from flowmill.stores.store import Store
from flowmill.stores.write import Write

STAMP = "stamp"


class Grants:
    def __init__(self, store: Store, people: Callable[[], Awaitable[Mapping[str, Person]]]) -> None:
        self._store = store
        self._grants = store.shelf("grants")
        self._notes = store.shelf("roster")
        self._people = people
        self._loading = asyncio.Lock()
        self._copy: tuple[bytes | None, Roster] | None = None

    async def roster(self) -> Roster:
        stamp = await self._notes.get(STAMP)
        # Callers go on in the order that they came, which is the order of their runs.
        if self._copy is None or self._copy[0] != stamp or self._loading.locked():
            async with self._loading:
                if self._copy is None or self._copy[0] != stamp:
                    grants = {key: _grant(stored) for key, stored in (await self._grants.items()).items()}
                    people = await self._people()
                    self._copy = stamp, Roster(grants, people) if grants or people else EMPTY
        return self._copy[1]

    def changing(self, key: str, change: Callable[[Grant | None], Grant]) -> Write[Any]:
        """`change` must be pure, and may raise."""
        updating = self._grants.updating(key, lambda old: encode(list(change(_grant(old) if old else None))))
        return self.stamped(updating)

    def stamped(self, *writes: Write[Any]) -> Write[Any]:
        """For writes that change the roster."""
        return self._store.together(*writes, self._notes.putting(STAMP, new_id().encode()))


def _grant(stored: bytes) -> Grant:
    return Grant(*decode(stored))
