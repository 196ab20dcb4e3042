"""Keeps one listener at work for each trigger that reads a broker, in one of the processes that share a home."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from flowmill.core.problem import FlowmillError
from flowmill.triggers.events import Events
from flowmill.triggers.lead import Lead
from flowmill.triggers.schedule import Schedule

if TYPE_CHECKING:
    from flowmill.triggers.streams_listener import Listener

LOOK_SECONDS = 0.2

log = logging.getLogger("flowmill")


class Streams:
    def __init__(self, events: Events) -> None:
        self._events = events
        self._lead = Lead(events.services.settings, "listeners")
        self._listeners: dict[str, Listener] = {}

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        leaving = asyncio.Event()
        task = asyncio.create_task(self._follow_until(leaving))
        try:
            yield
        finally:
            leaving.set()
            await task

    async def _follow_until(self, leaving: asyncio.Event) -> None:
        left = asyncio.create_task(leaving.wait())
        try:
            while not left.done():
                try:
                    await self._follow()
                except FlowmillError as error:
                    log.error("%s", error)
                except Exception:
                    log.exception("The listeners could not be brought up to date")
                await asyncio.wait([left], timeout=LOOK_SECONDS)
        finally:
            left.cancel()
            await self._stop(list(self._listeners))
            self._lead.give_up()

    async def _follow(self) -> None:
        """An edit makes a new trigger. The old one's listener has ended before the new one's begins."""
        wanted = {trigger.key: trigger for trigger in await self._events.current("listen")}
        if wanted and not self._lead.take():
            wanted = {}
        await self._stop([key for key, each in self._listeners.items() if wanted.get(key) is not each.trigger])
        for key in wanted.keys() - self._listeners.keys():
            self._listeners[key] = self._listener(wanted[key])

    def _listener(self, trigger: Schedule) -> "Listener":
        from flowmill.formats.flow.triggers_realtime import BrokerPoll
        from flowmill.triggers.streams_listener import Listener
        from flowmill.triggers.streams_poll import PollingListener

        if trigger.trigger and isinstance(source := trigger.trigger[1], BrokerPoll):
            return PollingListener(trigger, self._events, trigger.trigger[0], source)
        return Listener(trigger, self._events)

    async def _stop(self, keys: list[str]) -> None:
        await asyncio.gather(*(self._listeners.pop(key).stop() for key in keys))
