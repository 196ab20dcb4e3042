"""What all of a job's events have in common: its condition, and the inputs of the run."""

from dataclasses import dataclass

from flowmill.core.codec import Values
from flowmill.core.run import Origin
from flowmill.engine.active import ActiveRun
from flowmill.engine.engine import Engine
from flowmill.formats.workflow.ends import BeforeRun
from flowmill.formats.workflow.scope import BY_HAND, TRIGGER
from flowmill.tasks.spec import evaluate
from flowmill.triggers.schedule import Schedule


@dataclass(frozen=True, slots=True)
class JobFiring:
    """As `Firing` is for a flow. An event reaches the inputs only where the job's own `inputs` pass it on."""

    trigger: Schedule
    event: Values
    more: Values
    """What else the run inherits."""

    @property
    def inherited(self) -> Values:
        return {**self.more, TRIGGER: {**BY_HAND, "schedule": self.trigger.name, "event": self.event}}

    async def is_wanted(self) -> bool:
        assert self.trigger.written
        condition = self.trigger.written[1].condition
        return condition is None or bool(condition(self.event, self._names()))

    async def start(self, engine: Engine, origin: Origin, run_id: str, lane: str | None = None) -> ActiveRun:
        trigger, inherited = self.trigger, self.inherited
        assert trigger.written
        inputs = evaluate(trigger.written[1].inputs, self.event, self._names()) | trigger.inputs
        return await engine.start(trigger.target_kind, trigger.target, inputs, origin, run_id, inherited, lane=lane)

    def _names(self) -> BeforeRun:
        return BeforeRun(self.trigger.inputs, {"workflow": self.trigger.target, **self.inherited[TRIGGER]})
