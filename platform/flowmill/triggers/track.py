"""Decides what becomes of one schedule's slots as time passes. It reads no clock and no store."""

from collections import deque
from itertools import islice

from flowmill.triggers.ledger import MOST_SLOTS, Gap, Mark, Reason, Switch
from flowmill.triggers.schedule import Schedule

GRACE = 2000
"""A slot that passed this shortly before the scheduler woke is late, not missed."""
STALL = 1000
"""Slots noticed later than this were held up by us, and so are not skipped."""
LONGEST_REWIND = 3_600_000
"""A clock that is set back by more was wrong before, and we do not wait for it to catch up."""


class Track:
    def __init__(self, schedule: Schedule, mark: Mark) -> None:
        self.schedule = schedule
        self.mark = mark
        self.due: int | None = None
        """The next slot. None while it is off, and after its last."""
        self.began = 0
        """When this process started the run `mark.run`."""
        self.backfill: deque[int] = deque()
        self.backfill_run = mark.run
        """The run that the next slot of a backfill waits for."""
        self._previous = 0

    def follow(self, schedule: Schedule, switch: Switch, now: int, looked: int) -> None:
        """Take up the schedule as it now is. `looked` is the last time that it was known to be as before."""
        mark, timetable = self.mark, schedule.timetable
        self.schedule = schedule
        if switch.holds_back(schedule) or schedule.problem:
            self.stop()
            return
        if mark.cursor > now + LONGEST_REWIND:
            mark.cursor = now
        if mark.timetable != timetable.signature:
            # A new timetable has no past: it begins where the old one was left.
            mark.timetable, mark.cursor = timetable.signature, max(mark.cursor, looked)
        mark.cursor = max(mark.cursor, min(switch.since, now))
        self.due = timetable.next(mark.cursor)

    def stop(self) -> None:
        self._give_up(len(self.mark.owed), "missed")
        self.mark.timetable, self.due = "", None

    def advance(self, now: int, awake: int, *, busy: bool) -> None:
        """Deal with the slot that is due, or if we are behind with all up to `now`. `busy`: a run is unfinished."""
        assert self.due is not None
        mark, slot = self.mark, self.due
        if slot < awake - GRACE:
            self._catch_up(awake - GRACE, now)
        elif now - slot > STALL:
            self._owe_latest(now, MOST_SLOTS)
        else:
            # A run that began nearer to this slot than to the last was itself late. The slot waits for that one.
            may_skip = not (self.schedule.overlap or self.schedule.waits)
            if busy and may_skip and self.began - self._previous < slot - self.began:
                mark.add_gap(Gap("skipped", slot, slot, 1))
            else:
                mark.owed.append(slot)
            mark.cursor = slot
        self._give_up(len(mark.owed) - MOST_SLOTS, "missed")
        self._previous, self.due = mark.cursor, self.schedule.timetable.next(mark.cursor)

    def ran(self, slot: int) -> None:
        """The slot has its run."""
        self.mark.add_fired(slot)
        self.mark.problem = None
        if slot in self.mark.owed:
            self.mark.owed.remove(slot)

    def passed_over(self, slot: int, reason: Reason) -> None:
        """The slot is to have no run."""
        self.mark.add_gap(Gap(reason, slot, slot, 1))
        if slot in self.mark.owed:
            self.mark.owed.remove(slot)

    def broke(self) -> None:
        """The target cannot be started."""
        self._give_up(len(self.mark.owed), "broken")

    def _catch_up(self, missed_until: int, now: int) -> None:
        has_fresh = next(self.schedule.timetable.slots(missed_until, now), None) is not None
        wanted = {"none": 0, "last": 0 if has_fresh else 1, "all": MOST_SLOTS}[self.schedule.missed]
        self._owe_latest(missed_until, wanted)
        self._owe_latest(now, MOST_SLOTS)

    def _owe_latest(self, until: int, most: int) -> None:
        """Of the slots up to `until`, the last `most` are owed a run and the others are missed."""
        mark, timetable = self.mark, self.schedule.timetable
        latest = timetable.latest(mark.cursor, until, most + 1)
        if len(latest) > most:
            last = latest.pop(0)
            some = list(islice(timetable.slots(mark.cursor, last), MOST_SLOTS))
            mark.add_gap(Gap("missed", some[0], last, len(some) if some[-1] == last else None))
            mark.cursor = last
        mark.owed += latest
        mark.cursor = max([mark.cursor, *latest])

    def _give_up(self, count: int, reason: Reason) -> None:
        if count > 0:
            lost, self.mark.owed = self.mark.owed[:count], self.mark.owed[count:]
            self.mark.add_gap(Gap(reason, lost[0], lost[-1], len(lost)))
