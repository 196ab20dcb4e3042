"""A flow's triggers, in the form that jobs have too."""

from dataclasses import replace

from flowmill.core.definition import Definition
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from flowmill.formats.flow.files import flow_of
from flowmill.formats.flow.services import FlowServices
from flowmill.formats.flow.specs import Flow
from flowmill.formats.flow.triggers import ScheduleTrigger, Trigger
from flowmill.formats.times import parse_zone
from flowmill.triggers.clock import to_moment
from flowmill.triggers.firing import Firing
from flowmill.triggers.schedule import Missed, Off, Schedule, Timetable

MISSED: dict[str, Missed] = {"ALL": "all", "LAST": "last", "NONE": "none"}


def schedules_of_flow(definition: Definition, settings: Settings | None) -> list[Schedule]:
    name = definition.name
    try:
        flow = flow_of(definition, settings)
    except FlowmillError as error:
        return [Schedule("flow", name, "triggers", "flow", name, problem=error.problem)]
    return [_from_trigger(flow, trigger) for trigger in flow.triggers if isinstance(trigger, Trigger)]


def _from_trigger(flow: Flow, trigger: Trigger) -> Schedule:
    off: tuple[Off, ...] = ("disabled",) if trigger.disabled or flow.disabled else ()
    found = Schedule("flow", flow.name, trigger.id, "flow", flow.name, off=off, trigger=(flow, trigger))
    if not isinstance(trigger, ScheduleTrigger):
        return replace(found, source=trigger.source, when=trigger.summary(), overlap=trigger.source != "poll")
    return replace(
        found,
        timetable=Timetable(trigger.rule(), parse_zone(trigger.timezone)),
        when=trigger.cron,
        missed=MISSED[trigger.recover_missed_schedules],
        waits=trigger.recover_missed_schedules == "ALL",
        longest_delay=None if trigger.late_maximum_delay is None else round(trigger.late_maximum_delay * 1000),
    )


def firing_of(schedule: Schedule, slot: int, services: FlowServices) -> Firing:
    assert schedule.trigger
    timetable = schedule.timetable
    slots = {
        "date": slot,
        "next": timetable.next(slot),
        "previous": max(timetable.latest(0, slot - 1, 1), default=None),
    }
    variables = {name: to_moment(each, timetable.zone) for name, each in slots.items() if each is not None}
    return Firing(*schedule.trigger, services, variables, {"schedule": variables})
