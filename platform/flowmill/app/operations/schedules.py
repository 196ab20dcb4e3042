"""Looking at schedules, pausing them and running their past slots."""

import builtins
from itertools import islice
from typing import Literal, TypedDict

from flowmill.access.roster import Reach
from flowmill.app.audit import audited
from flowmill.app.catalog import RUNNABLE
from flowmill.app.operations import Subject
from flowmill.app.views import ProblemView, iso_time, problem_view
from flowmill.core.problem import Conflict, FlowmillError, NotFound, Problem, TooLarge, nearest
from flowmill.formats.times import parse_moment
from flowmill.formats.workflow.jobs import Source
from flowmill.triggers.clock import Clock, from_moment
from flowmill.triggers.lead import Lead
from flowmill.triggers.ledger import MOST_SLOTS, Gap, Ledger, Mark, Switch, switch_of
from flowmill.triggers.schedule import Missed, Off, Schedule
from flowmill.triggers.sources import Sources
from flowmill.triggers.webhooks import present_fault

UPCOMING = 5


class SlotsView(TypedDict):
    """One slot and its run, or slots in a row that have none."""

    first: str
    last: str
    slots: int | None
    """None if there were over 1,000."""
    state: str
    """The run's. With no run: `skipped`, `missed`, `broken`, `unmet`, `waiting`, or `expired` once deleted."""
    run: str | None


class ScheduleView(TypedDict):
    name: str
    kind: str
    """Of the definition that has the job."""
    trigger: Source
    """What sets it off."""
    target: str
    when: str
    timezone: str
    overlap: bool
    missed: Missed
    state: Literal["active", "paused", "inactive", "disabled", "ended", "broken"]
    next: str | None
    last: SlotsView | None
    """The latest slot or event that got a run."""
    backfill: int
    """Slots that a backfill has yet to start."""
    problem: ProblemView | None


class ScheduleDetail(ScheduleView):
    upcoming: list[str]
    history: list[SlotsView]
    """Newest first."""
    firing: bool


class ScheduleList(TypedDict):
    schedules: list[ScheduleView]
    firing: bool
    """Whether a server is running. Without one, nothing fires."""


class BackfillView(TypedDict):
    name: str
    slots: int
    """In the range."""
    new: int
    """Those of them that have no run yet."""
    firing: bool


class ScheduleOperations(Subject):
    """A schedule's name is `OWNER/JOB`. The owner's name alone means all its jobs. `KIND:` may stand before either."""

    async def list(self) -> ScheduleList:
        self._actor.require("viewer")
        return await self._listing(await self._all())

    async def get(self, name: str) -> ScheduleDetail:
        self._actor.require("viewer")
        schedule = await self._one(name, Reach.VIEW)
        listing = await self._listing([schedule])
        view, mark = listing["schedules"][0], (await self._ledger.marks()).get(schedule.key) or Mark()
        history = [await self._run_view(schedule, slot) for slot in mark.fired] + [*map(_gap_view, mark.gaps)]
        if schedule.source != "schedule" and view["last"]:
            history = [view["last"]]
        elif owed := mark.owed:
            history.append(_slots_view(owed[0], owed[-1], len(owed), "waiting"))
        history.sort(key=lambda slots: slots["last"], reverse=True)
        upcoming = islice(schedule.timetable.slots(max(Clock().now(), mark.cursor)), UPCOMING if view["next"] else 0)
        return ScheduleDetail(**view, upcoming=[*map(_iso, upcoming)], history=history, firing=listing["firing"])

    @audited("schedule.pause", "name")
    async def pause(self, name: str) -> ScheduleList:
        """Also calls off its backfill. Runs under way go on."""
        self._actor.require("editor")
        found, key = await self._named(name)
        await self._ledger.switch({key: Switch(paused=True)}, found)
        return await self._listing(found)

    @audited("schedule.resume", "name")
    async def resume(self, name: str) -> ScheduleList:
        """From the next slot on. Also switches on an agent that is not `active`, or a disabled job named in full."""
        self._actor.require("editor")
        (found, key), switches = await self._named(name), await self._ledger.switches()
        overrides: tuple[Off, ...] = found[0].off
        if key != found[0].key:
            overrides = ("inactive",) if any("inactive" in each.off for each in found) else ()
        switch = Switch(overrides=overrides, since=Clock().now())
        if any(switch_of(each, switches).holds_back(each) not in (None, switch.holds_back(each)) for each in found):
            # A job that is on already stays as it is, with whatever it missed.
            kept = {each.key: old for each in found if not (old := switch_of(each, switches)).holds_back(each)}
            await self._ledger.switch({key: switch, **kept}, found)
        return await self._listing(found)

    @audited("schedule.backfill", "name", "start", "end")
    async def backfill(self, name: str, start: str, end: str | None = None) -> BackfillView:
        """Have a server run, one by one and oldest first, the slots from `start` to `end` that have no run.

        Both are included, are dates or times in the schedule's zone, and stop at the present.
        """
        self._actor.require("runner")
        schedule, now = await self._one(name), Clock().now()
        if schedule.source != "schedule":
            cause = f"{schedule.name} waits for events, and has no slots"
            raise FlowmillError("no-slots", cause, "use `flowmill runs replay` to run an event again")
        if problem := await self._problem(schedule, None):
            raise Conflict(problem.code, problem.cause, problem.fix, problem.at)
        zone = schedule.timetable.zone
        first = from_moment(parse_moment(start, zone))
        last = min(from_moment(parse_moment(end, zone, is_end=True)), now) if end else now
        if first > last:
            raise FlowmillError("bad-range", "the range starts after its end, or in the future", "give a past range")
        slots = [*islice(schedule.timetable.slots(first - 1, last), MOST_SLOTS + 1)]
        if len(slots) > MOST_SLOTS:
            cause = f"the range holds more than {MOST_SLOTS:,} slots"
            raise TooLarge("backfill-too-large", cause, f"do it in parts; the first may end at {_iso(slots[-2])}")
        if new := [slot for slot in slots if not await self._mill.store.runs.get(schedule.run_id(slot))]:
            await self._ledger.add_backfill(schedule, new)
        return BackfillView(name=schedule.name, slots=len(slots), new=len(new), firing=await self._is_firing())

    @property
    def _ledger(self) -> Ledger:
        return Ledger(self._mill.store)

    async def _all(self) -> builtins.list[Schedule]:
        await self._mill.refresh()
        actor, schedules = self._actor, await Sources(self._mill.store.definitions, self._mill.settings).schedules()
        return [each for each in schedules if actor.roster.reach(actor.account, await self._key_of(each))]

    async def _key_of(self, schedule: Schedule) -> str:
        return await self._mill.teams.key_of(schedule.kind, schedule.owner)

    async def _named(self, name: str, needed: Reach = Reach.EDIT) -> tuple[builtins.list[Schedule], str]:
        """The schedules that `name` means, and the key of the one switch for them."""
        schedules = await self._all()
        jobs = [each for each in schedules if name in (each.name, each.key)]
        found = jobs or [each for each in schedules if name in (each.owner, f"{each.kind}:{each.owner}")]
        if not found:
            names = {known for each in schedules for known in (each.name, each.owner)}
            fix = nearest(name, names, "`flowmill schedules` lists them; `jobs` in a definition makes one")
            raise NotFound("unknown-schedule", f"there is no schedule {name[:200]!r}", fix)
        if len(kinds := sorted({each.kind for each in found})) > 1:
            fix = f"write {' or '.join(f'{kind}:{name}' for kind in kinds)}"
            raise FlowmillError("ambiguous-schedule", f"definitions of several kinds have a schedule {name!r}", fix)
        if needed is Reach.EDIT:
            self._actor.require_edit(await self._key_of(found[0]))
        return found, found[0].key if jobs else found[0].owner_key

    async def _one(self, name: str, needed: Reach = Reach.EDIT) -> Schedule:
        found, _ = await self._named(name, needed)
        if len(found) > 1:
            fix = f"write {' or '.join(each.name for each in found[:20])}"
            raise FlowmillError("ambiguous-schedule", f"{name!r} has several jobs", fix)
        return found[0]

    async def _listing(self, schedules: builtins.list[Schedule]) -> ScheduleList:
        ledger = self._ledger
        marks, switches, backfills = await ledger.marks(), await ledger.switches(), await ledger.backfills()
        views = [
            await self._view(each, marks.get(each.key) or Mark(), switch_of(each, switches), backfills.get(each.key))
            for each in schedules
        ]
        return ScheduleList(schedules=views, firing=await self._is_firing())

    async def _view(
        self, schedule: Schedule, mark: Mark, switch: Switch, backfill: builtins.list[int] | None
    ) -> ScheduleView:
        held, problem = switch.holds_back(schedule), await self._problem(schedule, mark.problem)
        due = None if held else schedule.timetable.next(max(Clock().now(), mark.cursor))
        has_ended, last = due is None, await self._run_view(schedule, mark.fired[-1]) if mark.fired else None
        if schedule.source != "schedule":
            has_ended, fired = Clock().now() > schedule.timetable.end, await self._ledger.fired(schedule.key)
            last = await self._run_view(schedule, *fired) if fired else None
            problem = problem or await present_fault(self._mill.events, schedule)
        return ScheduleView(
            name=schedule.name,
            kind=schedule.kind,
            trigger=schedule.source,
            target=schedule.target,
            when=schedule.when,
            timezone=str(schedule.timetable.zone),
            overlap=schedule.overlap,
            missed=schedule.missed,
            state=held or ("broken" if problem else "ended" if has_ended else "active"),
            next=None if due is None else _iso(due),
            last=last,
            backfill=len(backfill or ()),
            problem=problem_view(problem) if problem else None,
        )

    async def _problem(self, schedule: Schedule, earlier: Problem | None) -> Problem | None:
        """Why a slot could not start now. Only a target that failed to start before is compiled to find out."""
        kind, catalog = schedule.target_kind, self._mill.catalog
        try:
            if earlier:
                await catalog.plan(kind, schedule.target)
            else:
                await catalog.require((kind,) if kind else RUNNABLE, schedule.target)
        except FlowmillError as error:
            return error.problem
        return schedule.problem

    async def _run_view(self, schedule: Schedule, slot: int, run_id: str = "") -> SlotsView:
        run = await self._mill.store.runs.get(run_id or schedule.run_id(slot))
        return _slots_view(slot, slot, 1, run.state.value if run else "expired", run.id if run else None)

    async def _is_firing(self) -> bool:
        if cluster := self._mill.cluster:
            return self._mill.serving or await cluster.temporal.has_servers()
        return Lead(self._mill.settings).is_taken()


def _gap_view(gap: Gap) -> SlotsView:
    return _slots_view(gap.first, gap.last, gap.slots, gap.reason)


def _slots_view(first: int, last: int, slots: int | None, state: str, run: str | None = None) -> SlotsView:
    return SlotsView(first=_iso(first), last=_iso(last), slots=slots, state=state, run=run)


def _iso(slot: int) -> str:
    return iso_time(slot / 1000)
