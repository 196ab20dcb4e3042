from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

from flowmill.core.problem import FlowmillError
from flowmill.formats.cron import parse_cron

FRIDAY = datetime(2030, 5, 31, 12, tzinfo=UTC)


def times(line, count, dialect=None, after=FRIDAY):
    return list(islice(parse_cron(line, dialect).after(after), count))


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("*/20 * * * *", ["05-31 12:20:00", "05-31 12:40:00", "05-31 13:00:00"]),
        ("0 9 * * 1", ["06-03 09:00:00"]),
        ("0 9 * * 7", ["06-02 09:00:00"]),
        ("0 9 * * sat-mon", ["06-01 09:00:00", "06-02 09:00:00", "06-03 09:00:00", "06-08 09:00:00"]),
        ("0 9 4 * MON", ["06-03 09:00:00", "06-04 09:00:00"]),
        ("0 23-1 * * *", ["05-31 23:00:00", "06-01 00:00:00", "06-01 01:00:00", "06-01 23:00:00"]),
        ("@weekly", ["06-02 00:00:00"]),
        ("15/20 0 9 * * ?", ["06-01 09:00:15", "06-01 09:00:35", "06-01 09:00:55"]),
        ("0 0 9 ? * 1", ["06-02 09:00:00"]),
        ("0 0 9 ? * 2-6", ["06-03 09:00:00", "06-04 09:00:00"]),
        ("0 0 9 ? * */3", ["06-01 09:00:00", "06-02 09:00:00", "06-05 09:00:00"]),
        ("0 0 9 ? * 6L", ["06-28 09:00:00"]),
        ("0 0 9 ? * FRIL", ["06-28 09:00:00"]),
        ("0 0 9 ? * L", ["06-01 09:00:00"]),
        ("0 0 9 ? * 6#3", ["06-21 09:00:00"]),
        ("0 0 9 L * ?", ["06-30 09:00:00", "07-31 09:00:00"]),
        ("0 0 9 L-2 * ?", ["06-28 09:00:00", "07-29 09:00:00"]),
        ("0 0 9 LW * ?", ["06-28 09:00:00"]),
        ("0 0 9 1W * ?", ["06-03 09:00:00", "07-01 09:00:00"]),
        ("0 0 9 15W * ?", ["06-14 09:00:00", "07-15 09:00:00", "08-15 09:00:00", "09-16 09:00:00"]),
        ("0 0 9 30W JUN ?", ["06-28 09:00:00"]),
        ("0 0 9 * * MON", ["06-03 09:00:00"]),
        ("0 17 ? * MON,WED *", ["06-03 17:00:00", "06-05 17:00:00"]),
        ("30 6 1 * ? 2030", ["06-01 06:30:00"]),
    ],
)
def test_each_dialect_gives_the_times_that_its_users_expect(line, wanted):
    assert [f"{each:%m-%d %H:%M:%S}" for each in times(line, len(wanted))] == wanted


def test_years_are_kept_to_and_come_to_an_end():
    assert [each.year for each in times("0 0 0 1 1 ? 2020,2033,2190", 5)] == [2033, 2190]


@pytest.mark.parametrize("line", ["0 0 12 * * *", "*/5 * * * * *", "0 0 12 * * 1"])
def test_a_line_with_two_meanings_is_refused_until_its_dialect_is_named(line):
    with pytest.raises(FlowmillError, match="dialect: quartz") as refused:
        parse_cron(line)
    assert refused.value.code == "ambiguous-cron"
    assert times(line, 1, "quartz")


def test_the_dialect_decides_the_meaning():
    assert times("0 0 12 * * *", 1, "quartz") == [datetime(2030, 6, 1, 12, tzinfo=UTC)]
    assert times("0 0 12 * * *", 1, "odsl") == [datetime(2030, 6, 12, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "0 fields"),
        ("61 * * * *", "minute '61' is not 0 to 59"),
        ("*/90 * * * *", "steps of 90"),
        ("*/0 * * * *", "minute cannot be"),
        ("0 0 30 2 *", "none of its months"),
        ("0 0 0 29 2 ? 2031", "never comes"),
        ("0 0 9 ? * 0", "weekday '0' is not 1 to 7"),
        ("0 0 9 1 * MON *", "must be `?`"),
        ("0 9 * * MONDAY", "weekday"),
        ("٣ * * * *", "minute"),
        ("@dayly", "write '@daily'"),
        ("1," * 900, "1,000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_line_is_refused_with_its_cause(line, words):
    with pytest.raises(FlowmillError) as refused:
        parse_cron(line)
    assert (refused.value.code, words in str(refused.value)) == ("bad-cron", True)


@pytest.mark.parametrize("zone", ["Europe/London", "America/Santiago", "America/Havana", "Australia/Lord_Howe"])
@pytest.mark.parametrize("line", ["30 1 * * *", "0 0 0 * * ?", "15 2 * * ? *", "30 23 * * *"])
def test_p13_a_time_of_day_comes_once_for_each_day_of_a_year(zone, line):
    start = datetime(2029, 12, 31, 23, 59, tzinfo=ZoneInfo(zone))
    days = [each.astimezone(start.tzinfo).date() for each in times(line, 365, after=start)]
    assert days == [start.date() + timedelta(days=1 + number) for number in range(365)]


def test_no_time_is_lost_where_the_clocks_change_off_the_hour():
    found = times("*/12 3 * * *", 1, after=datetime(2030, 9, 29, 1, tzinfo=ZoneInfo("Pacific/Chatham")))
    assert found == [datetime(2030, 9, 28, 14, 3, tzinfo=UTC)]


@pytest.mark.parametrize("day", [(3, 30), (10, 26)])
def test_p13_a_line_for_every_hour_keeps_its_pace_when_the_clocks_change(day):
    found = times("*/30 * * * *", 100, after=datetime(2030, *day, tzinfo=ZoneInfo("Europe/London")))
    assert found == [found[0] + timedelta(minutes=30 * number) for number in range(100)]
