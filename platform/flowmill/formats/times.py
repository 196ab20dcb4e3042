"""Time zones and moments, as people write them."""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal

from flowmill.core.problem import FlowmillError, nearest

Dialect = Literal["unix", "quartz", "odsl"]
"""Of a cron line."""
YEARS = range(1970, 2200)


def parse_zone(name: str) -> tzinfo:
    if name in ("", "UTC"):
        return UTC
    from zoneinfo import ZoneInfo, available_timezones

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        fix = nearest(name.title(), available_timezones(), "write a name such as Europe/London or UTC")
        raise FlowmillError("unknown-timezone", f"{name[:60]!r} is not a time zone", fix) from None


def parse_moment(text: str, zone: tzinfo, *, is_end: bool = False) -> datetime:
    """In `zone`, unless it has an offset. A date alone is its first moment, or with `is_end` its last."""
    text = text.strip()
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = datetime.min
    if moment.year not in YEARS:
        cause = f"{text[:60]!r} is not a time in the years {YEARS[0]} to {YEARS[-1]}"
        raise FlowmillError("bad-time", cause, "write it as 2030-01-31 or 2030-01-31T09:00")
    if is_end and len(text) <= len("2030-01-31"):
        moment += timedelta(days=1, milliseconds=-1)
    return moment.replace(tzinfo=moment.tzinfo or zone)
