"""Values as bytes that compare the way MongoDB compares the values, and the values that a path reaches.

Matching, sorting and indexing all go through these keys, so they cannot disagree. No key is a prefix of another.
"""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from struct import Struct
from typing import Any

from flowmill.core.problem import FlowmillError

MISSING: Any = object()

# A key's first byte is its type. Ranges never cross from one type to another.
NO_ITEMS, ABSENT, NULL, NAN, NUMBER, TEXT, DICT, LIST, BYTES, BOOL, MOMENT, TIME, SPAN, END = (
    bytes([tag]) for tag in range(1, 15)
)
EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)
LISTS = (list, tuple)

_DOUBLE = Struct(">d")
_INVERTED = bytes(range(255, -1, -1))


def key(value: Any) -> bytes:
    """Equal for equal values: 1 and 1.0, dicts in any order, a naive datetime and the same one in UTC."""
    if isinstance(value, str):
        return TEXT + _terminated(value.encode(errors="surrogatepass"))
    if isinstance(value, bool):
        return BOOL + bytes([value])
    if isinstance(value, int | float):
        return _number(value)
    if isinstance(value, dict):
        # MongoDB compares two entries by the type of their values, then by name, then by value.
        entries = sorted([(key(name), key(item)) for name, item in value.items()])
        return DICT + b"".join([(NUMBER if item == NAN else item[:1]) + name + item for name, item in entries]) + b"\0"
    if value is None:
        return NULL
    if value is MISSING:
        return ABSENT
    if isinstance(value, LISTS):
        return LIST + b"".join(map(key, value)) + b"\0"
    return _rare(value)


def _rare(value: Any) -> bytes:
    if isinstance(value, datetime):
        return MOMENT + _duration(value - (EPOCH if value.tzinfo is None else EPOCH.replace(tzinfo=UTC)))
    if isinstance(value, date):
        return key(datetime.combine(value, time()))
    if isinstance(value, set | frozenset):
        return LIST + b"".join(sorted(map(key, value))) + b"\0"
    if isinstance(value, bytes):
        return BYTES + len(value).to_bytes(4) + value
    if isinstance(value, time):
        return TIME + _terminated(value.isoformat().encode())
    if isinstance(value, timedelta):
        return SPAN + _duration(value)
    cause = f"a {type(value).__name__} cannot be stored or compared"
    raise FlowmillError("unstorable-value", cause, "use text, numbers, dates, and lists or dicts of them")


def _terminated(data: bytes) -> bytes:
    return data.replace(b"\0", b"\0\1") + b"\0\0"


def _duration(span: timedelta) -> bytes:
    return (span // MICROSECOND + (1 << 71)).to_bytes(9)


def _number(value: float) -> bytes:
    if value != value:
        return NAN
    # The nearest float, then what rounding took from a large integer. Adding 0.0 turns -0.0 into 0.0.
    rounded = value + 0.0 if isinstance(value, float) else float(max(-(2**1023), min(value, 2**1023)))
    bits = _DOUBLE.pack(rounded)
    bits = inverted(bits) if rounded < 0 else bytes([bits[0] | 0x80]) + bits[1:]
    if rounded == value:
        return NUMBER + bits + b"\1"
    rest = int(value) - int(rounded)
    digits = abs(rest).to_bytes((rest.bit_length() + 7) // 8)
    digits = len(digits).to_bytes(4) + digits
    return NUMBER + bits + (b"\2" + digits if rest > 0 else b"\0" + inverted(digits))


def inverted(data: bytes) -> bytes:
    return data.translate(_INVERTED)


def reach(value: Any, parts: Sequence[str]) -> list[Any]:
    """The values at a path, which descends into the dicts of a list. `MISSING` stands for an absent field."""
    for depth, part in enumerate(parts):
        if isinstance(value, dict):
            value = value.get(part, MISSING)
        elif isinstance(value, LISTS):
            found = [end for item in value if isinstance(item, dict) for end in reach(item, parts[depth:])]
            if part.isdecimal() and len(part) < 20 and int(part) < len(value):
                found += reach(value[int(part)], parts[depth + 1 :])
            return found
        else:
            return [MISSING]
    return [value]


def candidates(value: Any, parts: Sequence[str]) -> list[Any]:
    """What a condition on the path is tried on: each value reached and, if that is a list, its items."""
    found = reach(value, parts)
    return found + [item for end in found if isinstance(end, LISTS) for item in end]


def sort_key(document: Any, sort: Sequence[tuple[str, int]]) -> bytes:
    """Missing sorts as null. A list sorts by its least item going up, and by its greatest going down."""
    pieces = []
    for path, direction in sort:
        keys: list[bytes] = []
        for end in reach(document, path.split(".")) or [MISSING]:
            if isinstance(end, LISTS):
                keys += map(key, end) if end else [NO_ITEMS]
            else:
                keys.append(NULL if end is MISSING else key(end))
        pieces.append(min(keys) if direction > 0 else inverted(max(keys)))
    return b"".join(pieces)
