"""The keys that put a definition on a schedule: `jobs`, and an agent's `config-frequency`."""

from collections.abc import Iterable, Iterator
from dataclasses import field
from datetime import UTC
from typing import ClassVar, Literal

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Position, Problem
from flowmill.formats.times import Dialect, parse_moment, parse_zone
from flowmill.tasks.spec import Locate, Spec, refusal, spec

FREQUENCY = "config-frequency"
SHORTEST, LONGEST = 0.1, 10 * 366 * 86400
"""Of an interval, in seconds."""


@spec
class Job(Spec):
    """Starts a run on a timetable."""

    closed: ClassVar[bool] = True  # a mistyped `enabled` or `end` would cost money
    inert: ClassVar = ("title", "description")

    name: str
    enabled: bool = True
    interval: float | None = None
    """In seconds."""
    cron: str | None = None
    dialect: Dialect | None = None
    timezone: str = ""
    start: str = ""
    end: str = ""
    type: Literal["workflow", "agent", "skill"] | None = None
    target: str = ""
    """By default, the definition that has the job."""
    context: Values = field(default_factory=dict)
    overlap: bool = False
    missed: Literal["none", "last", "all"] = "last"

    def mistakes(self, at: Locate, timezone: str) -> Iterator[Problem]:
        """`timezone` is that of the definition that has the job."""
        written = self.written
        if not (0 < len(self.name) <= 100 and self.name.isprintable()) or "/" in self.name:
            fix = "use 1 to 100 characters on one line, and no `/`"
            yield Problem("bad-name", f"{self.name[:60]!r} cannot name a job", fix, at(written, "name"))
        if (self.cron is None) == (self.interval is None):
            cause = f"the job {self.name[:60]!r} must have either `cron` or `interval`"
            yield Problem("bad-job", cause, 'write one, such as `interval: 60` or `cron: "0 9 * * *"`', self.at)
        elif self.cron is not None:
            from flowmill.formats.cron import parse_cron

            yield from refusal(at(written, "cron"), parse_cron, self.cron, self.dialect)
        elif not SHORTEST <= (self.interval or 0) <= LONGEST:
            cause = f"`interval` must be from {SHORTEST} seconds to ten years"
            yield Problem("bad-value", cause, "write seconds, or `enabled: false` for never", at(written, "interval"))
        yield from refusal(at(written, "timezone"), parse_zone, self.timezone)
        yield from self._span_mistakes(at, self.timezone or timezone)

    def _span_mistakes(self, at: Locate, timezone: str) -> Iterator[Problem]:
        given = {key: text for key, text in (("start", self.start), ("end", self.end)) if text}
        bad = [each for key, text in given.items() for each in refusal(at(self.written, key), parse_moment, text, UTC)]
        yield from bad
        if self.start and self.end and not bad and not refusal(self.at, parse_zone, timezone):
            zone = parse_zone(timezone)
            if parse_moment(self.end, zone, is_end=True) < parse_moment(self.start, zone):
                yield Problem("bad-value", "`end` is before `start`", "swap them", at(self.written, "end"))


def job_mistakes(jobs: Iterable[Job], at: Locate, timezone: str) -> Iterator[Problem]:
    names = set()
    for job in jobs:
        yield from job.mistakes(at, timezone)
        if job.name in names:
            yield Problem("repeated-name", f"two jobs are named {job.name!r}", "rename one", at(job.written, "name"))
        names.add(job.name)


def frequency_job(context: Values, at: Position) -> Job | None:
    """The job that an agent's `config-frequency` stands for, unless that means never."""
    given = context.get(FREQUENCY)
    try:
        minutes = 0 if given is None else float(str(given))
    except ValueError:
        minutes = -1
    if minutes == 0 or minutes * 60 > LONGEST:  # such as 99999999
        return None
    if not minutes * 60 >= SHORTEST:
        cause = f"`{FREQUENCY}` cannot be {str(given)[:60]!r}"
        raise FlowmillError("bad-value", cause, "write the minutes between runs, such as 10 or 0.5, or 0 for never")
    return Job(name=FREQUENCY, interval=minutes * 60, at=at)
