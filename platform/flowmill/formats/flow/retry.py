"""A flow's `retry`, and what the engine makes of it."""

from collections.abc import Iterable
from typing import ClassVar, Literal

from flowmill.core.problem import Problem
from flowmill.core.retry import Retry
from flowmill.formats.flow.dynamic import Seconds
from flowmill.formats.flow.late import has_late
from flowmill.tasks.spec import Spec, spec

NEEDS = {
    "constant": ("interval",),
    "exponential": ("interval", "maxInterval"),
    "random": ("minInterval", "maxInterval"),
}


@spec
class FlowRetry(Spec):
    aliases: ClassVar = {"maxAttempts": "max_attempt"}

    type: Literal["constant", "exponential", "random"] = "constant"
    behavior: Literal["RETRY_FAILED_TASK", "CREATE_NEW_EXECUTION"] = "RETRY_FAILED_TASK"
    interval: Seconds = 0.0
    min_interval: Seconds = 0.0
    max_interval: Seconds | None = None
    delay_factor: float = 2.0
    max_attempt: int | None = None
    max_duration: Seconds | None = None
    warning_on_retry: bool = False

    def problems(self) -> Iterable[Problem]:
        if has_late(self):
            return  # it is asked again once its templates are rendered
        for key in NEEDS[self.type]:
            if self.written.get(key) is None:
                yield Problem("missing-key", f"a {self.type} retry needs `{key}`", f"add `{key}: PT1S`", self.at)
        is_given = any(self.written.get(key) is not None for key in ("maxAttempt", "maxAttempts"))
        if is_given and (self.max_attempt or 0) < 1:
            yield Problem("bad-value", "`maxAttempt` must be at least 1", "it counts the first attempt", self.at)

    def policy(self) -> Retry:
        is_random = self.type == "random"
        retry = Retry(
            attempts=self.max_attempt,
            delay=self.min_interval if is_random else self.interval,
            backoff=self.delay_factor if self.type == "exponential" else 1.0,
            jitter=max((self.max_interval or 0) - self.min_interval, 0) if is_random else 0.0,
            max_delay=self.max_interval,
            max_time=self.max_duration,
            warn=self.warning_on_retry,
        )
        if self.behavior == "RETRY_FAILED_TASK":
            return retry
        by_time = int(self.max_duration / max(retry.delay, 0.1)) if self.max_duration else 1000
        return Retry(reschedule=retry.delay, max_runs=max(min(self.max_attempt or by_time, by_time), 1))
