"""Schedules. A name is `OWNER/JOB`, or the owner's name alone for all of its jobs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowmill.client.calls import Calls, Flavour, Subject, answer, endpoint, get, path, post

if TYPE_CHECKING:
    from flowmill.app.operations.schedules import BackfillView, ScheduleDetail, ScheduleList


class Schedules(Subject[Flavour]):
    @endpoint
    def list(self) -> Calls[ScheduleList]:
        return answer(get(path("schedules")))

    @endpoint
    def get(self, name: str) -> Calls[ScheduleDetail]:
        """With its recent slots, the skipped and the missed among them."""
        return answer(get(path("schedules", name)))

    @endpoint
    def pause(self, name: str) -> Calls[ScheduleList]:
        """Also calls off its backfill. Runs under way go on."""
        return answer(post(path("schedules", name, "pause"), repeatable=True))

    @endpoint
    def resume(self, name: str) -> Calls[ScheduleList]:
        """From the next slot on. Also switches on an agent that is not `active`."""
        return answer(post(path("schedules", name, "resume"), repeatable=True))

    @endpoint
    def backfill(self, name: str, start: str, end: str | None = None) -> Calls[BackfillView]:
        """Has the server run the slots of a past range that have no run, one by one and oldest first."""
        return answer(post(path("schedules", name, "backfill"), body={"start": start, "end": end}, repeatable=True))
