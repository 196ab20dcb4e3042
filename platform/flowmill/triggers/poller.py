"""Polls for every trigger that is on, and starts one run for each thing that is found."""

import asyncio
import logging
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from flowmill.core.codec import Values, decode, encode
from flowmill.core.ids import digest, new_id
from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.run import run_folder
from flowmill.triggers.events import Events
from flowmill.triggers.lead import Lead
from flowmill.triggers.looks import Found, Look, interval_of, look_for
from flowmill.triggers.schedule import Schedule

BEAT = 0.2
LONGEST_BACKOFF = 900.0
SETTLING = 1.0
"""Seconds for which a new file must stay as it is, since it may still be being written."""
MOST_FILES = 10_000
"""For one run."""

log = logging.getLogger("flowmill")


class Owed(NamedTuple):
    """An event that was found. It is stored before its run starts, so that a crash neither loses nor doubles it."""

    id: str
    event: Values
    files: list[Values]


class Overtaken(Exception):
    """Another server has polled since this one read what was seen, as when the duty passes in mid-look."""


class Poller:
    """One process of a home does this at a time."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self._lead = Lead(events.services.settings, "poller")
        self._polls: dict[str, tuple[Schedule, asyncio.Task[None]]] = {}

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._work())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            await self._follow({})
            self._lead.give_up()

    async def _work(self) -> None:
        while True:
            with suppress(Exception):  # the scheduler reads the same catalog, and reports what is wrong
                triggers = await self._events.current("poll") if self._lead.take() else []
                await self._follow({each.key: each for each in triggers})
            await asyncio.sleep(BEAT)

    async def _follow(self, triggers: dict[str, Schedule]) -> None:
        stale = [key for key, (trigger, _) in self._polls.items() if triggers.get(key) is not trigger]
        tasks = [self._polls.pop(key)[1] for key in stale]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for key in triggers.keys() - self._polls.keys():
            self._polls[key] = triggers[key], asyncio.create_task(Poll(self._events, triggers[key]).repeat())


class Poll:
    def __init__(self, events: Events, trigger: Schedule) -> None:
        self._events, self._trigger, self._interval = events, trigger, interval_of(trigger)
        self._store, self._redactor = events.services.store, events.services.secrets.redactor
        self._shelf = self._store.shelf("polls")
        self._stored: bytes | None = None

    async def repeat(self) -> None:
        wait = self._interval
        while True:
            try:
                with suppress(Overtaken):
                    await self.turn()
                wait, problem = self._interval, None
            except Exception as error:
                wait = max(self._interval, min(wait * 2, LONGEST_BACKOFF))
                problem = error.problem if isinstance(error, FlowmillError) else _unexpected(error)
            with suppress(FlowmillError):
                await self._events.note(self._trigger, problem)
            await asyncio.sleep(wait)

    async def turn(self) -> None:
        """What was seen is kept as digests: that of the last result, or one for each file that is still there."""
        stored = self._stored = await self._shelf.get(self._trigger.key)
        seen, owed = decode(self._redactor.unseal(stored)) if stored else (set(), None)
        if owed:
            return await self._settle(seen, Owed(*owed))
        await self._events.await_turn(self._trigger, self._interval, overlap=self._trigger.overlap)
        look, kept = await look_for(self._events, self._trigger, event_id := new_id()), False
        try:
            now_seen, owed = await self._choose(look, await look.find(), seen, event_id)
            if owed:
                kept = True  # a commit that seems to fail may have been made
                await self._save(now_seen, owed)
                await self._settle(now_seen, owed)
            elif now_seen != seen:
                await self._save(now_seen)
        finally:
            if not kept:
                shutil.rmtree(run_folder(self._events.services.settings.home, look.run.id), ignore_errors=True)

    async def _choose(self, look: Look, found: Found, seen: set[str], event_id: str) -> tuple[set[str], Owed | None]:
        """What has been seen once this look is dealt with, and its event if it has one."""
        event, files = found.event, list[Values]()
        if found.files is not None:
            listed = _by_digest(found.files)
            seen, new = seen & listed.keys(), {}
            if len(seen) < len(listed):
                await asyncio.sleep(min(self._interval, SETTLING))
                again = _by_digest((await look.find()).files or [])
                new = {key: listed[key] for key in [k for k in listed if k in again and k not in seen][:MOST_FILES]}
            files, marks = list(new.values()), seen | new.keys()
            event = await look.fetch(files) if files else None
        elif event is None:
            seen = marks = set()
        else:
            marks = set() if found.news is None else {digest(encode(found.news))}
            event = None if marks and marks == seen else event
        if event is None or not await self._events.firing(self._trigger, event).is_wanted():
            return seen, None
        return marks, Owed(event_id, event, files)

    async def _settle(self, seen: set[str], owed: Owed) -> None:
        events, trigger = self._events, self._trigger
        started = await events.fire(trigger, owed.event, owed.id, checked=True)
        assert started
        await events.ledger.note_fired(trigger.key, started.run, is_well=True)  # also after a crash, if it is not new
        if owed.files and not started.refusal and await (await look_for(events, trigger, owed.id)).clear(owed.files):
            seen = seen - _by_digest(owed.files).keys()  # one that is put there again is new
        await self._save(seen)

    async def _save(self, seen: set[str], owed: Owed | None = None) -> None:
        read, new = self._stored, self._redactor.seal(encode([seen, owed and list(owed)]))

        def unless_overtaken(old: bytes | None) -> bytes:
            if old != read:
                raise Overtaken
            return new

        await self._store.commit(self._shelf.updating(self._trigger.key, unless_overtaken))
        self._stored = new


def _by_digest(files: list[Values]) -> dict[str, Values]:
    return {digest(encode([file["url"], file["version"]])): file for file in files}


def _unexpected(error: Exception) -> Problem:
    log.error("A poll failed, and will be tried again", exc_info=error)
    return Problem("internal-error", f"the poll failed with {type(error).__name__}", "see the server's log")
