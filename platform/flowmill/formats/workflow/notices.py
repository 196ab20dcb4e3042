"""The key `notify`: whom to tell of what."""

from collections.abc import Iterable
from dataclasses import field
from typing import ClassVar, Literal

from flowmill.core.problem import Problem
from flowmill.tasks.spec import Duration, Locate, Spec, refusal, spec

Event = Literal["failure", "success", "late", "save"]


@spec
class Notify(Spec):
    """Sends a notice when a run fails, succeeds or is late, or when the definition is saved."""

    closed: ClassVar[bool] = True  # a mistyped key would mean silence when it matters

    events: list[Event] | Event | None = None
    """By default `failure`, and `late` too if there is an `after`."""
    after: Duration | None = None
    """A run is late if it has not ended this long after it was created."""
    scope: Literal["scheduled", "manual", "all"] = "all"
    """Which runs: those that a job started, those that a person or a token did, or all."""
    to: list[str] | str = field(default_factory=list)
    """Mail addresses or URLs as for `send`, or a secret's `$NAME`. By default, the owner."""
    text: str = ""
    """Words to put at the top of the notice."""
    format: Literal["slack"] | None = None
    """For a server that imitates Slack's webhooks."""

    def has(self, event: Event) -> bool:
        if self.events is None:
            return event == "failure" or (event == "late" and self.after is not None)
        return event in (self.events if isinstance(self.events, list) else [self.events])

    def wants(self, event: Event, scope: str) -> bool:
        """`scope` says how the run was started."""
        return self.has(event) and (event == "save" or self.scope in ("all", scope))

    def targets(self) -> list[str]:
        return self.to if isinstance(self.to, list) else [self.to]

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        from flowmill.tasks.send import check_target

        if self.has("late") and not self.after:
            yield Problem("missing-key", "the event `late` needs `after`", "add one, such as `after: 30m`", self.at)
        elif self.after is not None and not self.has("late"):
            yield Problem("bad-value", "`after` is for the event `late`", "add it to `events`", self.at)
        for target in self.targets():
            if "$." in target:
                fix = "write the address itself, or a secret's $NAME"
                yield Problem("bad-target", "`to` takes no expression here", fix, at(self.written, "to"))
            elif not (target.startswith("$") and target[1:].isidentifier()):
                yield from refusal(at(self.written, "to"), check_target, target)
