"""A flow's Schedule triggers, as the scheduler's schedules."""

from flowmill.core.definition import Definition
from flowmill.core.problem import FlowmillError
from flowmill.formats.flow.files import flow_of
from flowmill.formats.flow.services import FlowServices
from flowmill.formats.flow.triggers import ScheduleTrigger
from flowmill.formats.times import parse_zone
from flowmill.triggers.clock import to_moment
from flowmill.triggers.firing import Firing
from flowmill.triggers.schedule import Missed, Schedule, Timetable

MISSED: dict[str, Missed] = {"ALL": "all", "LAST": "last", "NONE": "none"}


def schedules_of_flow(definition: Definition) -> list[Schedule]:
    name = definition.name
    try:
        flow = flow_of(definition)
    except FlowmillError as error:
        return [Schedule("flow", name, "triggers", "flow", name, problem=error.problem)]
    return [
        Schedule(
            "flow",
            name,
            trigger.id,
            target_kind="flow",
            target=name,
            timetable=Timetable(trigger.rule(), parse_zone(trigger.timezone)),
            when=trigger.cron,
            missed=MISSED[trigger.recover_missed_schedules],
            off=("disabled",) if trigger.disabled or flow.disabled else (),
            waits=trigger.recover_missed_schedules == "ALL",
            longest_delay=None if trigger.late_maximum_delay is None else round(trigger.late_maximum_delay * 1000),
            trigger=(flow, trigger),
        )
        for trigger in flow.triggers
        if isinstance(trigger, ScheduleTrigger)
    ]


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
