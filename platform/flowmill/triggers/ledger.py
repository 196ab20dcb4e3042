"""What is stored about schedules: how far each has got, and what users have asked of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

from flowmill.core.codec import decode, encode
from flowmill.core.ids import new_id
from flowmill.core.problem import Problem, TooLarge
from flowmill.stores.store import Store
from flowmill.stores.write import Write
from flowmill.triggers.clock import Clock
from flowmill.triggers.schedule import Off, Schedule

MOST_SLOTS = 1000
"""In one schedule's backfill, and among those that it owes."""
KEPT_RUNS, KEPT_GAPS = 10, 20

Reason = Literal["skipped", "missed", "broken", "unmet"]


class Gap(NamedTuple):
    """Slots in a row that got no run."""

    reason: Reason
    first: int
    last: int
    slots: int | None
    """None if there were too many to count."""


@dataclass(slots=True)
class Mark:
    """How far a schedule has got. Only the process that fires schedules writes it."""

    timetable: str = ""
    """The signature of the timetable that it is following. Empty while it is off."""
    cursor: int = 0
    """Each slot up to this time has a run, is owed one, or lies in a gap."""
    owed: list[int] = field(default_factory=list)
    fired: list[int] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    run: str = ""
    """The last run that it started, until that is known to have ended."""
    problem: Problem | None = None
    """Why the last slot could not start."""

    def add_fired(self, slot: int) -> None:
        self.fired = sorted({*self.fired, slot})[-KEPT_RUNS:]

    def add_gap(self, gap: Gap) -> None:
        last = self.gaps[-1] if self.gaps else None
        between = last and any(last.last < slot < gap.first for slot in (*self.fired, *self.owed))
        if last and last.reason == gap.reason and last.last < gap.first and not between:
            self.gaps[-1] = last._replace(last=gap.last, slots=last.slots and gap.slots and last.slots + gap.slots)
        else:
            self.gaps = [*self.gaps, gap][-KEPT_GAPS:]

    def encoded(self) -> bytes:
        gaps, problem = [list(gap) for gap in self.gaps], self.problem and self.problem.plain()
        return encode([self.timetable, self.cursor, self.owed, self.fired, gaps, self.run, problem])

    @classmethod
    def decoded(cls, data: bytes) -> "Mark":
        timetable, cursor, owed, fired, gaps, run, problem = decode(data)
        gaps = [Gap(*gap) for gap in gaps]
        return cls(timetable, cursor, owed, fired, gaps, run, problem and Problem.from_plain(problem))


class Fired(NamedTuple):
    """An event trigger's last run."""

    time: int
    run: str


class Switch(NamedTuple):
    """A user's word on one job, or on all of a definition's. It is kept apart from them, and so outlasts installs."""

    paused: bool = False
    overrides: tuple[Off, ...] = ()
    since: int = 0

    def holds_back(self, schedule: Schedule) -> Literal["paused"] | Off | None:
        return "paused" if self.paused else next((off for off in schedule.off if off not in self.overrides), None)


def switch_of(schedule: Schedule, switches: Mapping[str, Switch]) -> Switch:
    return switches.get(schedule.key) or switches.get(schedule.owner_key) or Switch()


def trigger_key(flow: str, trigger: str) -> str:
    """For a flow's trigger of any type, what `Schedule.key` is for a schedule."""
    return f"flow:{flow}/{trigger}"


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._marks = store.shelf("schedule marks")
        self._switches = store.shelf("schedule switches")
        self._backfills = store.shelf("schedule backfills")
        self._news = store.shelf("schedule news")
        self._firings = store.shelf("trigger firings")
        self._faults = store.shelf("trigger faults")

    async def version(self) -> bytes | None:
        """Changes with every switch and backfill, by any process."""
        return await self._news.get("version")

    async def marks(self) -> dict[str, Mark]:
        return {key: Mark.decoded(data) for key, data in (await self._marks.items()).items()}

    async def switches(self) -> dict[str, Switch]:
        return {key: Switch(*decode(data)) for key, data in (await self._switches.items()).items()}

    async def backfills(self) -> dict[str, list[int]]:
        """Slots that were asked for, rising. Some may have their runs already."""
        return {key: decode(data) for key, data in (await self._backfills.items()).items()}

    async def fired(self, key: str) -> Fired | None:
        return Fired(*decode(data)) if (data := await self._firings.get(key)) else None

    async def note_fired(self, key: str, run_id: str, *, is_well: bool) -> None:
        """With `is_well`, it has no fault any more."""
        writes: list[Write[Any]] = [self._firings.putting(key, encode([Clock().now(), run_id]))]
        await self._store.commit(self._store.together(*writes, *([self._faults.deleting(key)] if is_well else [])))

    async def fault(self, key: str) -> Problem | None:
        """What keeps an event trigger from working."""
        return Problem.from_plain(decode(data)) if (data := await self._faults.get(key)) else None

    async def note_fault(self, key: str, problem: Problem | None) -> None:
        faults = self._faults
        write: Write[Any] = faults.putting(key, encode(problem.plain())) if problem else faults.deleting(key)
        await self._store.commit(write)

    async def save(self, marks: Mapping[str, Mark], backfilled: Mapping[str, set[int]]) -> None:
        writes: list[Write[Any]] = [self._marks.putting(key, mark.encoded()) for key, mark in marks.items()]
        writes += [self._backfills.updating(key, partial(_without, done)) for key, done in backfilled.items()]
        await self._store.commit(self._store.together(*writes))

    async def switch(self, switches: Mapping[str, Switch], schedules: Iterable[Schedule]) -> None:
        """These take the place of the schedules' own. A pause also calls off their backfills."""
        shelves = [self._switches, self._backfills] if any(s.paused for s in switches.values()) else [self._switches]
        gone = [shelf.deleting(schedule.key) for schedule in schedules for shelf in shelves]
        await self._announce(*gone, *(self._switches.putting(key, encode(list(s))) for key, s in switches.items()))

    async def toggle(self, flow: str, trigger: str, *, enabled: bool) -> None:
        """Switch a flow's trigger, whatever its `disabled` says."""
        switch = Switch(overrides=("disabled",), since=Clock().now()) if enabled else Switch(paused=True)
        await self.switch({trigger_key(flow, trigger): switch}, ())

    async def add_backfill(self, schedule: Schedule, slots: list[int]) -> None:
        def add(old: bytes | None) -> bytes:
            if len(wanted := sorted({*slots, *(decode(old) if old else ())})) > MOST_SLOTS:
                cause = f"{schedule.name} would have more than {MOST_SLOTS:,} slots to backfill"
                raise TooLarge("backfill-too-large", cause, "wait for the backfill under way to end")
            return encode(wanted)

        await self._announce(self._backfills.updating(schedule.key, add))

    async def _announce(self, *writes: Write[Any]) -> None:
        await self._store.commit(self._store.together(*writes, self._news.putting("version", new_id().encode())))


def _without(done: set[int], old: bytes | None) -> bytes | None:
    left = [slot for slot in decode(old) if slot not in done] if old else []
    return encode(left) if left else None
