"""Conditions on the run that a Flow trigger has heard of."""

from collections.abc import Iterable, Mapping
from dataclasses import field
from typing import Any, Literal

from flowmill.core.problem import Problem
from flowmill.formats.flow.base import Context, Seconds, Spec, Text, flow_type, spec
from flowmill.formats.flow.dynamic import matches
from flowmill.formats.flow.labels import label_map
from flowmill.formats.flow.triggers_conditions import Condition, Expression, condition_type

StateName = Literal[
    "CREATED", "QUEUED", "RUNNING", "PAUSED", "RESTARTED", "KILLING", "RETRYING",
    "SUCCESS", "WARNING", "FAILED", "KILLED", "CANCELLED", "RETRIED", "SKIPPED",
]  # fmt: skip
TERMINAL: tuple[StateName, ...] = ("SUCCESS", "WARNING", "FAILED", "KILLED", "CANCELLED", "RETRIED")
Labels = dict[str, str] | list[dict[str, str]]
DAY = 86_400.0
# Among a Flow trigger's names, where no template can spell them.
LABELS = "upstream labels"
HELD = "held conditions"
"""The time of the change, and what `Window.holds` remembers."""


@spec
class Upstream(Condition):
    async def holds(self, context: Context) -> bool:
        return self.fits_run(context.names["trigger"], context.names[LABELS])

    def fits_run(self, run: Mapping[str, Any], labels: Mapping[str, str]) -> bool:
        """`run` is what templates see as `trigger`."""
        raise NotImplementedError


@condition_type("ExecutionFlow")
@spec
class ExecutionFlow(Upstream):
    namespace: str
    flow_id: str

    def fits_run(self, run: Mapping[str, Any], labels: Mapping[str, str]) -> bool:
        return (run["namespace"], run["flowId"]) == (self.namespace, self.flow_id)


@condition_type("ExecutionNamespace")
@spec
class ExecutionNamespace(Upstream):
    namespace: str
    prefix: bool = False
    comparison: Literal["EQUALS", "PREFIX", "SUFFIX"] | None = None

    def fits_run(self, run: Mapping[str, Any], labels: Mapping[str, str]) -> bool:
        found, wanted = str(run["namespace"]), self.namespace
        fits = {"EQUALS": found == wanted, "PREFIX": found.startswith(wanted), "SUFFIX": found.endswith(wanted)}
        return fits[self.comparison or ("PREFIX" if self.prefix else "EQUALS")]


@condition_type("ExecutionStatus")
@spec
class ExecutionStatus(Upstream):
    in_: list[StateName] = field(default_factory=list)
    not_in: list[StateName] = field(default_factory=list)

    def fits_run(self, run: Mapping[str, Any], labels: Mapping[str, str]) -> bool:
        return (not self.in_ or run["state"] in self.in_) and run["state"] not in self.not_in


@condition_type("ExecutionLabels")
@spec
class ExecutionLabels(Upstream):
    labels: Labels

    def fits_run(self, run: Mapping[str, Any], labels: Mapping[str, str]) -> bool:
        return label_map(self.labels).items() <= labels.items()


@condition_type("ExecutionOutputs")
@spec
class ExecutionOutputs(Expression):
    async def holds(self, context: Context) -> bool:
        return bool(context.names["trigger"].get("outputs")) and await super().holds(context)


@spec
class Window(Spec):
    """Holds once each of its parts has held within one window of time."""

    id: str
    window: Seconds = DAY
    window_advance: Seconds = 0.0

    def problems(self) -> Iterable[Problem]:
        if self.window <= 0:
            yield Problem("bad-value", "`window` must be more than zero", "write it like P1D", self.at)

    def parts(self) -> Mapping[str, Any]:
        """Each has `holds`."""
        raise NotImplementedError

    async def holds(self, context: Context) -> bool:
        """Windows lie end to end from midnight UTC, moved on by `window_advance`."""
        now, memory = context.names[HELD]
        number = (now - self.window_advance) // self.window
        held = set(old[1]) if (old := memory.get(self.id)) and old[0] == number else set()
        for name, part in self.parts().items():
            if name not in held and await part.holds(context):
                held.add(name)
        memory[self.id] = [number, sorted(held)]
        return held >= self.parts().keys()


@flow_type("core.condition.MultipleCondition", "core.condition.Multiple")
@spec
class MultipleCondition(Window, Condition):
    conditions: dict[str, Condition]

    def parts(self) -> Mapping[str, Any]:
        return self.conditions


@spec
class UpstreamFlow(Spec):
    namespace: str
    flow_id: str = ""
    states: list[StateName] = field(default_factory=list)
    labels: Labels = field(default_factory=dict)

    async def holds(self, context: Context) -> bool:
        run = context.names["trigger"]
        is_named = run["namespace"] == self.namespace and self.flow_id in ("", run["flowId"])
        has_labels = label_map(self.labels).items() <= context.names[LABELS].items()
        return is_named and has_labels and (not self.states or run["state"] in self.states)


@spec
class Filter(Spec):
    values: list[str] = field(default_factory=list)
    value: Text | None = None
    type: Literal[
        "EQUAL_TO", "NOT_EQUAL_TO", "IN", "NOT_IN", "IS_TRUE", "IS_FALSE", "IS_NULL", "IS_NOT_NULL",
        "STARTS_WITH", "ENDS_WITH", "CONTAINS", "REGEX",
    ]  # fmt: skip
    field_: Literal["NAMESPACE", "FLOW_ID", "STATE", "EXPRESSION"]

    async def holds(self, context: Context) -> bool:
        value, key = await context.text(self.value), {"NAMESPACE": "namespace", "FLOW_ID": "flowId", "STATE": "state"}
        found: str = value.strip() if self.field_ == "EXPRESSION" else context.names["trigger"][key[self.field_]]
        if self.type == "REGEX":
            return matches(value, found, self.at)
        return {
            "EQUAL_TO": found == value,
            "NOT_EQUAL_TO": found != value,
            "IN": found in self.values,
            "NOT_IN": found not in self.values,
            "IS_TRUE": found == "true",
            "IS_FALSE": found == "false",
            "IS_NULL": not found,
            "IS_NOT_NULL": bool(found),
            "STARTS_WITH": found.startswith(value),
            "ENDS_WITH": found.endswith(value),
            "CONTAINS": value in found,
        }[self.type]


@spec
class Where(Spec):
    id: str
    filters: list[Filter]
    operand: Literal["AND", "OR"] = "AND"

    async def holds(self, context: Context) -> bool:
        held = [await each.holds(context) for each in self.filters]
        return all(held) if self.operand == "AND" else any(held)


@spec
class Preconditions(Window):
    flows: list[UpstreamFlow] = field(default_factory=list)
    where: list[Where] = field(default_factory=list)

    def parts(self) -> Mapping[str, Any]:
        flows = {f"{each.namespace}/{each.flow_id}/{each.states}/{each.labels}": each for each in self.flows}
        return flows | {each.id: each for each in self.where}
