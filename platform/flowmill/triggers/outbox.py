"""The states that runs have entered, kept until the triggers that listen for them have been told."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from flowmill.core.codec import decode, encode
from flowmill.core.definition import Kind
from flowmill.core.run import Run, State
from flowmill.stores.store import Store
from flowmill.stores.write import Write

OWNERS: tuple[Kind, ...] = ("agent", "flow", "skill", "workflow")
"""The kinds that may have jobs or triggers."""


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
        self.followed: tuple[int, frozenset[str]] = (-1, frozenset())
        """Likewise, the definitions whose ends are waited for by name."""
        self._store = store
        self._shelf = store.shelf("flow changes")
        self._last = 0

    async def refresh(self) -> None:
        """Find out whose ends nobody waits for, so that their runs write no note."""
        definitions = self._store.definitions
        if (version := await definitions.version()) != self.followed[0]:
            bodies = [each.body for kind in OWNERS for each in await definitions.current(kind)]
            lists = [body[key] for body in bodies for key in ("jobs", "triggers") if key in body]
            self.followed = version, frozenset(names_followed(lists))

    def noting(self, run: Run) -> Write[Any] | None:
        """For `Engine.witness`."""
        is_followed = run.state.finished and (run.version > self.followed[0] or run.name in self.followed[1])
        if run.kind != "flow":
            return self._note(run, run.state.name) if is_followed else None
        if run.state is State.QUEUED and run.started:
            return None
        from flowmill.formats.flow.execution import state_of

        (version, states), state = self.wanted, state_of(run)
        return self._note(run, state) if is_followed or run.version > version or state in states else None

    def _note(self, run: Run, state: str) -> Write[None]:
        self._last = max(self._last + 1, time.time_ns())
        return self._shelf.putting(f"{self._last:020}-{run.id}", encode([run.id, state, run.restarts, time.time()]))

    async def changes(self) -> list[Change]:
        """Oldest first."""
        return [Change(key, *decode(data)) for key, data in (await self._shelf.items()).items()]

    def removing(self, change: Change) -> Write[bool]:
        return self._shelf.deleting(change.key)


def names_followed(written: Any, is_name: bool = False) -> Iterator[str]:
    """In the YAML of jobs or triggers, which is not compiled for this: every `flowmill run` asks."""
    if isinstance(written, dict):
        for key, value in written.items():
            yield from names_followed(value, key in ("after", "workflows", "flowId"))
    elif isinstance(written, list):
        for item in written:
            yield from names_followed(item, is_name)
    elif is_name:
        yield str(written)
