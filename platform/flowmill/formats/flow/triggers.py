"""What starts a flow by itself: a timetable, a request, or another flow's run."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import field
from typing import Any, ClassVar, Literal

from flowmill.core.problem import Position, Problem
from flowmill.formats.cron import Cron, parse_cron
from flowmill.formats.flow.base import Dynamic, FlowTrigger, Seconds, Text, flow_type, spec
from flowmill.formats.flow.labels import label_map
from flowmill.formats.flow.triggers_conditions import Condition
from flowmill.formats.flow.triggers_upstream import (
    TERMINAL,
    ExecutionOutputs,
    Preconditions,
    StateName,
    Upstream,
    Window,
)
from flowmill.formats.times import parse_zone
from flowmill.formats.workflow.jobs import Source
from flowmill.tasks.spec import refusal


@spec
class Trigger(FlowTrigger):
    inert: ClassVar[tuple[str, ...]] = ("workerGroup", "logLevel", "logToFile", "version")
    source: ClassVar[Source]

    conditions: list[Condition] = field(default_factory=list)
    labels: Dynamic | None = None
    stop_after: list[StateName] = field(default_factory=list)
    inputs: Dynamic | None = None

    def summary(self) -> str:
        """For listings, so it holds no credential."""
        return self.type.partition(".plugin.")[2] or self.type

    def problems(self) -> Iterable[Problem]:
        if self.inputs and not isinstance(self.inputs.written, dict):
            yield Problem("wrong-type", "`inputs` must be a map", "write `name: value` lines", self.inputs.at)
        yield from refusal(self.at, label_map, self.labels and self.labels.written)
        if not isinstance(self, FlowListener):
            for condition in nested(self.conditions):
                if isinstance(condition, Upstream | Window | ExecutionOutputs):
                    cause = "this condition looks at another run, and only a Flow trigger has one"
                    yield Problem("bad-condition", cause, "remove it", condition.at)


@flow_type("core.trigger.Schedule")
@spec
class ScheduleTrigger(Trigger):
    aliases: ClassVar = {"scheduleConditions": "conditions"}
    inert: ClassVar[tuple[str, ...]] = (*Trigger.inert, "backfill")
    source: ClassVar[Source] = "schedule"

    cron: str
    with_seconds: bool = False
    timezone: str = ""
    late_maximum_delay: Seconds | None = None
    recover_missed_schedules: Literal["ALL", "LAST", "NONE"] = "ALL"

    def problems_at(self, at: Callable[[Any, str], Position]) -> Iterable[Problem]:
        yield from self.problems()
        yield from refusal(at(self.written, "cron"), self.rule)
        yield from refusal(at(self.written, "timezone"), parse_zone, self.timezone)

    def rule(self) -> Cron:
        if not self.with_seconds or self.cron.lstrip().startswith("@"):
            return parse_cron(self.cron, "unix")
        # The other five fields stay Unix's, where Sunday is 0 and a day may have a weekday beside it.
        seconds, _, rest = " ".join(self.cron.split()).partition(" ")
        second = parse_cron(f"{seconds} * * * * ?", "quartz").line.split()[0]
        cron = parse_cron(rest, "unix")
        return Cron(f"{second} {cron.line.partition(' ')[2]}", cron.moving_day)


@flow_type("core.trigger.Webhook")
@spec
class Webhook(Trigger):
    source: ClassVar[Source] = "webhook"

    key: Text
    signed_with: Text | None = None


@flow_type("core.trigger.Flow")
@spec
class FlowListener(Trigger):
    source: ClassVar[Source] = "after"

    states: list[StateName] = field(default_factory=lambda: list(TERMINAL))
    preconditions: Preconditions | None = None


def nested(conditions: Iterable[Condition]) -> Iterator[Condition]:
    """These and all inside them."""
    for condition in conditions:
        yield condition
        inside = getattr(condition, "conditions", ())
        yield from nested(inside.values() if isinstance(inside, dict) else inside)
