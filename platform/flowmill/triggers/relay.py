"""Tells triggers of the states that runs have entered: `after` and Flow triggers fire, `stopAfter` switches off."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from flowmill.core.problem import FlowmillError
from flowmill.core.run import Run
from flowmill.engine.engine import Engine
from flowmill.triggers.clock import Clock
from flowmill.triggers.events import Events
from flowmill.triggers.lead import Lead
from flowmill.triggers.outbox import Outbox

if TYPE_CHECKING:
    from flowmill.triggers.events import EventServices
    from flowmill.triggers.listeners import Listeners

BEAT = 200
AFTER_FAULT = 1000
AT_ONCE = 100

log = logging.getLogger("flowmill")


class Relay:
    """One process of a home does this at a time. A change leaves the outbox once all that it starts is on disk."""

    def __init__(self, services: "EventServices", engine: Engine, outbox: Outbox) -> None:
        self._services, self._engine, self._outbox = services, engine, outbox
        self._events = Events(services, engine)
        self._lead = Lead(services.settings, "relay")
        self._alarm = asyncio.Event()
        self._turn = asyncio.Lock()
        self._listeners: Listeners | None = None
        self._version = -1

    @asynccontextmanager
    async def working(self) -> AsyncIterator["Relay"]:
        self._engine.observers.append(self._run_ended)
        task = asyncio.create_task(self._work())
        try:
            yield self
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            self._engine.observers.remove(self._run_ended)
            self._lead.give_up()

    async def pass_on(self) -> int:
        """Deals with what is in the outbox, as far as the queue has room. Gives how many changes that was."""
        async with self._turn:
            store, done = self._services.store, 0
            changes = await self._outbox.changes() if self._lead.take() else []
            listeners = await self._current(needed=bool(changes))
            while listeners and done < len(changes) and self._events.room():
                some = changes[done : done + AT_ONCE]
                writes = await listeners.hear(some)
                await store.commit(store.together(*writes, *map(self._outbox.removing, some)))
                done += len(some)
            return done

    async def _current(self, *, needed: bool) -> "Listeners | None":
        """The flow format is not imported until there is a change to hear of."""
        await self._outbox.refresh()
        if self._listeners is None and needed:
            from flowmill.triggers.listeners import Listeners

            self._listeners = Listeners(self._events)
        if self._listeners and (version := await self._services.store.definitions.version()) != self._version:
            self._outbox.wanted = version, await self._listeners.reload()
            self._version = version
        return self._listeners

    def _run_ended(self, run: Run) -> None:
        """Only spares the wait for the next beat, which finds the runs of other processes too."""
        if run.name in self._outbox.followed[1] or (run.kind == "flow" and self._outbox.wanted[1]):
            self._alarm.set()

    async def _work(self) -> None:
        fault = ""
        while True:
            self._alarm.clear()
            try:
                await self.pass_on()
                fault = ""
            except Exception as error:
                if str(error) != fault:
                    log.error(
                        "Triggers that follow runs are held up: %s",
                        error,
                        exc_info=not isinstance(error, FlowmillError),
                    )
                fault = str(error)
            await Clock().wait(AFTER_FAULT if fault else BEAT, self._alarm)
