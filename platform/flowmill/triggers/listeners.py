"""Decides what the states that runs have entered mean for the triggers in the catalog."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from flowmill.core.codec import Values, decode, encode
from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.core.run import Run
from flowmill.formats.flow.execution import TRIGGER
from flowmill.formats.flow.triggers import FlowListener
from flowmill.stores.write import Write
from flowmill.triggers.events import Events, Held, Started
from flowmill.triggers.following import Heard, follower
from flowmill.triggers.outbox import Change
from flowmill.triggers.schedule import Schedule
from flowmill.triggers.upstream import UpstreamRun, inherited_by

T = TypeVar("T")

log = logging.getLogger("flowmill")


class Listeners:
    def __init__(self, events: Events) -> None:
        self._events, self._services, self._store = events, events.services, events.services.store
        self._windows = self._store.shelf("flow trigger windows")
        self._stopping: dict[tuple[str, str], list[str]] = {}

    async def reload(self) -> frozenset[str]:
        """Gives the states that any flow's trigger cares for."""
        states, stopping = set[str](), defaultdict[tuple[str, str], list[str]](list)
        for flow, trigger in (each.trigger for each in await self._events.declared() if each.trigger):
            states.update(trigger.stop_after, trigger.states if isinstance(trigger, FlowListener) else ())
            for state in trigger.stop_after:
                stopping[flow.name, state].append(trigger.id)
        self._stopping = dict(stopping)
        return frozenset(states)

    async def hear(self, changes: list[Change]) -> list[Write[Any]]:
        """Starts what is due. Until the writes that it gives are committed, hearing them again starts nothing new."""
        memories: dict[str, Values] = {}
        due: dict[str, tuple[Schedule, list[tuple[Run, Heard]]]] = {}
        for change in changes:
            if (run := await self._store.runs.get(change.run)) is None:
                continue
            with _passing_over(run, run.name):
                await self._stop_after(run, change)
            upstream = UpstreamRun(run, change.state, self._services)
            for trigger in await self._events.current("after", round(change.time * 1000)):
                with _passing_over(run, trigger.name):
                    if heard := await self._heard(trigger, change, upstream, memories):
                        due.setdefault(trigger.key, (trigger, []))[1].append((run, heard))
            await asyncio.sleep(0)
        await _all(self._start_all(*each) for each in due.values())
        return [self._windows.putting(key, encode(memory)) for key, memory in memories.items()]

    async def _stop_after(self, run: Run, change: Change) -> None:
        if ids := self._stopping.get((run.name, change.state)):
            trigger = ((await inherited_by(run.id, self._services)).get(TRIGGER) or {}).get("id")
            if trigger in ids:
                log.warning("The trigger %s/%s is switched off: run %s is %s", run.name, trigger, run.id, change.state)
                await self._events.ledger.toggle(run.name, trigger, enabled=False)

    async def _heard(
        self, trigger: Schedule, change: Change, upstream: UpstreamRun, memories: dict[str, Values]
    ) -> Heard | None:
        following, key = follower(trigger, change, upstream, self._events), trigger.key
        if not (following.fits() and await self._was_there(trigger, upstream.run, change.time)):
            return None
        may_follow = await self._services.teams.may_follow(trigger.kind, trigger.owner, upstream.run)
        if not may_follow or trigger.target in await upstream.chain():
            return None
        memory: Values = memories[key] if key in memories else decode(await self._windows.get(key) or encode({}))
        try:
            heard = await following.heard(memory)
        finally:
            if memory:
                memories[key] = memory
        if heard:
            memory.clear()
        return heard

    async def _start_all(self, trigger: Schedule, due: list[tuple[Run, Heard]]) -> None:
        """Together, to share commits, unless they are to take turns in the order of their events."""
        starts = (self._start(trigger, *each) for each in due)
        await self._events.note_last(trigger, await _all(starts) if trigger.overlap else [await one for one in starts])

    async def _start(self, trigger: Schedule, cause: Run, heard: Heard) -> Started | None:
        events = self._events
        with suppress(Held), _passing_over(cause, trigger.name):  # the trigger shows why it is held
            if trigger.trigger:
                return await events.start(trigger, heard.event, heard.id, more=heard.more, checked=True)
            try:
                return await events.fire(trigger, heard.event, heard.id, more=heard.more)
            except Held as held:  # waiting for the repair would hold up every other trigger
                return await events.fire(trigger, heard.event, heard.id, more=heard.more, refusal=held.problem)
        return None

    async def _was_there(self, trigger: Schedule, run: Run, moment: float) -> bool:
        """A new trigger has no past, though changes may have waited long for a server."""
        declared = trigger.trigger or trigger.written
        assert declared
        if declared[0].definition.saved <= moment:
            return True
        revisions = await self._store.definitions.revisions(trigger.kind, trigger.owner)
        then = [each for each in revisions if each.saved <= moment][-1:]
        # Times tell nothing once the clock has been set back, but the run's version of the catalog still does.
        then += filter(None, [await self._store.definitions.get(trigger.kind, trigger.owner, run.version)])
        listed, name = ("triggers", "id") if trigger.trigger else ("jobs", "name")
        return any(str(job.get(name)) == trigger.job for each in then for job in each.body.get(listed) or ())


async def _all(works: Iterable[Awaitable[T]]) -> list[T]:
    """A fault is raised only once all have ended, so that none is still starting a run at the next try."""
    results = []
    for outcome in await asyncio.gather(*works, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results


@contextmanager
def _passing_over(run: Run, trigger: str) -> Iterator[None]:
    """One trigger's mistake must not hold up the others. A passing fault holds up all, and loses nothing."""
    try:
        yield
    except Unavailable:
        raise
    except FlowmillError as error:
        log.warning("The trigger of %s passes over run %s: %s", trigger, run.id, error)
