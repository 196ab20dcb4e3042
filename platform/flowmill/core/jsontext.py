"""Plain values as JSON, for people, models and other programs. Types that JSON lacks become text or lists."""

import math
from base64 import b64encode
from datetime import date, time, timedelta
from typing import Any

import orjson

_AS_IS = {str, int, bool, type(None)}


def to_json(value: Any, *, indent: bool = False) -> bytes:
    options = orjson.OPT_NON_STR_KEYS | (orjson.OPT_INDENT_2 if indent else 0)
    try:
        return orjson.dumps(value, default=_simpler, option=options)
    except orjson.JSONEncodeError:
        # orjson refuses integers beyond 64 bits, lone surrogates, tuple keys and very deep nesting.
        import json

        layout: dict[str, Any] = {"indent": 2} if indent else {"separators": (",", ":")}
        return json.dumps(jsonable(value), ensure_ascii=False, **layout).encode(errors="backslashreplace")


def jsonable(value: Any) -> Any:
    """`value` using only the types that JSON has."""
    # Most keys and items need no call, and a large value has millions.
    if isinstance(value, dict):
        return {
            key if type(key) is str else _key(key): item if type(item) in _AS_IS else jsonable(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [item if type(item) in _AS_IS else jsonable(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    return jsonable(_simpler(value))


def _key(key: Any) -> str:
    simple = jsonable(key)
    return simple if isinstance(simple, str) else to_json(simple).decode()


def _simpler(value: Any) -> Any:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, tuple):
        return list(value)
    if fields := getattr(value, "__dataclass_fields__", None):
        return {name: getattr(value, name) for name in fields}
    raise TypeError(f"a {type(value).__name__} has no JSON form")
