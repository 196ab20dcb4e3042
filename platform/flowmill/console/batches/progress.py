"""How far a job has got, and how fast it goes."""

import time
from collections import deque

from nicegui import ui

from flowmill.app.batch_views import JobView
from flowmill.app.views import RunView
from flowmill.app.wording import duration

WINDOW = 20.0
"""The seconds that a rate is taken over."""


def meter(job: JobView) -> None:
    total = max(job["total"] or 0, job["done"], 1)
    with ui.element().props("role=progressbar aria-label=Rows").classes("meter") as bar:
        bar.props["aria-valuenow"] = 100 * job["done"] // total
        for state, rows in (("success", job["done"] - job["failed"]), ("failed", job["failed"])):
            ui.element().props(f"data-state={state}").style(f"width: {100 * rows / total:.2f}%")


def rows_done(job: JobView) -> str:
    if job["total"] in (None, job["done"]):
        return f"{job['done']:,}"
    return f"{job['done']:,} of about {job['total']:,}"


def is_at_work(run: RunView, job: JobView) -> bool:
    return not (run["finished"] or run["interrupted"] or job["file"])


class Pace:
    """Measured while the page is open."""

    def __init__(self) -> None:
        self._seen: deque[tuple[float, int]] = deque()

    def note(self, job: JobView) -> None:
        now, seen = time.monotonic(), self._seen
        if seen and job["done"] < seen[-1][1]:  # a retry counts anew
            seen.clear()
        seen.append((now, job["done"]))
        while len(seen) > 2 and seen[1][0] < now - WINDOW:
            seen.popleft()

    def forget(self) -> None:
        self._seen.clear()

    @property
    def rate(self) -> float | None:
        if len(self._seen) < 2:
            return None
        (began, first), (ended, last) = self._seen[0], self._seen[-1]
        return (last - first) / (ended - began)

    def left(self, job: JobView) -> str:
        if not (self.rate and job["total"]):
            return "not known yet"
        return f"about {duration(max(1, round((job['total'] - job['done']) / self.rate)))}"


def per_second(rate: float | None) -> str:
    return "measuring" if rate is None else f"{rate:,.{0 if rate >= 100 else 1}f} rows a second"
