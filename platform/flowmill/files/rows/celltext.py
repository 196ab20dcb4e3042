"""A spreadsheet's number or date as its cell shows it, in English."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import Any

TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|AM/PM|A/P|General|E[+-]0+|y+|m+|d+|h+|s+|.', re.IGNORECASE)
BY_LOCALE = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
"""These built-in formats follow the reader's country, so they become the form that nobody misreads."""
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
DIGITS = ("0", "#", "?")
ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


def shown(value: Any, format: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if format == "General":
        return _general(value)
    sections = _sections(BY_LOCALE.get(format, format))
    if isinstance(value, date | time | timedelta):
        return _moment(value, sections[0])
    if any(token.startswith(("[<", "[>", "[=", "/")) for section in sections for token in section):
        return _general(value)  # conditions and fractions
    if value < 0 and len(sections) > 1:
        return _number(-value, sections[1])
    sign = "-" if value < 0 else ""
    return sign + _number(abs(value), sections[2 if value == 0 and len(sections) > 2 else 0])


@lru_cache(256)
def _sections(format: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in TOKEN.findall(format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _general(value: Any) -> str:
    return format(Decimal(f"{value:.15g}"), "f") if isinstance(value, float) else str(value)


def _literal(token: str) -> str:
    if token[0] == "[":
        return token[2:-1].partition("-")[0] if token[1] == "$" else ""
    return {'"': token[1:-1], "\\": token[1:], "_": "", "*": ""}.get(token[0], token)


def _number(value: float, tokens: list[str]) -> str:
    places = [index for index, token in enumerate(tokens) if token in DIGITS]
    if not places:
        return "".join(_general(value) if each.lower() in ("general", "@") else _literal(each) for each in tokens)
    point = tokens.index(".") if "." in tokens else places[-1] + 1
    whole, decimals = [at for at in places if at < point], [at for at in places if at > point]
    thousands = sum(token == "," for token in tokens[places[-1] : places[-1] + 4])
    number = Decimal(_general(value)).scaleb(2 * tokens.count("%") - 3 * thousands, ROUNDING)
    parts = ["" if token in (*DIGITS, ",") else _literal(token) for token in tokens]
    for at, token in enumerate(tokens):
        if token[:2].upper() in ("E+", "E-"):
            power = Context(len(decimals) + 1, ROUND_HALF_UP).plus(number).adjusted() if number else 0
            number, parts[at] = number.scaleb(-power), f"E{power:+0{len(token) - 1}}"
    before, _, after = format(ROUNDING.quantize(number, Decimal(1).scaleb(-len(decimals))), "f").partition(".")
    before = before.lstrip("0").zfill(sum(tokens[at] == "0" for at in whole))
    for at, digit in zip(decimals, after.rstrip("0").ljust(len(decimals)), strict=True):
        parts[at] = digit.strip() or "0" * (tokens[at] == "0")
    if whole and "," in tokens[whole[0] : whole[-1]]:
        before = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", before)
    else:
        # From the right, since text may stand between digits, as in a phone number.
        for at in reversed(whole[1:]):
            before, parts[at] = before[:-1], before[-1:]
    first = whole[0] if whole else point
    parts[first] = before + parts[first]
    return "".join(parts).strip()


def _moment(value: date | time | timedelta, tokens: list[str]) -> str:
    start = datetime(1899, 12, 30)
    if isinstance(value, timedelta):
        moment = start + abs(value)
    elif isinstance(value, time):
        moment = datetime.combine(start, value)
    else:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    codes = [token.lower() for token in tokens]
    is_twelve = "am/pm" in codes or "a/p" in codes
    units = [(at, code.lstrip("[")[0]) for at, code in enumerate(codes) if re.fullmatch(r"\[?[ymdhs]+\]?", code)]
    letters = " " + "".join(letter for _, letter in units) + " "
    # `m` is minutes after hours or before seconds, and else the month.
    minutes = {at for index, (at, _) in enumerate(units) if letters[index] == "h" or letters[index + 2] == "s"}
    fraction = iter(f"{moment.microsecond:06}")
    parts = ["-"] if isinstance(value, timedelta) and value < timedelta() else []
    for at, code in enumerate(codes):
        if re.fullmatch(r"\[(h+|m+|s+)\]", code):
            elapsed = (moment - start) // timedelta(seconds={"h": 3600, "m": 60, "s": 1}[code[1]])
            parts.append(str(elapsed).zfill(len(code) - 2))
        elif code in ("am/pm", "a/p"):
            parts.append(tokens[at].split("/")[moment.hour >= 12])
        elif code[0] in "ymdhs":
            parts.append(_unit(moment, code, is_minute=at in minutes, is_twelve=is_twelve))
        else:
            parts.append(next(fraction, "0") if code == "0" else _literal(tokens[at]))
    return "".join(parts).strip()


def _unit(moment: datetime, code: str, *, is_minute: bool, is_twelve: bool) -> str:
    letter, size = code[0], len(code)
    if letter == "y":
        return str(moment.year)[0 if size > 2 else -2 :]
    if size > 2 and letter in "md":
        name = MONTHS[moment.month - 1] if letter == "m" else DAYS[moment.weekday()]
        return name[:3] if size == 3 else name
    hour = (moment.hour - 1) % 12 + 1 if is_twelve else moment.hour
    numbers = {"m": moment.minute if is_minute else moment.month, "d": moment.day, "h": hour, "s": moment.second}
    return str(numbers[letter]).zfill(size)
