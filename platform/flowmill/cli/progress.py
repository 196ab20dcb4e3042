"""Shows on stderr what long work is doing. Work that ends within a moment shows nothing."""

import asyncio
import os
import sys
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, cast

from flowmill.access.rights import BATCH_WORKFLOW
from flowmill.app.wording import dollars, duration
from flowmill.cli.output import note, one_line
from flowmill.core.caller import Progress
from flowmill.core.run import ROOT, Event, State

if TYPE_CHECKING:
    from flowmill.app.operations.runs import EventView
    from flowmill.app.views import RunView
    from flowmill.cli.live import Screen

MOMENT = 0.4
FRAME = 0.1
FIRST_LINE = 2.0
LONGEST_SILENCE = 30.0
MOST_WARNINGS = 5
TEXT_KEPT = 1000
SAMPLE_EVERY = 0.5
SAMPLES = 30


@dataclass(slots=True)
class Activity:
    label: str
    started: float = field(default_factory=time.monotonic)
    progress: Progress | None = None
    text: str = ""
    """The end of what has been streamed."""
    samples: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=SAMPLES))
    """Recent times and counts."""

    def advance(self, progress: Progress) -> None:
        now, last = time.monotonic(), self.progress
        # Rows that an earlier try paid for are counted again in no time, which says nothing about the rest.
        if last and progress.done > last.done and progress.cost and progress.cost == last.cost:
            self.samples.clear()
        if not self.samples or now - self.samples[-1][0] >= SAMPLE_EVERY:
            self.samples.append((now, progress.done))
        self.progress = progress

    def amount(self) -> str:
        if self.progress is None:
            return ""
        done, total, unit = self.progress.done, self.progress.total, self.progress.unit
        scale, suffix = {"bytes": (10**6, " MB"), "rows": (1, " rows")}.get(unit, (1, ""))
        return f"{done // scale:,}{f' of {total // scale:,}' if total else ''}{suffix}"

    def elapsed(self) -> str:
        return duration(time.monotonic() - self.started)

    def pace(self) -> str:
        """For a batch: its failures, cost, rate and time left."""
        return ", ".join(self._of_rows(self.progress)) if self.progress and self.progress.unit == "rows" else ""

    def _of_rows(self, progress: Progress) -> Iterator[str]:
        done, total = progress.done, progress.total
        if progress.failed:
            yield f"{progress.failed:,} failed"
        if progress.cost:
            yield dollars(progress.cost)
        since, before = self.samples[0]
        if done > before and (seconds := time.monotonic() - since) >= SAMPLE_EVERY:
            rate = (done - before) / seconds
            yield f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.1f}/s" if rate >= 1 else f"{rate * 60:.1f}/min"
            if total and total > done:
                yield f"{duration(max((total - done) / rate, 1))} left"


class Display:
    """Use it with `with`, on the event loop. News only updates a table, which is drawn on a timer."""

    def __init__(self) -> None:
        self.began = False
        """Whether a run has got past reading its inputs."""
        self._activities: dict[tuple[str, str], Activity] = {}
        self._screen: Screen | None = None
        self._warnings = 0
        self._silence = FIRST_LINE

    def __enter__(self) -> Self:
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            self._timer = asyncio.get_running_loop().call_later(MOMENT, self._draw)
        else:
            self._timer = asyncio.get_running_loop().call_later(FIRST_LINE, self._write_line)
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        if self._screen:
            self._screen.close()
        if self._warnings > MOST_WARNINGS:
            note(f"... and {self._warnings - MOST_WARNINGS:,} more, which `flowmill runs logs` shows")

    def listen(self, event: Event) -> None:
        kind, run, path, data = event
        key = (run.id, path)
        if kind == "start":
            self.began = True
            if path != ROOT and not path.endswith("]"):  # a loop's items show as its count
                self._activities[key] = Activity(_label(run.name, path))
        elif kind == "end":
            self._activities.pop(key, None)
        elif kind == "progress":
            if data.label == path and key in self._activities:
                self._activities[key].advance(data)
            else:
                self.progress(data)
        elif kind == "text":
            if activity := self._activities.get(key):
                activity.text = (activity.text + data)[-TEXT_KEPT:]
        elif data.level == "warning":
            self._warn(data.message)

    def follow(self, run: "RunView", event: "EventView | None" = None) -> None:
        """For a run in another process, which tells of a task only once it is committed."""
        activity = self._activities.setdefault((run["id"], ROOT), Activity(run["name"]))
        match event:
            case {"task": {"path": str(path), "state": state}}:
                self.began = True
                if not path.endswith("]"):
                    activity.label = f"{run['name']}: {'' if state == State.RUNNING else 'after '}{path}"
                    if state != State.RUNNING:
                        activity.text, activity.progress = "", None
            case {"type": "progress"} if event:
                activity.advance(progress := Progress(**cast("Any", event["progress"])))
                activity.label = _label(run["name"], progress.label)
            case {"text": str(text)}:
                activity.text = (activity.text + text)[-TEXT_KEPT:]
            case {"log": {"level": "warning", "message": str(message)}}:
                self._warn(message)
            case {"type": "run"}:
                del self._activities[run["id"], ROOT]

    def progress(self, progress: Progress) -> None:
        key = ("", progress.label)
        if progress.done == progress.total:
            self._activities.pop(key, None)
        else:
            self._activities.setdefault(key, Activity(progress.label)).advance(progress)

    def note(self, text: str) -> None:
        (self._screen.note if self._screen else note)(text)

    def _warn(self, message: str) -> None:
        self._warnings += 1
        if self._warnings <= MOST_WARNINGS:
            self.note(f"warning: {one_line(message, 400)}")

    def _draw(self) -> None:
        if self._screen is None:
            from flowmill.cli.live import Screen

            self._screen = Screen()
        self._screen.draw(list(self._activities.values()))
        self._timer = asyncio.get_running_loop().call_later(FRAME, self._draw)

    def _write_line(self) -> None:
        """For a log: the newest work that has a count, else the newest, at growing intervals."""
        activities = list(self._activities.values())
        if activities:
            shown = ([activity for activity in activities if activity.progress] or activities)[-1]
            note(one_line(f"{shown.label} {shown.amount()} ({shown.elapsed()}) {shown.pace()}"))
        self._silence = min(self._silence * 1.5, LONGEST_SILENCE)
        self._timer = asyncio.get_running_loop().call_later(self._silence, self._write_line)


def _label(name: str, path: str) -> str:
    return path if name == BATCH_WORKFLOW else f"{name}: {path}"
