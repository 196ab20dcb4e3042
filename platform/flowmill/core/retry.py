"""When a failed task is tried again."""

from typing import NamedTuple


class Retry(NamedTuple):
    """Times are in seconds."""

    attempts: int | None = 1
    """In all. None leaves it to `max_time`."""
    delay: float = 0.0
    backoff: float = 1.0
    """Each delay is this many times the last."""
    jitter: float = 0.0
    """Up to this much is added at random."""
    max_delay: float | None = None
    max_time: float | None = None
    """No try starts later than this after the first."""
    warn: bool = False
    """A success that took more than one try is a warning."""
    reschedule: float | None = None
    """When the tries are spent and the run fails, it ends as `retried`, and a new run starts this much later."""
    max_runs: int = 3

    def wait(self, failures: int, elapsed: float) -> float | None:
        """How long to wait before the next try, or None if there is to be none."""
        from random import uniform

        if self.attempts is not None and failures >= self.attempts:
            return None
        delay = self.delay * self.backoff ** min(failures - 1, 64) + uniform(0, self.jitter)
        delay = delay if self.max_delay is None else min(delay, self.max_delay)
        return None if self.max_time is not None and elapsed + delay > self.max_time else delay
