"""Amazon Ion text to plain values and back."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from io import BytesIO
from math import isfinite
from typing import IO, Any

from flowmill.core.problem import FlowmillError
from flowmill.expressions.pebble.values import LISTS, to_text

_LONGEST_TEXT = 64 * 2**20


def read_ion(source: str | bytes | IO[bytes]) -> Iterator[Any]:
    """Each top-level value in turn. JSON and JSON Lines are Ion too. Decimals become floats."""
    from amazon.ion import simpleion
    from amazon.ion.exceptions import IonException

    try:
        source = source.removeprefix("\ufeff").encode() if isinstance(source, str) else source
        stream = BytesIO(source.removeprefix(b"\xef\xbb\xbf")) if isinstance(source, bytes) else source
        longest = min(len(source) + 1024, _LONGEST_TEXT) if isinstance(source, bytes) else _LONGEST_TEXT
        for value in simpleion.load(stream, single_value=False, parse_eagerly=False, text_buffer_size_limit=longest):
            yield _from_ion(value)
    except (IonException, ValueError, ArithmeticError, RecursionError):
        raise FlowmillError(
            "bad-ion", "the text is not valid Ion", 'write one value a line, like {id:1,name:"a"}'
        ) from None


def _from_ion(value: Any) -> Any:
    if value is None or type(value).__name__ == "IonPyNull":
        return None
    match value.ion_type.name:
        case "STRUCT":
            return {key: _from_ion(item) for key, item in value.items()}
        case "LIST" | "SEXP":
            return [_from_ion(item) for item in value]
        case "TIMESTAMP":
            day = date(value.year, value.month, value.day)
            return datetime.combine(day, value.timetz()) if value.precision.includes_minute else day
        case "SYMBOL":
            return value.text
        case kind:
            return {"STRING": str, "BOOL": bool, "INT": int, "FLOAT": float, "DECIMAL": float}.get(kind, bytes)(value)


def _for_ion(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {to_text(key): _for_ion(item) for key, item in value.items()}
    if isinstance(value, LISTS):
        return [_for_ion(item) for item in value]
    if isinstance(value, float) and isfinite(value):
        return Decimal(repr(value))  # as a float, 0.1 would be written with twenty digits
    if isinstance(value, date) and not isinstance(value, datetime):
        from amazon.ion.core import Timestamp, TimestampPrecision

        return Timestamp(value.year, value.month, value.day, precision=TimestampPrecision.DAY)
    return to_text(value) if isinstance(value, time | timedelta) else value


def to_ion(value: Any) -> str:
    """One value as one line of Ion, with no line end."""
    from amazon.ion import simpleion
    from amazon.ion.exceptions import IonException

    try:
        return str(simpleion.dumps(_for_ion(value), binary=False, omit_version_marker=True))
    except (IonException, TypeError, ValueError, RecursionError, SystemError):  # the last, for half a surrogate pair
        raise FlowmillError(
            "bad-ion", "a value cannot be written as Ion", "use valid Unicode, and less nesting"
        ) from None


def write_ion(rows: Iterable[Any]) -> str:
    """One line for each row."""
    return "".join(f"{to_ion(row)}\n" for row in rows)
