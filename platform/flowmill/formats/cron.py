"""Cron lines in three dialects, and the times that they name."""

import re
from calendar import monthrange
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from flowmill.core.problem import FlowmillError, nearest
from flowmill.formats.times import YEARS, Dialect

FIELDS: dict[Dialect, tuple[str, ...]] = {
    "unix": ("minute", "hour", "day", "month", "weekday"),
    "quartz": ("second", "minute", "hour", "day", "month", "weekday", "year"),
    "odsl": ("minute", "hour", "day", "month", "weekday", "year"),
}
LENGTHS: dict[Dialect, tuple[int, ...]] = {"unix": (5,), "quartz": (6, 7), "odsl": (6,)}
NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * SUN",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
CYCLES = {"second": range(60), "minute": range(60), "hour": range(24), "day": range(1, 32), "month": range(1, 13)}
LONGEST = 1000
ANY = ("*", "?")
SPAN = re.compile(r"(?:\*|(\w{1,4})(?:-(\w{1,4}))?)(?:/([1-9]\d{0,3}))?", re.ASCII)
MOVING_DAY = re.compile(r"(?:([1-9]|[12]\d|3[01])W|L-([12]?\d|30)(W?))", re.ASCII)


@dataclass(frozen=True, slots=True)
class Cron:
    line: str
    """From second to weekday, as cronsim reads them."""
    moving_day: str = ""
    """A day of the month that cronsim does not know, such as `15W` or `L-3`."""
    years: tuple[int, ...] = ()

    def after(self, moment: datetime) -> Iterator[datetime]:
        """Its times in the zone of `moment`, rising, and given in UTC.

        A line that names a time of day fires once when the clocks repeat that time, and at the end of the gap when
        they skip it. One whose hour or minute starts with `*` goes by the time that really passes.
        """
        zone, last = moment.tzinfo, moment.astimezone(UTC)
        _, minute, hour, *_ = self.line.split()
        by_the_wall = not (minute.startswith("*") or hour.startswith("*"))
        repeated = moment.replace(fold=1).astimezone(UTC) - last  # wall times that are past, and will come again
        walls = self._matches(moment.replace(tzinfo=None) - max(repeated, timedelta()))
        for found in (_first_real(wall, zone) for wall in walls) if by_the_wall else _every_real(walls, zone):
            if found > last:
                yield (last := found)

    def _matches(self, moment: datetime) -> Iterator[datetime]:
        """On the wall alone: cronsim misses times where the clocks change off the hour."""
        from cronsim import CronSim

        matches = CronSim(self.line, moment)
        while (match := next(matches, None)) and match.year <= (self.years or YEARS)[-1]:
            if self.years and match.year not in self.years:
                unwanted = date(min(year for year in self.years if year > match.year) - 1, 12, 31)
            elif self.moving_day and match.day != _day_of(self.moving_day, match.year, match.month):
                unwanted = match.date()
            else:
                yield match
                continue
            matches = CronSim(self.line, datetime.combine(unwanted, time(23, 59, 59)))


def parse_cron(text: str, dialect: Dialect | None = None) -> Cron:
    """Without `dialect`, the line must make sense in exactly one."""
    text = text.strip()
    if text.startswith("@"):
        if text.lower() not in NICKNAMES:
            raise _bad(text, "is not a nickname", nearest(text, NICKNAMES))
        text, dialect = NICKNAMES[text.lower()], "unix"
    if len(text) > LONGEST:
        raise _bad(text, f"has more than {LONGEST:,} characters", "use ranges and steps")
    parts = text.upper().split()
    fitting = [each for each in FIELDS if dialect in (None, each) and len(parts) in LENGTHS[each]]
    if not fitting:
        raise _bad(text, f"has {len(parts)} fields", f"write {_layout(dialect or 'unix')}")
    readings, faults = {}, {}
    for each in fitting:
        try:
            readings[each] = _read(dict(zip(FIELDS[each], parts, strict=False)), each)
        except ValueError as error:
            faults[each] = str(error)
    if not readings:
        cause = "; ".join(f"as {each}, {fault}" if len(faults) > 1 else fault for each, fault in faults.items())
        raise _bad(text, f"cannot be read: {cause}", f"write {', or '.join(map(_layout, fitting))}")
    if len(readings) > 1:
        fix = "add `dialect: quartz` if it starts with the second, or `dialect: odsl` if it ends with the year"
        raise FlowmillError("ambiguous-cron", f"the cron line {text!r} can be read in two ways", fix)
    [(found, cron)] = readings.items()
    # Only `?` shows that a long line comes from a tool that counts from Sunday as 1.
    weekday = parts[FIELDS[found].index("weekday")]
    if found != "unix" and not dialect and "?" not in parts and re.search(r"(^|[,-])\d", weekday):
        cause = f"in the cron line {text!r}, weekday 1 could be Sunday or Monday"
        raise FlowmillError("ambiguous-cron", cause, f"write names such as MON, or add `dialect: {found}` for Sunday")
    if next(cron.after(datetime(YEARS[0] - 1, 12, 31, tzinfo=UTC)), None) is None:
        raise _bad(text, "names a day that never comes", "check the day against the month")
    return cron


def _read(fields: dict[str, str], dialect: Dialect) -> Cron:
    from cronsim import CronSim, CronSimError

    day, weekday, year = fields["day"], fields["weekday"], fields.get("year", "*")
    moving_day = day if MOVING_DAY.fullmatch(day) else ""
    if (dialect != "unix" or moving_day) and day not in ANY and weekday not in ANY:
        raise ValueError("one of day and weekday must be `?`")
    fields = {"second": "0", **fields, "day": "*" if day == "?" or moving_day else day}
    parts = [_field(name, fields[name]) for name in CYCLES]
    line = " ".join([*parts, "*" if weekday in ANY else _weekdays(weekday, 0 if dialect == "unix" else 1)])
    try:
        CronSim(line, datetime.min)
    except CronSimError:
        raise ValueError("none of its months has that day") from None
    years = () if year == "*" else {found for term in year.split(",") for found in _span("year", term, YEARS)}
    return Cron(line, moving_day, tuple(sorted(years)))


def _field(name: str, text: str) -> str:
    """With spans spelt out, since cronsim knows none that wraps, as `22-2` does. A star stays: it has meanings."""
    terms = []
    for term in text.split(","):
        if name == "day" and term in ("L", "LW"):
            terms.append(term)
        else:
            values = _span(name, term, CYCLES[name], MONTHS if name == "month" else ())
            terms += [term] if term.startswith("*") else map(str, values)
    return ",".join(terms)


def _weekdays(text: str, sunday: int) -> str:
    """With Sunday as 0."""
    terms, week = [], range(sunday, 8)
    for term in text.split(","):
        if match := re.fullmatch(r"(\w+?)(L|#[1-5])", term):
            terms.append(f"{_value('weekday', match[1], week, WEEKDAYS) - sunday}{match[2]}")
        elif term == "L" and sunday:
            terms.append("6")
        else:
            # Where Sunday is both 0 and 7, a span that wraps must not count it twice.
            days = _span("weekday", term, week, WEEKDAYS, period=7)
            terms += [term] if term.startswith("*") else (str(day - sunday) for day in days)
    return ",".join(terms)


def _span(name: str, term: str, cycle: range, names: tuple[str, ...] = (), period: int = 0) -> list[int]:
    if not (match := SPAN.fullmatch(term)):
        raise ValueError(f"the {name} cannot be {term[:20]!r}")
    low, high, step = match.groups()
    first = _value(name, low, cycle, names) if low else cycle[0]
    last = _value(name, high, cycle, names) if high else first if low and not step else cycle[-1]
    if step and int(step) > len(cycle):
        raise ValueError(f"the {name} cannot go in steps of {step} (`interval` can)")
    if last < first and cycle is YEARS:
        raise ValueError(f"the years {term} run backwards")
    period = period or len(cycle)
    values = range(first, last + 1 + (period if last < first else 0), int(step or 1))
    return [value if value in cycle else value - period for value in values]


def _value(name: str, text: str, cycle: range, names: tuple[str, ...]) -> int:
    if text in names:
        return cycle[names.index(text)]
    if not (text.isascii() and text.isdigit() and int(text) in cycle):
        words = f" or {names[0]} to {names[-1]}" if names else ""
        raise ValueError(f"the {name} {text[:20]!r} is not {cycle[0]} to {cycle[-1]}{words}")
    return int(text)


def _day_of(moving_day: str, year: int, month: int) -> int | None:
    """`W` moves a day to the nearest of Monday to Friday in the same month."""
    length = monthrange(year, month)[1]
    number = int(moving_day.strip("L-W"))
    day = length - number if moving_day.startswith("L") else number
    if not 1 <= day <= length:
        return None
    if not moving_day.endswith("W"):
        return day
    near = (each for each in (day, day - 1, day + 1, day - 2, day + 2) if 1 <= each <= length)
    return next(each for each in near if date(year, month, each).weekday() < 5)


def _first_real(wall: datetime, zone: tzinfo | None) -> datetime:
    moment = wall.replace(tzinfo=zone, fold=0)
    while moment.astimezone(UTC).astimezone(zone) != moment:
        moment = moment.replace(second=0) + timedelta(minutes=1)
    return moment.astimezone(UTC)


def _every_real(walls: Iterator[datetime], zone: tzinfo | None) -> Iterator[datetime]:
    """In order. A time that the clocks skip never comes, and one that they repeat comes twice."""
    again: deque[datetime] = deque()
    for wall in walls:
        first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        if first <= second:
            while again and again[0] < first:
                yield again.popleft()
            yield first
        if first < second:
            again.append(second)
    yield from again


def _layout(dialect: Dialect) -> str:
    layout = " ".join(FIELDS[dialect])
    return f"`{layout.replace('year', '[year]') if dialect == 'quartz' else layout}`"


def _bad(text: str, what: str, fix: str) -> FlowmillError:
    return FlowmillError("bad-cron", f"the cron line {text[:60]!r} {what}", fix)
