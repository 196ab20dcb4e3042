"""Cron lines. The oracle knows the values that it wrote each field from, and tries every minute or every day."""

from calendar import monthrange
from datetime import UTC, date, datetime, timedelta
from functools import cache
from itertools import islice, pairwise, takewhile
from zoneinfo import ZoneInfo

from flowmill.core.problem import FlowmillError
from flowmill.formats.cron import parse_cron
from tests.fuzz.grammar import mutate

# Changes at midnight, of half an hour, of two hours, and at a quarter to the hour.
ZONES = ["Europe/London", "America/New_York", "America/Santiago", "America/Havana", "Australia/Lord_Howe"]
ZONES += ["Antarctica/Troll", "Pacific/Chatham", "America/Nuuk"]
WEEKDAYS = "SUN MON TUE WED THU FRI SAT".split()  # noqa: SIM905
MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split()  # noqa: SIM905
MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)


def field(pick, low, high, names=(), likely=()):
    """Its text, and the values that it stands for."""
    cycle = list(range(low, high + 1))

    def word(value):
        return pick.choice([str(value), f"{value:02}", *names[value - low :][:1]])

    def term():
        first, last, step = pick.choice([*likely] * 9 + cycle), pick.choice(cycle), pick.randint(1, len(cycle) // 2)
        span = (cycle * 2)[first - low :][: (last - first) % len(cycle) + 1]
        return pick.choice(
            [(word(first), [first])] * 3
            + [(f"{word(first)}-{word(last)}", span), (f"{word(first)}-{word(last)}/{step}", span[::step])]
            + [(f"{word(first)}/{step}", cycle[first - low :: step])] * (not names or low == 1)
        )

    if pick.random() < 0.3:
        step = pick.choice([1, pick.randint(1, len(cycle))])
        return "*" if step == 1 else f"*/{step}", set(cycle[::step])
    terms = [term() for _ in range(pick.choice([1, 1, 2, 3]))]
    return ",".join(text for text, _ in terms), {value for _, values in terms for value in values}


def _length(day):
    return monthrange(day.year, day.month)[1]


def _nearest_workday(day, number):
    workdays = [each for each in range(1, _length(day) + 1) if day.replace(day=each).weekday() < 5]
    return 1 <= number <= _length(day) and day.day == min(workdays, key=lambda each: abs(each - number))


def day_field(pick):
    (text, values), number = field(pick, 1, 31), pick.randint(1, 30)
    return pick.choice(
        [(text, lambda day: day.day in values)] * 5
        + [
            ("L", lambda day: day.day == _length(day)),
            (f"L-{number}", lambda day: day.day == _length(day) - number),
            ("LW", lambda day: _nearest_workday(day, _length(day))),
            (f"{number}W", lambda day: _nearest_workday(day, number)),
        ]
    )


def weekday_field(pick, sunday):
    (text, values), one, nth = field(pick, sunday, sunday + 6, WEEKDAYS), pick.randrange(7), pick.randint(1, 5)
    word = pick.choice([WEEKDAYS[one], str(one + sunday or pick.choice([0, 7]))])
    return pick.choice(
        [(text, lambda day: day.isoweekday() % 7 + sunday in values)] * 4
        + [
            (f"{word}L", lambda day: day.isoweekday() % 7 == one and (day + 7 * DAY).month != day.month),
            (f"{word}#{nth}", lambda day: day.isoweekday() % 7 == one and (day.day + 6) // 7 == nth),
        ]
    )


def calendar(pick):
    """Which days, over five years."""
    dialect = pick.choice(["unix", "quartz", "odsl"])
    (days, on_day), (weekdays, on_weekday) = day_field(pick), weekday_field(pick, int(dialect != "unix"))
    (month, months), (year, years) = (
        field(pick, 1, 12, MONTHS),
        pick.choice([("*", range(3000)), ("2031,2033-2034", (2031, 2033, 2034))]),
    )
    if dialect != "unix" or days[-1] == "W" or "L-" in days or pick.random() < 0.5:
        if pick.random() < 0.5:
            days, on_day = "*" if dialect == "unix" else "?", bool
        else:
            weekdays, on_weekday = "*" if dialect == "unix" else "?", bool
    joined = all if days[0] in "*?" or weekdays[0] in "*?" else any
    line = f"{'0 ' * (dialect == 'quartz')}30 9 {days} {month} {weekdays} {year * (dialect != 'unix')}"
    start = date(2030, 1, 1) + pick.randrange(365) * DAY

    def check(case):
        every = (start + number * DAY for number in range(5 * 365))
        every = (day for day in every if day.month in months and (dialect == "unix" or day.year in years))
        expected = list(islice((day for day in every if joined((on_day(day), on_weekday(day)))), 30))
        try:
            times = parse_cron(*case).after(datetime(start.year, start.month, start.day, tzinfo=UTC))
        except FlowmillError as error:
            assert not expected, f"refused: {error}"
            return "refused"
        found = list(takewhile(lambda day: day < start + 5 * 365 * DAY, (each.date() for each in islice(times, 30))))
        assert found == expected, f"other days: {sorted({*found} ^ {*expected})[:3]}"
        return "value"

    return (pick.choice([line, line.lower()]), dialect), check


@cache
def changes(zone):
    """For each change of the clocks in a year, the minutes of the days around it, in UTC and on the wall."""
    noons = [datetime(2030, 1, 1, 12, tzinfo=UTC) + number * DAY for number in range(365)]
    before = [a for a, b in pairwise(noons) if a.astimezone(zone).utcoffset() != b.astimezone(zone).utcoffset()]
    minutes = [[noon + number * MINUTE for number in range(2 * 1440)] for noon in before]
    return [[(each, each.astimezone(zone).replace(tzinfo=None)) for each in one] for one in minutes]


def clock(pick):
    """Which times, while the clocks change. It starts anywhere, also within an hour that is repeated."""
    zone = ZoneInfo(pick.choice(ZONES))
    timeline = pick.choice(changes(zone))
    (minute, minutes), (hour, hours) = field(pick, 0, 59), field(pick, 0, 23, likely=(23, 0, 1, 2, 3))
    second, seconds = field(pick, 0, 59) if pick.random() < 0.1 else ("0", {0})
    weekday, weekdays = field(pick, 1, 7, WEEKDAYS) if pick.random() < 0.3 else ("*", range(1, 8))
    change = next(b[0] for a, b in pairwise(timeline) if b[1] - a[1] != MINUTE)
    start = max(change + timedelta(seconds=pick.randint(-7200, 7200) * pick.choice([1, 1, 9])), timeline[1][0])

    def fits(wall):
        return wall.minute in minutes and wall.hour in hours and wall.isoweekday() % 7 + 1 in weekdays

    def check(case):
        expected, latest = [], timeline[0][1]
        for moment, wall in timeline:
            is_due = fits(wall)
            if not (minute.startswith("*") or hour.startswith("*")):
                is_due = is_due and wall > latest
                if any(fits(latest + number * MINUTE) for number in range(1, (wall - latest) // MINUTE)):
                    expected.append(moment)
                latest = max(latest, wall)
            expected += [moment + timedelta(seconds=each) for each in seconds] if is_due else []
        end = min(start + (DAY if len(seconds) == 1 else DAY / 8), timeline[-1][0])
        expected = sorted({each for each in expected if start < each < end})[:200]
        times = parse_cron(case[0], "quartz").after(start.astimezone(zone))
        found = list(takewhile(lambda each: each < end, islice(times, 200)))
        assert found == expected, f"other times: {[(str(e), e in found) for e in sorted({*found} ^ {*expected})[:3]]}"
        return "value"

    return (f"{second} {minute} {hour} ? * {weekday}", zone.key, str(start)), check


def damaged(pick):
    def check(case):
        try:
            cron = parse_cron(*case)
        except FlowmillError as error:
            assert error.problem.fix
            return "refused"
        start = datetime(2030, 3, 30, tzinfo=ZoneInfo("Europe/London"))
        assert all(a < b for a, b in pairwise([start, *islice(cron.after(start), 5)])), "its times do not rise"
        return "value"

    line, dialect = calendar(pick)[0]
    return (mutate(pick, line, [*"*?/-,#LW@ 0179", "31", "FEB", "2199", "*/"]), pick.choice([None, dialect])), check


WAYS = [calendar, clock, damaged, damaged]
