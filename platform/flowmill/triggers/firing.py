"""What all of a flow's triggers do alike: check their conditions, and start the run."""

from collections.abc import Mapping
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.run import Origin
from flowmill.engine.active import ActiveRun
from flowmill.engine.engine import Engine
from flowmill.formats.flow.base import Context
from flowmill.formats.flow.execution import TRIGGER
from flowmill.formats.flow.inputs import Triggered
from flowmill.formats.flow.labels import label_map
from flowmill.formats.flow.names import flow_names
from flowmill.formats.flow.services import FlowServices
from flowmill.formats.flow.specs import Flow
from flowmill.formats.flow.triggers import Trigger
from flowmill.formats.flow.triggers_conditions import all_hold


class Firing:
    """`variables` are what templates see as `trigger`, beside the flow's own names and `more`."""

    def __init__(
        self,
        flow: Flow,
        trigger: Trigger,
        services: FlowServices,
        variables: Values,
        more: Mapping[str, Any] | None = None,
    ) -> None:
        self._flow, self._trigger = flow, trigger
        self._variables = variables
        self.context = Context(flow, services, {**(more or {}), **flow_names(flow, services), "trigger": variables})

    async def is_wanted(self) -> bool:
        return await all_hold(self._trigger.conditions, self.context)

    @property
    def inherited(self) -> Values:
        return {TRIGGER: {"id": self._trigger.id, "type": self._trigger.type, "variables": self._variables}}

    async def start(self, engine: Engine, origin: Origin, run_id: str, lane: str | None = None) -> ActiveRun:
        trigger, name = self._trigger, self._flow.name
        inputs = Triggered(await self.context.value(trigger.inputs) or {})
        labels = label_map(await self.context.render(trigger.labels), trigger.at)
        return await engine.start("flow", name, inputs, origin, run_id, self.inherited, labels=labels, lane=lane)
