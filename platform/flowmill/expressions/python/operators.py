"""The operators whose result or cost can be far larger than their operands."""

import math
import operator
from collections.abc import Callable
from typing import Any

from flowmill.expressions.python.limits import MAX_BYTES, SLOT, VIEWS, Meter, check_bits, check_items, check_text
from flowmill.expressions.python.text import percent

_SEQUENCES = (str, bytes, list, tuple)
_SCANNED = frozenset({*_SEQUENCES, range, type({}.values())})


def _reserve(meter: Meter, like: Any, length: int) -> None:
    if isinstance(like, str | bytes):
        check_text(length)
        meter.spend(length)
    else:
        check_items(length)
        meter.spend(length * SLOT)


def add(meter: Meter, left: Any, right: Any) -> Any:
    if isinstance(left, _SEQUENCES) and isinstance(right, _SEQUENCES):
        _reserve(meter, left, len(left) + len(right))
    return left + right


def multiply(meter: Meter, left: Any, right: Any) -> Any:
    if isinstance(left, _SEQUENCES) and isinstance(right, int):
        _reserve(meter, left, len(left) * max(right, 0))
    elif isinstance(right, _SEQUENCES) and isinstance(left, int):
        _reserve(meter, right, len(right) * max(left, 0))
    else:
        return meter.made(left * right)
    return left * right


def power(meter: Meter, base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1 and exponent > 0:
        check_bits(exponent)
        check_bits(exponent * math.log2(abs(base)))
    return meter.made(base**exponent)


def shift(meter: Meter, number: Any, places: Any) -> Any:
    if isinstance(places, int):
        check_bits(places)
    return meter.made(number << places)


def modulo(meter: Meter, left: Any, right: Any) -> Any:
    if isinstance(left, bytes):
        raise TypeError("bytes cannot be formatted with %; format text and encode it")
    return percent(meter, left, right) if isinstance(left, str) else left % right


def _on_sets(apply: Callable[[Any, Any], Any]) -> Callable[[Meter, Any, Any], Any]:
    def guarded(meter: Meter, left: Any, right: Any) -> Any:
        if type(left) in VIEWS or type(right) in VIEWS:  # a view hashes whatever it is combined with
            left, right = (meter.checked(list(side) if hasattr(side, "__next__") else side) for side in (left, right))
        return meter.made(apply(left, right))

    return guarded


subtract, union, intersect, differ = map(_on_sets, (operator.sub, operator.or_, operator.and_, operator.xor))


def check_search(meter: Meter, item: Any, within: Any) -> None:
    """A search compares `item` with every entry, so a large one is only looked for among entries of bounded size."""
    size = len(item) if type(item) is str else 0 if type(item) is int else meter.weigh(item)
    if type(within) in _SCANNED and len(within) > 1024:
        meter.step(len(within) >> 8)  # cheap in steps, but enough to bring on a look at the clock
    if type(within) in _SCANNED and size * len(within) > MAX_BYTES:
        meter.weigh(within)


def contains(meter: Meter, item: Any, within: Any) -> bool:
    check_search(meter, item, within)
    return item in within
