"""A flow's polling trigger on a broker: one run for all the messages that have gathered, which it gets as a file."""

import asyncio
import shutil

from flowmill.connectors.brokers import Address, Delivery
from flowmill.core.codec import Values, decode, encode
from flowmill.core.ids import new_id
from flowmill.core.problem import FlowmillError
from flowmill.core.run import run_folder
from flowmill.formats.flow.specs import Flow
from flowmill.formats.flow.storage import Storage
from flowmill.formats.flow.triggers_realtime import BrokerPoll
from flowmill.triggers.events import Events
from flowmill.triggers.schedule import Schedule
from flowmill.triggers.streams_listener import Listener

MOST_REMEMBERED = 5
"""Runs whose messages may never have been acknowledged."""


class PollingListener(Listener):
    def __init__(self, trigger: Schedule, events: Events, flow: Flow, source: BrokerPoll) -> None:
        super().__init__(trigger, events)
        self._flow, self._source = flow, source
        self._shelf = events.services.store.shelf("polled messages")

    async def listen(self) -> None:
        """Looks once, when its last run has ended, and returns after `interval`."""
        source, events = self._source, self.events
        await events.await_turn(self.trigger, source.interval, overlap=False)
        address, credentials = await source.place(events.context(self.trigger))
        brokers, key = events.services.brokers, f"{self.trigger.key} {address}"
        async with brokers.reading(address, credentials, self.trigger.key, source.most) as line:
            if deliveries := await line.gather(source.most, source.max_duration):
                async with self.handing_over:
                    # After a crash the same messages come in other company, so a run's are noted before it is made.
                    earlier = await self._unacknowledged(key)
                    rows, ids = await self._rows(address, deliveries, {id for run in earlier for id in run["ids"]})
                    run_id = events.run_id(self.trigger, event_id := new_id())
                    await self._shelf.put(key, encode([*earlier, {"run": run_id, "ids": ids}]))
                    if not rows or await self._start(run_id, event_id, rows):
                        await line.acknowledge(deliveries)
                        await self._shelf.put(key, encode(earlier))
        await self.went_well()
        await asyncio.sleep(source.interval)

    async def _unacknowledged(self, key: str) -> list[Values]:
        noted = decode(await self._shelf.get(key) or encode([]))
        return [each for each in noted if await self.events.services.store.runs.get(each["run"])][-MOST_REMEMBERED:]

    async def _rows(
        self, address: Address, deliveries: list[Delivery], seen: set[str]
    ) -> tuple[list[Values], list[str]]:
        """Of those that are new, with their ids. A bad one gets a failed run of its own."""
        rows, ids = [], []
        for delivery in deliveries:
            if (id := delivery.message.id) and id in seen:
                continue
            seen.add(id)
            ids.append(id)
            try:
                rows.append(self._source.event(delivery))
            except FlowmillError:
                await self.fire(address, self._source.event, delivery)
        return rows, ids

    async def _start(self, run_id: str, event_id: str, rows: list[Values]) -> bool:
        """False if the trigger's conditions do not hold. The messages then stay with the broker until they do."""
        settings = self.events.services.settings
        uri = await Storage(settings, self._flow.namespace, self._flow.id, run_id, run_id).put_rows(
            "messages.ion", rows
        )
        if started := await self.events.fire(self.trigger, self._source.outputs(len(rows), uri), event_id):
            await self.events.note_last(self.trigger, [started])
            return True
        await asyncio.to_thread(shutil.rmtree, run_folder(settings.home, run_id), ignore_errors=True)
        return False
