"""The scheduler's sense of time, which tests replace with one that they step."""

import asyncio
import time
from datetime import UTC, datetime, timedelta, tzinfo

EPOCH = datetime.fromtimestamp(0, UTC)
MILLISECOND = timedelta(milliseconds=1)


class Clock:
    """In this room times are whole milliseconds, so that every process names a slot alike."""

    def now(self) -> int:
        return time.time_ns() // 1_000_000

    def steady(self) -> int:
        """Does not move when the clock is set, or while the machine sleeps."""
        return time.monotonic_ns() // 1_000_000

    async def wait(self, span: int, alarm: asyncio.Event) -> None:
        """Until `span` has passed or `alarm` is set."""
        timer = asyncio.get_running_loop().call_later(span / 1000, alarm.set)
        try:
            await alarm.wait()
        finally:
            timer.cancel()


def to_moment(milliseconds: int, zone: tzinfo = UTC) -> datetime:
    return (EPOCH + milliseconds * MILLISECOND).astimezone(zone)


def from_moment(moment: datetime) -> int:
    return (moment - EPOCH) // MILLISECOND
