"""The keys that make a definition start by itself: `jobs`, and an agent's `config-frequency`."""

from collections.abc import Iterable, Iterator
from dataclasses import field, replace
from datetime import UTC
from typing import Any, ClassVar, Literal

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Position, Problem
from flowmill.formats.times import Dialect, parse_moment, parse_zone
from flowmill.tasks.base import Task
from flowmill.tasks.spec import Condition, Duration, Expressions, Locate, Spec, refusal, spec

FREQUENCY = "config-frequency"
SHORTEST, LONGEST = 0.1, 10 * 366 * 86400
"""Of an interval, in seconds."""
POLL_SECONDS = 60.0

Source = Literal["schedule", "webhook", "after", "poll", "listen"]
"""What sets off a job, or a flow's trigger."""
EVENTS: tuple[Source, ...] = ("webhook", "after", "poll", "listen")
Ending = Literal["success", "warning", "failed", "cancelled", "skipped", "retried"]


@spec
class After(Spec):
    """The runs that a job follows."""

    closed: ClassVar[bool] = True

    workflows: list[str]
    """Names of workflows, agents or flows."""
    states: list[Ending] = field(default_factory=lambda: ["success", "warning"])
    """How they must have ended. By default `success` or `warning`."""
    labels: dict[str, str] = field(default_factory=dict)
    """The run must have these labels."""
    outputs: Values = field(default_factory=dict)
    """The run's outputs must have these values."""
    window: Duration | None = None
    """With it, each of `workflows` must have ended within this long. Without it, any one will do."""


@spec
class Job(Spec):
    """Starts a run on a timetable, or for each event."""

    closed: ClassVar[bool] = True  # a mistyped `enabled` or `end` would cost money
    inert: ClassVar = ("title", "description")

    name: str
    enabled: bool = True
    interval: float | None = None
    """Seconds between runs, or between the looks of a `poll`."""
    cron: str | None = None
    """A cron line, such as `0 9 * * 1-5`."""
    dialect: Dialect | None = None
    """For a cron line that could be read in two ways."""
    timezone: str = ""
    """Such as `America/New_York`. By default the definition's, else UTC."""
    start: str = ""
    """Nothing fires before it. A date or a time, such as `2030-01-31T09:00`."""
    end: str = ""
    """Nothing fires after it. A date includes all of that day."""
    type: Literal["workflow", "agent", "skill"] | None = None
    """The kind of `target`."""
    target: str = ""
    """What to run. By default, the definition that has the job."""
    context: Values = field(default_factory=dict)
    """Fixed inputs for each run."""
    overlap: bool | None = None
    """Start a run while the last is unfinished. By default, false with `cron`, `interval` and `poll`."""
    missed: Literal["none", "last", "all"] = "last"
    """Which of the slots that passed with no server running still get a run."""
    webhook: str | None = None
    """Fires for a request to `/hooks/NAME/KEY`. This is the key, or `$NAME` for a secret."""
    signed_with: str | None = None
    """For a webhook: `$NAME` of the secret that GitHub, Stripe or Slack signs each request with."""
    after: After | list[str] | str | None = None
    states: list[Ending] | None = None
    """For an `after` that gives only names: how those runs must have ended."""
    window: Duration | None = None
    """As `after.window`, for an `after` that gives only names."""
    poll: Task | None = None
    """A task that looks for something new, every `interval`. It needs no `name`."""
    listen: str | None = None
    """A broker's URL. Its messages start the runs."""
    condition: Condition | None = None
    """With `$` as the event. If it is false there is no run."""
    inputs: Expressions = field(default_factory=dict)
    """The run's inputs, with `$` as the event."""

    @property
    def source(self) -> Source:
        return next((key for key in EVENTS if getattr(self, key) is not None), "schedule")

    @property
    def lists_files(self) -> bool:
        poll: Any = self.poll
        return bool(poll and poll.type == "file" and poll.config.action == "list")

    def upstream(self) -> After:
        """`after`, however it is written."""
        given = self.after or []
        after = given if isinstance(given, After) else After(workflows=[given] if isinstance(given, str) else given)
        return replace(after, states=self.states or after.states, window=self.window or after.window)

    def mistakes(self, at: Locate, timezone: str) -> Iterator[Problem]:
        """`timezone` is that of the definition that has the job."""
        written = self.written
        if not (0 < len(self.name) <= 100 and self.name.isprintable()) or "/" in self.name:
            fix = "use 1 to 100 characters on one line, and no `/`"
            yield Problem("bad-name", f"{self.name[:60]!r} cannot name a job", fix, at(written, "name"))
        keys = ("cron", *EVENTS) if self.poll else ("cron", "interval", *EVENTS)
        if sum(getattr(self, key) is not None for key in keys) != 1:
            choices = "`cron`, `interval`, `webhook`, `after`, `poll` and `listen`"
            cause = f"the job {self.name[:60]!r} must have just one of {choices}"
            yield Problem("bad-job", cause, 'write one, such as `interval: 60` or `cron: "0 9 * * *"`', self.at)
        elif self.cron is not None:
            from flowmill.formats.cron import parse_cron

            yield from refusal(at(written, "cron"), parse_cron, self.cron, self.dialect)
        elif self.interval is not None and not SHORTEST <= self.interval <= LONGEST:
            cause = f"`interval` must be from {SHORTEST} seconds to ten years"
            yield Problem("bad-value", cause, "write seconds, or `enabled: false` for never", at(written, "interval"))
        yield from refusal(at(written, "timezone"), parse_zone, self.timezone)
        yield from self._span_mistakes(at, self.timezone or timezone)
        if self.listen is not None:
            from flowmill.connectors.brokers import parse_address

            yield from refusal(at(written, "listen"), parse_address, self.listen)
        for key, cause, fix in self._event_mistakes():
            yield Problem("bad-job", cause, fix, at(written, key))

    def _event_mistakes(self) -> Iterator[tuple[str, str, str]]:
        for key in ("condition", "inputs") if self.source == "schedule" else ():
            if getattr(self, key):
                yield key, f"`{key}` reads an event, and a timetable has none", "use `context`, or move it to a task"
        for key in ("states", "window") if self.after is None else ():
            if getattr(self, key) is not None:
                yield key, f"`{key}` means nothing without `after`", "remove it"
        for key in sorted(self.inputs.keys() & self.context.keys()):
            yield "inputs", f"`{key}` is in both `inputs` and `context`", "remove one"
        if self.webhook is not None and (not self.webhook.strip() or "/" in self.webhook):
            yield "webhook", "a webhook's key cannot be empty or have a `/`", "write a long random word, or `$SECRET`"
        if self.signed_with is not None and not (self.webhook and self.signed_with.startswith("$")):
            yield "signed-with", "`signed-with` takes a secret's name, beside `webhook`", "write it as `$NAME`"
        if self.after is not None and not self.upstream().workflows:
            yield "after", "`after` names no workflow", "write it like `after: [load-orders]`"
        if self.poll and self.poll.type in ("workflow", "wait", "batch"):
            yield "poll", f"a `{self.poll.type}` task needs a run, and a poll has none", "poll `http`, `sql` or `file`"
        if self.poll and self.lists_files and (self.poll.outputs or self.poll.foreach):
            yield "poll", "a poll for files takes no `outputs` or `foreach`", "give `from` a list, or the job `inputs`"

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
