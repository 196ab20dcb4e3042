"""Decides what the states that runs have entered mean for the triggers of the flows in the catalog."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from flowmill.core.codec import Values, decode, encode
from flowmill.core.ids import derived_id
from flowmill.core.problem import Conflict, FlowmillError, Unavailable
from flowmill.core.run import Origin, Run
from flowmill.engine.active import ActiveRun
from flowmill.engine.engine import Engine
from flowmill.formats.flow.files import flow_of
from flowmill.formats.flow.names import labels_of
from flowmill.formats.flow.services import FlowServices
from flowmill.formats.flow.specs import Flow
from flowmill.formats.flow.triggers import FlowListener, Trigger
from flowmill.formats.flow.triggers_conditions import all_hold
from flowmill.formats.flow.triggers_upstream import HELD, Upstream, Window
from flowmill.stores.write import Write
from flowmill.triggers.firing import Firing, is_on
from flowmill.triggers.ledger import Ledger, trigger_key
from flowmill.triggers.outbox import Change
from flowmill.triggers.upstream import UpstreamRun, trigger_of

FLOW_TRIGGER = Origin("flow trigger")

log = logging.getLogger("flowmill")


class Listeners:
    def __init__(self, services: FlowServices, engine: Engine) -> None:
        self._services, self._engine, self._store = services, engine, services.store
        self._ledger = Ledger(self._store)
        self._windows = self._store.shelf("flow trigger windows")
        self._by_state: dict[str, list[tuple[Flow, FlowListener]]] = {}
        self._stopping: dict[str, list[Trigger]] = {}

    async def reload(self) -> frozenset[str]:
        """Gives the states that any trigger cares for."""
        by_state, stopping = defaultdict(list), defaultdict(list)
        for definition in await self._store.definitions.current("flow"):
            if definition.body.get("triggers"):
                with suppress(FlowmillError):  # `flowmill schedules` shows a flow that no longer reads
                    for trigger in (flow := flow_of(definition)).triggers:
                        if isinstance(trigger, Trigger) and trigger.stop_after:
                            stopping[flow.name].append(trigger)
                        if isinstance(trigger, FlowListener):
                            for state in set(trigger.states):
                                by_state[str(state)].append((flow, trigger))
                await asyncio.sleep(0)
        self._by_state, self._stopping = dict(by_state), dict(stopping)
        return frozenset(by_state).union(*(trigger.stop_after for some in stopping.values() for trigger in some))

    async def hear(self, changes: list[Change]) -> list[Write[Any]]:
        """Starts what is due. Until the writes that it gives are committed, hearing them again starts nothing new."""
        switches, started = await self._ledger.switches(), []
        memories: dict[str, Values] = {}
        for change in changes:
            if (run := await self._store.runs.get(change.run)) is None:
                continue
            with _passing_over(run, run.name):
                if await self._stop_after(run, change):
                    switches = await self._ledger.switches()
            upstream = UpstreamRun(run, change.state, self._services)
            for flow, trigger in self._by_state.get(change.state, ()):
                if is_on(flow, trigger, switches):
                    with _passing_over(run, f"{flow.name}/{trigger.id}"):
                        started.append(await self._fire(flow, trigger, change, upstream, memories))
            await asyncio.sleep(0)
        for active in filter(None, started):
            with suppress(Conflict):
                await active.saved()
        return [self._windows.putting(key, encode(memory)) for key, memory in memories.items()]

    async def _stop_after(self, run: Run, change: Change) -> bool:
        ids = [trigger.id for trigger in self._stopping.get(run.name, ()) if change.state in trigger.stop_after]
        if not ids or (trigger_id := (await trigger_of(run.id, self._services)).get("id")) not in ids:
            return False
        log.warning("The trigger %s/%s is switched off, since run %s is %s", run.name, trigger_id, run.id, change.state)
        await self._ledger.toggle(run.name, trigger_id, enabled=False)
        return True

    async def _fire(
        self, flow: Flow, trigger: FlowListener, change: Change, upstream: UpstreamRun, memories: dict[str, Values]
    ) -> ActiveRun | None:
        # These need no journal, and turn most runs away.
        plain = (each for each in trigger.conditions if isinstance(each, Upstream))
        if not all(each.fits_run(upstream.variables, labels_of(upstream.run)) for each in plain):
            return None
        if not await self._was_there(flow, trigger, change.time) or flow.name in await upstream.chain():
            return None
        pauses = await upstream.pauses_by(change.time) if change.state in ("RUNNING", "PAUSED") else 0
        if change.state == "PAUSED" and not pauses:
            return None
        key = trigger_key(flow.name, trigger.id)
        windows: list[Any] = [each for each in (*trigger.conditions, trigger.preconditions) if isinstance(each, Window)]
        names = await upstream.names(flow)
        memory: Values = memories[key] if key in memories else decode(await self._windows.get(key) or encode({}))
        firing = Firing(flow, trigger, self._services, names["trigger"], {**names, HELD: (change.time, memory)})
        try:
            # Only a run that meets the other conditions counts towards a window, and then towards each of them.
            others = [each for each in trigger.conditions if each not in windows]
            if not await all_hold(others, firing.context) or not all([await w.holds(firing.context) for w in windows]):
                return None
        finally:
            if memory:
                memories[key] = memory
        memory.clear()
        run_id = derived_id("change", key, change.run, change.state, str(change.restarts), str(pauses))
        if run_id in self._engine.active or await self._store.runs.get(run_id):
            return None
        return await firing.start(self._engine, FLOW_TRIGGER, run_id)

    async def _was_there(self, flow: Flow, trigger: Trigger, moment: float) -> bool:
        """A new trigger has no past, though changes may have waited long for a server."""
        if flow.definition.saved <= moment:
            return True
        then = [each for each in await self._store.definitions.revisions("flow", flow.name) if each.saved <= moment]
        return bool(then) and any(str(each.get("id")) == trigger.id for each in then[-1].body.get("triggers") or ())


@contextmanager
def _passing_over(run: Run, trigger: str) -> Iterator[None]:
    """One trigger's mistake must not hold up the others. A passing fault holds up all, and loses nothing."""
    try:
        yield
    except Unavailable:
        raise
    except FlowmillError as error:
        log.warning("The trigger of %s passes over run %s: %s", trigger, run.id, error)
