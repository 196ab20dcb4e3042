"""Turns the objects that scripts commonly return into plain values."""

from collections import deque
from collections.abc import ItemsView, Iterator, KeysView, Mapping, Set, ValuesView
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from typing import Any
from uuid import UUID

from flowmill.core.problem import FlowmillError

_SCALARS = {type(None), bool, int, float, str, bytes, datetime, date, time, timedelta}
_FIX = "return text, numbers, dates, and lists or dicts of them"


def make_plain(value: Any) -> Any:
    try:
        return _plain(value)
    except RecursionError:
        raise FlowmillError(
            "unstorable-value", "the script's data holds itself or is nested too deeply", _FIX
        ) from None


def _plain(value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    match value:
        case Enum():
            return _plain(value.value)
        case Mapping():
            return {_plain(key): _plain(item) for key, item in value.items()}
        case list() | deque() | range() | KeysView() | ValuesView() | ItemsView() | Iterator():
            return [_plain(item) for item in value]
        case tuple():
            return tuple(map(_plain, value))
        case frozenset():
            return frozenset(map(_plain, value))
        case Set():
            return set(map(_plain, value))
        case str():
            return str.__str__(value)  # the text itself, whatever the subclass prints as
        case bytes() | bytearray() | memoryview():
            return bytes(value)
        case int():
            return int(value)
        case float():
            return float(value)
        case Decimal() | Fraction():
            return int(value) if float(value).is_integer() else float(value)
        case datetime():
            return datetime.combine(value.date(), value.timetz())
        case date():
            return date(value.year, value.month, value.day)
        case timedelta():
            return timedelta(value.days, value.seconds, value.microseconds)
        case PurePath() | UUID():
            return str(value)
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    for method in ("tolist", "model_dump"):  # NumPy and pydantic
        if hasattr(value, method):
            return _plain(getattr(value, method)())
    raise FlowmillError("unstorable-value", f"the script's data holds a value of type {type(value).__name__}", _FIX)
