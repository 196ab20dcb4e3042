"""The states that flows' runs have entered, kept until the triggers that listen for them have been told."""

import time
from typing import Any, NamedTuple

from flowmill.core.codec import decode, encode
from flowmill.core.run import Run, State
from flowmill.stores.store import Store
from flowmill.stores.write import Write


class Change(NamedTuple):
    key: str
    run: str
    state: str
    """By the flow format's name."""
    restarts: int
    time: float


class Outbox:
    """A note shares the commit that stores the state, so that no crash comes between the two."""

    def __init__(self, store: Store) -> None:
        self.wanted: tuple[int, frozenset[str]] = (-1, frozenset())
        """A version of the catalog, and the states that its triggers listen for. Of a later one, all are noted."""
        self._store = store
        self._shelf = store.shelf("flow changes")
        self._last = 0

    def noting(self, run: Run) -> Write[Any] | None:
        """For `Engine.witness`."""
        if run.kind != "flow" or (run.state is State.QUEUED and run.started):
            return None
        from flowmill.formats.flow.execution import state_of

        (version, states), state = self.wanted, state_of(run)
        if run.version <= version and state not in states:
            return None
        self._last = max(self._last + 1, time.time_ns())
        return self._shelf.putting(f"{self._last:020}-{run.id}", encode([run.id, state, run.restarts, time.time()]))

    async def changes(self) -> list[Change]:
        """Oldest first."""
        return [Change(key, *decode(data)) for key, data in (await self._shelf.items()).items()]

    def removing(self, change: Change) -> Write[bool]:
        return self._shelf.deleting(change.key)
