"""What a schedule is, wherever it was written."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from itertools import count, takewhile
from typing import TYPE_CHECKING, Literal

from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.ids import derived_id
from flowmill.core.problem import Problem
from flowmill.formats.cron import Cron
from flowmill.formats.workflow.jobs import Job, Source
from flowmill.triggers.clock import from_moment, to_moment

if TYPE_CHECKING:
    from flowmill.formats.flow.specs import Flow
    from flowmill.formats.flow.triggers import Trigger
    from flowmill.formats.workflow.specs import Runnable

Off = Literal["disabled", "inactive"]
Missed = Literal["none", "last", "all"]
FOR_EVER = 2**62


@dataclass(frozen=True, slots=True)
class Every:
    period: int
    anchor: int
    """The time of any one slot."""


@dataclass(frozen=True, slots=True)
class Timetable:
    """A set of times, called slots. With no `rule` it is empty."""

    rule: Cron | Every | None = None
    zone: tzinfo = UTC
    start: int = 0
    end: int = FOR_EVER

    def slots(self, after: int, until: int = FOR_EVER) -> Iterator[int]:
        """Rising. One at `until` is included."""
        rule, after, until = self.rule, max(after, self.start - 1), min(until, self.end)
        if rule is None or after >= until:
            return iter(())
        if isinstance(rule, Every):
            slots: Iterator[int] = count(after + rule.period - (after - rule.anchor) % rule.period, rule.period)
        else:
            slots = map(from_moment, rule.after(to_moment(after, self.zone)))
        return takewhile(lambda slot: slot <= until, slots)

    def next(self, after: int) -> int | None:
        return next(self.slots(after), None)

    def latest(self, after: int, until: int, most: int) -> list[int]:
        """The last `most` of `slots`, found without walking through all those before them."""
        until, reach = min(until, self.end), 1000
        while True:
            found = deque(self.slots(max(after, until - reach), until), most)
            if len(found) == most or until - reach <= after:
                return list(found)
            reach *= 2

    @property
    def signature(self) -> str:
        """Changes when the slots do."""
        return derived_id(repr(self.rule), str(self.zone), str(self.start), str(self.end))


@dataclass(frozen=True, slots=True)
class Schedule:
    """A job, or a flow's trigger. Unless its `source` is `schedule`, its timetable has a span and no slots."""

    kind: Kind
    owner: str
    """With `kind`, the definition that declares it."""
    job: str
    target_kind: Kind | None
    target: str
    timetable: Timetable = field(default_factory=Timetable)
    when: str = ""
    """The timetable, as written."""
    inputs: Values = field(default_factory=dict)
    overlap: bool = False
    missed: Missed = "last"
    off: tuple[Off, ...] = ()
    """Why its definition keeps it from firing."""
    problem: Problem | None = None
    """Why it cannot be read. It then has no slots."""
    waits: bool = False
    """Whether a slot waits for the last run's end, where it would be skipped."""
    longest_delay: int | None = None
    """A slot that would start later than this is missed."""
    trigger: "tuple[Flow, Trigger] | None" = None
    written: "tuple[Runnable, Job] | None" = field(default=None, compare=False)
    """As `trigger`, for a job."""
    source: Source = "schedule"

    @property
    def name(self) -> str:
        return f"{self.owner}/{self.job}"

    @property
    def key(self) -> str:
        """Unlike `name`, tells an agent's job from that of a workflow with the same name."""
        return f"{self.kind}:{self.owner}/{self.job}"

    @property
    def owner_key(self) -> str:
        return f"{self.kind}:{self.owner}/"

    def run_id(self, slot: int) -> str:
        """The same in every process and after every edit, so that a slot has one run at most."""
        return derived_id("slot", self.key, str(slot))
