"""Filters and functions of numbers."""

from typing import Any

from flowmill.expressions.pebble.date_patterns import locale_named
from flowmill.expressions.pebble.library import filter_, function
from flowmill.expressions.pebble.scope import Scope
from flowmill.expressions.pebble.values import LISTS, is_number, kind_of, refuse

_TYPES = {"INT": int, "LONG": int, "BIGINTEGER": int, "FLOAT": float, "DOUBLE": float, "BIGDECIMAL": float}


def _number(value: Any) -> Any:
    if not is_number(value):
        refuse(f"a number is needed, not {kind_of(value)}", "turn text into a number with '| number'")
    return value


@filter_("abs")
def absolute(value: Any) -> Any:
    return abs(_number(value))


@filter_("number", text=True)
def number(text: str, type_: str | None = None) -> Any:
    if type_ is not None and type_.upper() not in _TYPES:
        refuse("number does not know this type", f"use one of {', '.join(_TYPES)}")
    convert = _TYPES[type_.upper()] if type_ else int if text.strip().lstrip("+-").isdecimal() else float
    try:
        return convert(text)
    except ValueError:
        refuse(f"the text is not a {'whole ' if convert is int else ''}number", "check the input of '| number'")


@filter_("numberFormat", "numberformat")
def number_format(value: Any, format_: str = "#,##0.###", locale: str = "en") -> str:
    from babel.numbers import format_decimal

    if len(format_) > 100:
        refuse("the number pattern is longer than 100 characters")
    return format_decimal(_number(value), format_, locale_named(locale))


def _candidates(scope: Scope, values: tuple[Any, ...]) -> list[Any]:
    return list(map(_number, scope.each(values[0] if len(values) == 1 and isinstance(values[0], LISTS) else values)))


@function("min")
def smallest(scope: Scope, *numbers: Any) -> Any:
    return min(_candidates(scope, numbers))


@function("max")
def largest(scope: Scope, *numbers: Any) -> Any:
    return max(_candidates(scope, numbers))
