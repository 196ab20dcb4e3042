"""Durations and retries, as tasks and workflows spell them."""

import re
from collections.abc import Iterable
from typing import Any, ClassVar

from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.retry import Retry
from flowmill.tasks.spec import Duration, Spec, spec

SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "": 1}
NUMBER = r"\d{1,12}(?:\.\d{1,9})?"
DURATION = rf"{NUMBER}|(?:{NUMBER} ?(?:ms|s|m|h|d) ?){{1,5}}"
LONGEST = 3660 * 86400
USUAL_ATTEMPTS = 3


def parse_duration(given: Any) -> float:
    """Seconds, from a number of them or from a text such as `30s` or `1h30m`."""
    seconds = given if type(given) in (int, float) else -1
    if isinstance(given, str) and re.fullmatch(DURATION, given.strip()):
        parts = re.findall(rf"({NUMBER}) ?([a-z]*)", given)
        seconds = sum(float(number) * SECONDS[unit] for number, unit in parts)
    if not 0 <= seconds <= LONGEST:
        cause = f"{str(given)[:60]!r} is not a duration of up to ten years"
        raise FlowmillError("bad-duration", cause, "write it as 500ms, 30s, 5m, 1h or 2d")
    return float(seconds)


@spec
class RetrySpec(Spec):
    """Try again after a failure."""

    closed: ClassVar[bool] = True

    attempts: int | None = None
    """Tries in all, the first included. By default 3; no limit with `max-time`; 1 with `reschedule` and no `delay`."""
    delay: Duration = 1.0
    """Before the second try."""
    backoff: float = 1.0
    """Each delay is this many times the last."""
    jitter: Duration = 0.0
    """Up to this long is added to each delay, at random."""
    max_delay: Duration | None = None
    """The longest that `backoff` makes a delay."""
    max_time: Duration | None = None
    """No try starts later than this after the first."""
    warn: bool = False
    """A success after a failure ends the run as `warning`."""
    reschedule: Duration | None = None
    """Once the tries are spent, a new run on the same inputs starts this much later."""
    max_runs: int = 3
    """Runs in all, with `reschedule`."""

    def policy(self) -> Retry:
        attempts = self.attempts
        if attempts is None and self.max_time is None:
            attempts = USUAL_ATTEMPTS if self.reschedule is None or "delay" in self.written else 1
        times = self.delay, self.backoff, self.jitter, self.max_delay, self.max_time
        return Retry(attempts, *times, self.warn, self.reschedule, self.max_runs)

    def problems(self) -> Iterable[Problem]:
        for key, count in (("attempts", self.attempts), ("max-runs", self.max_runs)):
            if count is not None and count < 1:
                yield Problem("bad-value", f"`{key}` counts the first too", "write 1 or more", self.at)
        if not 1 <= self.backoff <= 100:
            yield Problem("bad-value", "`backoff` multiplies each delay", "write a number from 1 to 100", self.at)
