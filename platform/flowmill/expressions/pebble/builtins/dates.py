"""Filters and functions of dates. With no `timeZone` they use the machine's."""

from calendar import monthrange
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

from flowmill.expressions.pebble.date_patterns import read_date, write_date, zone_named
from flowmill.expressions.pebble.library import filter_, function
from flowmill.expressions.pebble.scope import Scope
from flowmill.expressions.pebble.values import is_number, kind_of, refuse

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECONDS = {
    "NANOS": 1e-9,
    "MICROS": 1e-6,
    "MILLIS": 1e-3,
    "SECONDS": 1,
    "MINUTES": 60,
    "HOURS": 3600,
    "HALF_DAYS": 43200,
}
_DAYS = {"DAYS": 1, "WEEKS": 7}
_MONTHS = {"MONTHS": 1, "YEARS": 12, "DECADES": 120, "CENTURIES": 1200, "MILLENNIA": 12000}


def _zone(name: str | None) -> tzinfo | None:
    return None if name is None else zone_named(name)


def _parsed(text: str, pattern: str | None, locale: str | None) -> datetime:
    try:
        if pattern is not None:
            return read_date(text, pattern, locale)
        # Eight digits are a day, as in 20240305.
        if text.removeprefix("-").isdecimal() and len(text) != 8:
            return _EPOCH + timedelta(seconds=int(text))
        stamp, _, region = text.removesuffix("]").partition("[")
        moment = datetime.fromisoformat(stamp)
        return moment.astimezone(zone_named(region)) if region else moment
    except ValueError:
        if pattern is not None:
            refuse("the text does not fit existingFormat", "make the pattern match the whole text, with a year")
        refuse("the text is not an ISO date", "say how it is written, as in existingFormat='dd/MM/yyyy'")


def _moment(value: Any, zone: tzinfo | None, pattern: str | None, locale: str | None) -> datetime:
    """Naive only when it is in the machine's zone, whose changes of clock Python then follows."""
    if isinstance(value, str) or (pattern is not None and is_number(value)):
        moment = _parsed(str(value).strip(), pattern, locale)
    elif is_number(value):
        try:
            moment = datetime.fromtimestamp(value, zone)
        except (ValueError, OverflowError, OSError):
            refuse("the number is not a time in the years 1 to 9999", "give seconds since 1970, not milliseconds")
    elif isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    else:
        refuse(f"{kind_of(value)} is not a date", "give ISO text or seconds since 1970")
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


@filter_("date")
def format_date(
    value: Any,
    format_: str | None = None,
    time_zone: str | None = None,
    existing_format: str | None = None,
    locale: str | None = None,
) -> str:
    moment = _moment(value, _zone(time_zone), existing_format, locale)
    shown_in = UTC if format_ == "iso_instant" else _zone(time_zone)
    return write_date(moment.astimezone(UTC).astimezone(shown_in), format_ or "iso", locale)


@function("now")
def now(
    scope: Scope,
    format_: str | None = None,
    time_zone: str | None = None,
    existing_format: str | None = None,
    locale: str | None = None,
) -> str:
    return format_date(scope.once(lambda: datetime.now(UTC)), format_, time_zone, existing_format, locale)


def _moved(moment: datetime, amount: int, unit: str) -> datetime:
    """Days and longer keep the time on the clock; shorter units are time that passes."""
    if unit in _SECONDS:
        return moment.astimezone(UTC) + timedelta(seconds=amount * _SECONDS[unit])
    if unit in _DAYS:
        return moment + timedelta(days=amount * _DAYS[unit])
    if unit not in _MONTHS:
        refuse("dateAdd does not know this unit", f"use one of {', '.join([*_SECONDS, *_DAYS, *_MONTHS])}")
    year, month = divmod(moment.year * 12 + moment.month - 1 + amount * _MONTHS[unit], 12)
    return moment.replace(year, month + 1, min(moment.day, monthrange(year, month + 1)[1]))


@filter_("dateAdd")
def date_add(
    value: Any,
    amount: int | str,
    unit: str,
    format_: str | None = None,
    time_zone: str | None = None,
    existing_format: str | None = None,
    locale: str | None = None,
) -> str:
    if int(amount) != float(amount):
        refuse("the amount of dateAdd is not a whole number", "use a smaller unit")
    moment = _moved(_moment(value, _zone(time_zone), existing_format, locale), int(amount), unit.upper())
    return format_date(moment, format_, time_zone, None, locale)


def _timestamp(per_second: int) -> Callable[..., int]:
    def count(
        value: Any,
        format_: str | None = None,
        time_zone: str | None = None,
        existing_format: str | None = None,
        locale: str | None = None,
    ) -> int:
        moment = _moment(value, _zone(time_zone), existing_format, locale).astimezone(UTC)
        return (moment - _EPOCH) // timedelta(microseconds=1) * per_second // 10**6

    return count


for _power, _unit in enumerate(("", "Milli", "Micro", "Nano")):
    filter_(f"timestamp{_unit}")(_timestamp(1000**_power))
