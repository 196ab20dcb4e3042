"""The types of the KV store's values, from text and to JSON."""

import json
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

from flowmill.core.jsontext import jsonable
from flowmill.core.problem import FlowmillError, nearest
from flowmill.formats.flow.dynamic import iso_duration, seconds_of

KvType = Literal["STRING", "NUMBER", "BOOLEAN", "DATETIME", "DATE", "DURATION", "JSON"]


def _number(text: str) -> Any:
    if type(number := json.loads(text, parse_constant=str)) not in (int, float):
        raise ValueError
    return number


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "STRING": (str, "any text"),
    "NUMBER": (_number, "42 or 1.5"),
    "BOOLEAN": (lambda text: {"true": True, "false": False}[text.lower()], "true or false"),
    "DATETIME": (_moment, "2030-01-31T09:00:00Z"),
    "DATE": (lambda text: _moment(text).date(), "2030-01-31"),
    "DURATION": (lambda text: timedelta(seconds=seconds_of(text)), "PT30S or P1D"),
    "JSON": (json.loads, '{"name": "value"}'),
}


def as_type(value: Any, kind: str | None) -> Any:
    """`value`, or what its text spells, as `kind`. With no `kind` it stays as it is."""
    if kind is None:
        return value
    if kind not in _READERS:
        raise FlowmillError("bad-value", f"{kind[:60]!r} is not a type of value", nearest(kind.upper(), _READERS))
    simple = as_json(value)
    text = simple if isinstance(simple, str) else json.dumps(simple, ensure_ascii=False, separators=(",", ":"))
    read, example = _READERS[kind]
    try:
        return read(text if kind == "STRING" else text.strip())
    except (ValueError, KeyError, OverflowError, RecursionError):
        raise FlowmillError("bad-value", f"{text[:60]!r} is not a {kind}", f"write it like {example}") from None


def as_json(value: Any) -> Any:
    if isinstance(value, timedelta):
        return iso_duration(value.total_seconds())
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, date) else jsonable(value)
