"""How values look to a template: as text, as JSON, as truth, and by name in an error."""

import json
from base64 import b64encode
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from typing import Any, NoReturn

from flowmill.core.problem import FlowmillError

LISTS = (list, tuple, set, frozenset)
_KINDS: list[tuple[Any, str]] = [
    (type(None), "null"),
    (bool, "a boolean"),
    (int | float, "a number"),
    (str, "text"),
    (bytes, "bytes"),
    (LISTS, "a list"),
    (Mapping, "a map"),
    (date, "a date"),
    (time, "a time"),
    (timedelta, "a duration"),
]


def refuse(cause: str, fix: str = "") -> NoReturn:
    """Fail a rendering. `cause` never holds a value, since any value may be a secret."""
    raise FlowmillError("template-value", cause, fix)


def kind_of(value: Any) -> str:
    return next((name for kind, name in _KINDS if isinstance(value, kind)), "an unusable value")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, (*LISTS, Mapping)) and not value)


def truth(value: Any) -> bool:
    if isinstance(value, int | float | str):
        return bool(value)
    refuse(f"{kind_of(value)} is neither true nor false", "test it with 'is empty', 'is null' or a comparison")


def to_text(value: Any) -> str:
    """A value as a template prints it: null is empty, lists and maps are compact JSON, and times are ISO 8601."""
    if isinstance(value, str):
        return str.__str__(value)
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, datetime | time):
        precision = "microseconds" if value.microsecond % 1000 else "milliseconds" if value.microsecond else "seconds"
        return value.isoformat(timespec=precision).replace("+00:00", "Z")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return _duration(value)
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, (*LISTS, Mapping)):
        return json_text(value)
    refuse("a value of this kind cannot be written as text")


def _duration(span: timedelta) -> str:
    sign = "-" if span < timedelta() else ""
    minutes, rest = divmod(abs(span), timedelta(minutes=1))
    amounts = str(minutes // 60), str(minutes % 60), f"{rest.total_seconds():f}".rstrip("0").rstrip(".")
    parts = (f"{sign}{amount}{unit}" for amount, unit in zip(amounts, "HMS", strict=True) if amount != "0")
    return "PT" + ("".join(parts) or "0S")


def _simpler(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else to_text(value)


json_text = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_simpler, check_circular=False).encode


def plain(value: Any) -> Any:
    """`value` with every lazy mapping read into a dict, and every sequence a list."""
    if isinstance(value, str):
        return str.__str__(value)
    if value is None or isinstance(value, int | float | bytes | date | time | timedelta):
        return value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in (value if isinstance(value, list | tuple) else _simpler(value))]
