"""Conditions that any trigger may have: on the calendar, on a template, or on other conditions."""

from collections.abc import Iterable
from datetime import UTC, datetime, time, timedelta
from typing import Any, ClassVar, Literal, get_args

from flowmill.core.problem import FlowmillError, Problem
from flowmill.formats.flow.base import Context, Text, Typed, flow_type, spec
from flowmill.formats.times import parse_moment
from flowmill.tasks.spec import refusal

Weekday = Literal["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"]
Week = Literal["FIRST", "SECOND", "THIRD", "FOURTH", "LAST"]
ZERO = timedelta()


def condition_type(name: str) -> Any:
    return flow_type(f"core.condition.{name}", f"core.condition.{name}Condition")


@spec
class Condition(Typed):
    noun: ClassVar[str] = "condition"

    async def holds(self, context: Context) -> bool:
        raise NotImplementedError


async def all_hold(conditions: Iterable[Condition], context: Context) -> bool:
    for condition in conditions:
        if not await condition.holds(context):
            return False
    return True


@condition_type("Or")
@spec
class Or(Condition):
    conditions: list[Condition]

    async def holds(self, context: Context) -> bool:
        for condition in self.conditions:
            if await condition.holds(context):
                return True
        return False


@condition_type("Not")
@spec
class Not(Or):
    async def holds(self, context: Context) -> bool:
        return not await super().holds(context)


@condition_type("Expression")
@flow_type("core.condition.VariableCondition")
@spec
class Expression(Condition):
    expression: Text

    async def holds(self, context: Context) -> bool:
        return (await context.text(self.expression)).strip() not in ("", "false")


@spec
class Calendar(Condition):
    """Looks at `date`, or else at the schedule's slot in its own zone, or else at the present in UTC."""

    date: Text | None = None

    async def holds(self, context: Context) -> bool:
        moment = context.names["trigger"].get("date") or datetime.now(UTC)
        if self.date:
            given = await context.value(self.date)
            moment = given if isinstance(given, datetime) else parse_moment(str(given), moment.tzinfo or UTC)
        return self.covers(moment)

    def covers(self, moment: datetime) -> bool:
        raise NotImplementedError


@condition_type("Weekend")
@spec
class Weekend(Calendar):
    def covers(self, moment: datetime) -> bool:
        return moment.weekday() >= 5


@condition_type("DayWeek")
@spec
class DayWeek(Calendar):
    day_of_week: Weekday

    def covers(self, moment: datetime) -> bool:
        return get_args(Weekday).index(self.day_of_week) == moment.weekday()


@condition_type("DayWeekInMonth")
@spec
class DayWeekInMonth(DayWeek):
    day_in_month: Week

    def covers(self, moment: datetime) -> bool:
        is_last = (moment + timedelta(weeks=1)).month != moment.month
        is_nth = get_args(Week)[(moment.day - 1) // 7] == self.day_in_month
        return super().covers(moment) and (is_last if self.day_in_month == "LAST" else is_nth)


@condition_type("DateTimeBetween")
@spec
class DateTimeBetween(Calendar):
    """Neither end is included. One with no offset is in the zone of the date."""

    after: str = ""
    before: str = ""

    def problems(self) -> Iterable[Problem]:
        if not (self.after or self.before):
            yield Problem("missing-key", "this condition has neither `after` nor `before`", "add one", self.at)
        yield from refusal(self.at, self.covers, datetime.now(UTC))

    def covers(self, moment: datetime) -> bool:
        after, before = (text and parse_moment(text, moment.tzinfo or UTC) for text in (self.after, self.before))
        return (not after or after < moment) and (not before or moment < before)


@condition_type("TimeBetween")
@spec
class TimeBetween(DateTimeBetween):
    """If `after` is the later one, the span goes through midnight."""

    def covers(self, moment: datetime) -> bool:
        after, before = (_time(text) if text else None for text in (self.after, self.before))
        is_after, is_before = not after or _since(after, moment) > ZERO, not before or _since(before, moment) < ZERO
        wraps = after and before and after.replace(tzinfo=None) > before.replace(tzinfo=None)
        return (is_after or is_before) if wraps else (is_after and is_before)


@condition_type("PublicHoliday")
@spec
class PublicHoliday(Calendar):
    country: str
    sub_division: str = ""

    def problems(self) -> Iterable[Problem]:
        return refusal(self.at, self.covers, datetime.now(UTC))

    def covers(self, moment: datetime) -> bool:
        from holidays import country_holidays

        try:
            return moment.date() in country_holidays(self.country.upper(), self.sub_division.upper() or None)
        except NotImplementedError as error:
            fix = "write ISO 3166 codes, such as `country: DE` and `subDivision: BY`"
            raise FlowmillError("bad-value", f"no holidays are known there: {error}", fix) from None


def _since(clock: time, moment: datetime) -> timedelta:
    """From that time of the moment's own day."""
    moment = moment.astimezone(clock.tzinfo or moment.tzinfo or UTC)
    return moment - datetime.combine(moment.date(), clock, moment.tzinfo or UTC)


def _time(text: str) -> time:
    try:
        return time.fromisoformat(text)
    except ValueError:
        raise FlowmillError("bad-time", f"{text[:60]!r} is not a time of day", "write it as 09:00:00+02:00") from None
