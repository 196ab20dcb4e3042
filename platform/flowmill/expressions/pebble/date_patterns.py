"""Java's date patterns, for writing and for reading."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from flowmill.expressions.pebble.values import refuse

MAX_PATTERN = 200

# Fields that only the named forms use: f is the fraction if there is one, r the [region] if there is one,
# R an offset or GMT, and i, j and J the ISO weekday, week and week's year.
_DAY, _TIME = "yyyy-MM-dd", "HH:mm:ss"
NAMED = {
    "iso": f"{_DAY}'T'{_TIME}.SSSSSSXXX",
    "iso_milli": f"{_DAY}'T'{_TIME}.SSSXXX",
    "iso_sec": f"{_DAY}'T'{_TIME}XXX",
    "sql": f"{_DAY} {_TIME}.SSSSSS",
    "sql_milli": f"{_DAY} {_TIME}.SSS",
    "sql_sec": f"{_DAY} {_TIME}",
    "basic_iso_date": "yyyyMMddXX",
    "iso_local_date": _DAY,
    "iso_local_time": f"{_TIME}f",
    "iso_local_date_time": f"{_DAY}'T'{_TIME}f",
    "iso_ordinal_date": "yyyy-DDDXXX",
    "iso_week_date": "JJJJ-'W'jj-iXXX",
    "rfc_1123_date_time": f"EEE, d MMM yyyy {_TIME} R",
    **dict.fromkeys(("iso_date", "iso_offset_date"), f"{_DAY}XXX"),
    **dict.fromkeys(("iso_time", "iso_offset_time"), f"{_TIME}fXXX"),
    **dict.fromkeys(("iso_instant", "iso_offset_date_time"), f"{_DAY}'T'{_TIME}fXXX"),
    **dict.fromkeys(("iso_date_time", "iso_zoned_date_time"), f"{_DAY}'T'{_TIME}fXXXr"),
}
_PIECE = re.compile(r"(([A-Za-z])\2*)|'((?:[^']|'')*)'|[\[\]]|(.)", re.DOTALL)
_OFFSET = re.compile(r"(?:UTC?|GMT)?(?:([-+])(\d\d?):?(\d\d)?)?|Z")
_ENGLISH = {
    "M": "January February March April May June July August September October November December".split(),  # noqa: SIM905
    "E": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split(),  # noqa: SIM905
}


def _week_end(moment: datetime) -> datetime:
    """Weeks run from Sunday, and belong to the year of their Saturday."""
    return moment + timedelta(days=(5 - moment.weekday()) % 7)


_NUMBERS: dict[str, Callable[[datetime], int]] = {
    "y": lambda at: at.year,
    "u": lambda at: at.year,
    "Y": lambda at: _week_end(at).year,
    "Q": lambda at: (at.month + 2) // 3,
    "M": lambda at: at.month,
    "w": lambda at: (_week_end(at).timetuple().tm_yday + 6) // 7,
    "W": lambda at: (at.day + at.replace(day=1).isoweekday() % 7 + 6) // 7,
    "F": lambda at: (at.day + 6) // 7,
    "D": lambda at: at.timetuple().tm_yday,
    "d": lambda at: at.day,
    "e": lambda at: at.isoweekday() % 7 + 1,
    "H": lambda at: at.hour,
    "k": lambda at: at.hour or 24,
    "K": lambda at: at.hour % 12,
    "h": lambda at: at.hour % 12 or 12,
    "m": lambda at: at.minute,
    "s": lambda at: at.second,
    "n": lambda at: at.microsecond * 1000,
    "J": lambda at: at.isocalendar().year,
    "j": lambda at: at.isocalendar().week,
    "i": lambda at: at.isoweekday(),
}
_LETTERS = {*_NUMBERS, *"GEaSXxZOzV"} - {*"Jji"}


def zone_named(name: str) -> tzinfo:
    try:
        if offset := _OFFSET.fullmatch(name):
            span = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
            return timezone(-span if offset[1] == "-" else span) if span else UTC
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        refuse("the time zone is not known", "use a name like 'Europe/Paris', or an offset like '+02:00'")


@lru_cache(64)
def locale_named(name: str) -> Any:
    from babel import Locale, UnknownLocaleError

    try:
        return Locale.parse(name.replace("-", "_"))
    except (UnknownLocaleError, ValueError):
        refuse("the locale is not known", "use a language tag like 'fr' or 'pt-BR'")


def _names(letter: str, count: int, locale: str | None) -> list[str]:
    """The months (M), the weekdays (E), or the halves of the day (a)."""
    if letter == "a":
        return ["AM", "PM"]
    if locale is None:
        return [name[: {4: None, 5: 1}.get(count, 3)] for name in _ENGLISH[letter]]
    table = locale_named(locale).months if letter == "M" else locale_named(locale).days
    return [name for _, name in sorted(table["format"][{4: "wide", 5: "narrow"}.get(count, "abbreviated")].items())]


@lru_cache(256)
def _fields(pattern: str) -> list[tuple[str, int]]:
    """Each field as its letter and count, and each literal as its text and 0."""
    if len(pattern) > MAX_PATTERN:
        refuse(f"the date pattern is longer than {MAX_PATTERN} characters")
    fields = []
    for piece in _PIECE.finditer(NAMED.get(pattern, pattern)):
        run, letter, quoted, other = piece.groups()
        if not run:
            fields.append((other or ("" if quoted is None else quoted.replace("''", "'") or "'"), 0))
            continue
        letter = {"L": "M", "q": "Q", "c": "e"}.get(letter, letter)
        if letter not in _LETTERS and pattern not in NAMED:
            refuse("the date pattern has a letter that is no field", "put text in single quotes, as in yyyy-MM-dd'T'HH")
        fields.append(("E" if letter == "e" and len(run) > 2 else letter, len(run)))
    return fields


def _is_name(letter: str, count: int) -> bool:
    return letter in "Ea" or (letter == "M" and count > 2)


def _offset(moment: datetime, letter: str, count: int) -> str:
    digits = moment.strftime("%z")[:5]
    hours, minutes, zero = digits[:3], digits[3:], digits == "+0000"
    if letter == "O" or (letter, count) == ("Z", 4):
        short = f"{int(hours):+}" + f":{minutes}" * (minutes != "00")
        return "GMT" + ("" if zero else f"{hours}:{minutes}" if count == 4 else short)
    if zero and (letter in "XR" or (letter, count) == ("Z", 5)):
        return "GMT" if letter == "R" else "Z"
    if letter in "Xx" and count == 1:
        return digits.removesuffix("00")
    return f"{hours}:{minutes}" if count == 5 or (count == 3 and letter != "Z") else digits


def _written(moment: datetime, letter: str, count: int, locale: str | None) -> str:
    if _is_name(letter, count):
        position = {"M": moment.month - 1, "E": moment.weekday(), "a": moment.hour // 12}[letter]
        return _names(letter, count, locale)[position]
    if letter in _NUMBERS:
        number = _NUMBERS[letter](moment)
        if letter == "Q" and count > 2:
            return f"Q{number}"
        return str(number % 100 if letter in "yuY" and count == 2 else number).zfill(count)
    region = getattr(moment.tzinfo, "key", None)
    match letter:
        case "S":
            return f"{moment.microsecond:06}".ljust(count, "0")[:count]
        case "f":
            return f".{moment.microsecond:06}".rstrip("0").rstrip(".")
        case "r":
            return f"[{region}]" if region else ""
        case "V":
            return region or _offset(moment, "X", 3)
        case "z":
            return moment.tzname() or ""
        case "G":
            return "AD"
    return _offset(moment, letter, count)


def write_date(moment: datetime, pattern: str, locale: str | None) -> str:
    return "".join(_written(moment, text, count, locale) if count else text for text, count in _fields(pattern))


def _shape(letter: str, count: int, locale: str | None) -> str:
    if _is_name(letter, count):
        return "|".join(map(re.escape, _names(letter, count, locale)))
    if letter in _NUMBERS or letter == "S":
        # Possessive, so that a row of short fields cannot backtrack without end.
        return rf"\d{{{count}}}" if count > 1 or letter == "S" else rf"\d{{1,{4 if letter in 'yuYD' else 2}}}+"
    return {"f": r"(?:\.\d+)?", "r": r"(?:\[.+\])?", "G": "AD"}.get(letter, r"[-+]\d\d:?(?:\d\d)?|[A-Z][\w/+:-]*+")


def read_date(text: str, pattern: str, locale: str | None) -> datetime:
    """Naive unless the text gives a zone. Raises ValueError if it does not fit."""
    fields = _fields(pattern)
    shape = "".join(f"({_shape(piece, count, locale)})" if count else re.escape(piece) for piece, count in fields)
    if not (match := re.fullmatch(shape, text, re.IGNORECASE)):
        raise ValueError
    found: dict[str, int] = {}
    zone = None
    for (letter, count), part in zip((field for field in fields if field[1]), match.groups(), strict=True):
        if _is_name(letter, count):
            found[letter] = [name.lower() for name in _names(letter, count, locale)].index(part.lower()) + 1
        elif letter in "yuY":
            found["y"] = int(part) + (2000 if count == 2 else 0)
        elif letter in _NUMBERS:
            found[letter] = int(part)
        elif letter in "Sf":
            found["S"] = int(part.lstrip(".").ljust(6, "0")[:6])
        elif part and letter != "G":
            zone = zone_named(part.strip("[]"))
    get = found.get
    if "J" in found:
        day = datetime.fromisocalendar(found["J"], found["j"], found["i"])
    else:
        day = datetime(get("y", 0), get("M", 1), get("d", 1)) + timedelta(days=get("D", 1) - 1)
    hour = get("H", get("k", 0) % 24) + get("h", get("K", 0)) % 12 + 12 * (get("a") == 2 and "H" not in found)
    return day.replace(hour=hour, minute=get("m", 0), second=get("s", 0), microsecond=get("S", 0), tzinfo=zone)
