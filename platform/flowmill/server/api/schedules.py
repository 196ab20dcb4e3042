"""Routes for schedules. A name is `OWNER/JOB`, or the owner's name alone for all of its jobs."""

from flowmill.app.operations.schedules import BackfillView, ScheduleDetail, ScheduleList
from flowmill.server.api.routing import Fields, subject
from flowmill.server.protocol import Ops

router = subject("schedules")


class SlotRange(Fields):
    start: str
    """A date or a time, in the schedule's zone unless it has an offset."""
    end: str | None = None
    """Included. By default, now."""


@router.get("/schedules")
async def list_schedules(ops: Ops) -> ScheduleList:
    """With the next and the last firing of each."""
    return await ops.schedules.list()


@router.get("/schedules/{name:path}")
async def get_schedule(ops: Ops, name: str) -> ScheduleDetail:
    """With its recent slots, the skipped and the missed among them."""
    return await ops.schedules.get(name)


@router.post("/schedules/{name:path}/pause")
async def pause_schedule(ops: Ops, name: str) -> ScheduleList:
    """Also calls off its backfill. Runs under way go on."""
    return await ops.schedules.pause(name)


@router.post("/schedules/{name:path}/resume")
async def resume_schedule(ops: Ops, name: str) -> ScheduleList:
    """From the next slot on. Also switches on an agent that is not `active`."""
    return await ops.schedules.resume(name)


@router.post("/schedules/{name:path}/backfill")
async def backfill_schedule(ops: Ops, name: str, body: SlotRange) -> BackfillView:
    """Runs the slots of a past range that have no run, one by one and oldest first."""
    return await ops.schedules.backfill(name, body.start, body.end)
