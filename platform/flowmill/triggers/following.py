"""Whether another run's new state is an event for one trigger, by the rules of that trigger's format."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from flowmill.core.codec import Values
from flowmill.core.run import Run
from flowmill.formats.flow.names import labels_of
from flowmill.formats.flow.specs import Flow
from flowmill.formats.flow.triggers import FlowListener
from flowmill.formats.flow.triggers_conditions import all_hold
from flowmill.formats.flow.triggers_upstream import HELD, Upstream, Window
from flowmill.formats.workflow.jobs import After
from flowmill.triggers.events import Events
from flowmill.triggers.firing import Firing
from flowmill.triggers.outbox import Change, names_followed
from flowmill.triggers.schedule import Schedule
from flowmill.triggers.upstream import CHAIN, UpstreamRun


class Heard(NamedTuple):
    """As `Events.fire` takes it."""

    event: Values
    id: str
    more: Values


@dataclass(slots=True)
class Following:
    change: Change
    upstream: UpstreamRun
    events: Events

    def fits(self) -> bool:
        """Needs no journal, and turns most runs away."""
        raise NotImplementedError

    async def heard(self, memory: Values) -> Heard | None:
        """`memory` is the trigger's own, for its window, and is changed in place."""
        raise NotImplementedError

    def _id(self, pauses: int = 0) -> str:
        return f"{self.change.run} {self.change.state} {self.change.restarts} {pauses}"


@dataclass(slots=True)
class JobFollowing(Following):
    after: After
    target: str

    def fits(self) -> bool:
        after, run = self.after, self.upstream.run
        return (
            run.name in after.workflows and self._state in after.states and after.labels.items() <= run.labels.items()
        )

    async def heard(self, memory: Values) -> Heard | None:
        after, change = self.after, self.change
        event = await self._described(self.upstream.run, self._state)
        if any(key not in event["outputs"] or event["outputs"][key] != value for key, value in after.outputs.items()):
            return None
        if after.window is not None:
            memory[event["workflow"]] = [change.time, change.run, self._state]
            ends = [memory.get(name) for name in after.workflows]
            if not all(end and abs(change.time - end[0]) <= after.window for end in ends):
                return None
            runs = [(await self.events.services.store.runs.get(end[1]), end[2]) for end in filter(None, ends)]
            event["runs"] = {run.name: await self._described(run, state) for run, state in runs if run}
        return Heard(event, self._id(), {CHAIN: sorted({self.target, *await self.upstream.chain()})})

    @property
    def _state(self) -> str:
        return "cancelled" if self.change.state == "KILLED" else self.change.state.lower()

    async def _described(self, run: Run, state: str) -> Values:
        outputs, error = (await self.events.engine.with_values(run)).outputs, run.error and run.error.cause
        facts = {"run": run.id, "workflow": run.name, "state": state, "labels": run.labels}
        return facts | {"outputs": outputs, "error": error}


@dataclass(slots=True)
class FlowFollowing(Following):
    flow: Flow
    trigger: FlowListener

    def fits(self) -> bool:
        trigger, run = self.trigger, self.upstream.run
        if self.change.state not in trigger.states:
            return False
        if run.kind != "flow" and run.name not in names_followed(trigger.written):
            return False
        plain = (each for each in trigger.conditions if isinstance(each, Upstream))
        return all(each.fits_run(self.upstream.variables, labels_of(run)) for each in plain)

    async def heard(self, memory: Values) -> Heard | None:
        trigger, change, upstream = self.trigger, self.change, self.upstream
        pauses = await upstream.pauses_by(change.time) if change.state in ("RUNNING", "PAUSED") else 0
        if change.state == "PAUSED" and not pauses:
            return None
        if upstream.run.kind != "flow":
            await self.events.engine.with_values(upstream.run)
        names: Values = await upstream.names(self.flow) | {HELD: (change.time, memory)}
        context = Firing(self.flow, trigger, self.events.services, names["trigger"], names).context
        # Only a run that meets the other conditions counts towards a window, and then towards each of them.
        windows: list[Any] = [each for each in (*trigger.conditions, trigger.preconditions) if isinstance(each, Window)]
        others = [each for each in trigger.conditions if each not in windows]
        if not await all_hold(others, context) or not all([await each.holds(context) for each in windows]):
            return None
        return Heard(names["trigger"], self._id(pauses), names)


def follower(trigger: Schedule, change: Change, upstream: UpstreamRun, events: Events) -> Following:
    if trigger.written:
        return JobFollowing(change, upstream, events, trigger.written[1].upstream(), trigger.target)
    assert trigger.trigger
    flow, listener = trigger.trigger
    assert isinstance(listener, FlowListener)
    return FlowFollowing(change, upstream, events, flow, listener)
