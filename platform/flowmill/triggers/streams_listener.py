"""Turns one trigger's messages into runs. A message is acknowledged only once its run is committed."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from flowmill.connectors.brokers import Address, Delivery, credential_names, parse_address
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Problem
from flowmill.formats.flow.triggers_realtime import Place
from flowmill.triggers.events import Events, Started
from flowmill.triggers.schedule import Schedule

AT_ONCE = 250
"""Messages whose runs share a commit."""
WAIT_SECONDS = 2.0
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 30.0
STOP_SECONDS = 5.0

Reader = Callable[[Delivery], Values]

log = logging.getLogger("flowmill")


class Listener:
    def __init__(self, trigger: Schedule, events: Events) -> None:
        self.trigger = trigger
        self.events = events
        self.handing_over = asyncio.Lock()
        """Held from a commit to its acknowledgement. A stop in between would repeat the messages that have no id."""
        self._pause = FIRST_PAUSE
        self._is_well = False
        self._task = asyncio.create_task(self._keep_listening())

    async def stop(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.handing_over.acquire(), STOP_SECONDS)
        while not self._task.done():  # a driver may take a cancellation for its own
            self._task.cancel()
            await asyncio.wait([self._task], timeout=STOP_SECONDS)

    async def listen(self) -> None:
        """It is called again whenever it ends: after a fault, with a pause that grows."""
        address, credentials, read = await self._source_of_messages()
        async with self.events.services.brokers.reading(address, credentials, self.trigger.key) as line:
            while True:
                deliveries = await line.receive(await self._room(), WAIT_SECONDS if self._is_well else 0.1)
                async with self.handing_over:
                    done: list[Started | None] = []
                    try:
                        await self._fire_all(partial(self.fire, address, read), deliveries, done)
                    finally:
                        await line.acknowledge(deliveries[: len(done)])
                    await self.events.note_last(self.trigger, done)
                await self.went_well()

    async def _room(self) -> int:
        """How many runs the engine can take, once it can take any. Until then, messages wait at their broker."""
        while not (room := self.events.room()):
            await asyncio.sleep(0.02)
        return min(AT_ONCE, room)

    async def fire(self, address: Address, read: Reader, delivery: Delivery) -> Started | None:
        try:
            event, refusal = read(delivery), None
        except FlowmillError as error:
            event, refusal = delivery.trace(), error.problem
        # With the address, since two queues may count alike and an edit may lead from one to the other.
        event_id = f"{address} {delivery.message.id}" if delivery.message.id else None
        return await self.events.fire(self.trigger, event, event_id, refusal=refusal)

    async def went_well(self) -> None:
        if not self._is_well:
            await self.events.note(self.trigger, None)
            self._is_well, self._pause = True, FIRST_PAUSE

    async def _fire_all(
        self,
        fire: Callable[[Delivery], Awaitable[Started | None]],
        deliveries: list[Delivery],
        done: list[Started | None],
    ) -> None:
        """Adds to `done` what came of the first so many, which may be acknowledged.

        Runs that take turns in a lane are made one by one, to keep their messages' order. Once a run is seen to have
        no lane, the rest are made together and share their commits.
        """
        for delivery in deliveries:
            done.append(started := await fire(delivery))
            run = started and await self.events.services.store.runs.get(started.run)
            if run and not run.lane and not run.error:
                break
        for result in await asyncio.gather(*map(fire, deliveries[len(done) :]), return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            done.append(result)

    async def _keep_listening(self) -> None:
        while not self._task.cancelling():
            try:
                await self.listen()
            except FlowmillError as error:
                await self._went_wrong(error.problem)
            except Exception as error:
                log.exception("The listener %s failed, and will start again", self.trigger.name)
                await self._went_wrong(Problem("listener-failed", repr(error)[:300], "see the server's log"))

    async def _went_wrong(self, problem: Problem) -> None:
        if self._task.cancelling():  # a driver has made a fault of its being stopped
            return
        self._is_well = False
        with suppress(FlowmillError):  # the store may be what is down
            await self.events.note(self.trigger, problem)
        await asyncio.sleep(self._pause * random.uniform(0.5, 1))
        self._pause = min(2 * self._pause, LONGEST_PAUSE)

    async def _source_of_messages(self) -> tuple[Address, Values, Reader]:
        trigger, events = self.trigger, self.events
        if trigger.trigger and isinstance(source := trigger.trigger[1], Place):
            return *await source.place(events.context(trigger)), source.event
        assert trigger.written
        address = parse_address(trigger.written[1].listen or "")
        entries = [await events.variables(trigger, name) for name in credential_names(address)]
        return address, next(filter(None, entries), {}), partial(_job_event, address.options.get("format") == "text")


def _job_event(as_text: bool, delivery: Delivery) -> Values:
    message = delivery.message
    body = message.text() if as_text else message.json()
    return {"body": body, "id": message.id, "topic": delivery.topic, "key": message.key, "headers": {**message.headers}}
