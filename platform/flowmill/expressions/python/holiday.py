"""`$.holiday`"""

import re
from datetime import date as Date
from datetime import datetime
from functools import lru_cache

from flowmill.expressions.python.limits import Meter

COST = 200


def holiday(meter: Meter, date: Date | str, country: str) -> bool:
    """Whether it is a public holiday in a country such as `US`, a part of one such as `DE-BY`, or a market."""
    meter.spend(COST)
    day = datetime.fromisoformat(date) if isinstance(date, str) else date
    if not isinstance(day, Date) or not isinstance(country, str):
        raise TypeError("$.holiday takes a date and a country's code, as in $.holiday('2030-12-25', 'GB')")
    return Date(day.year, day.month, day.day) in _holidays(country.upper(), day.year)


@lru_cache(256)
def _holidays(code: str, year: int) -> frozenset[Date]:
    from holidays import country_holidays

    country, _, part = code.partition("-")
    try:
        if re.fullmatch("[A-Z]{2,4}", country):
            return frozenset(country_holidays(country, part or None, years=year))
    except NotImplementedError:
        pass
    raise ValueError("no holidays are known there; write an ISO code such as US or DE-BY")
