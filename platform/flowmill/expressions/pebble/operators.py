"""What the operators and the tests after `is` do."""

import json
import math
import operator
from collections.abc import Callable, Mapping
from datetime import date, time, timedelta
from typing import Any, NoReturn

from flowmill.expressions.pebble.scope import Scope
from flowmill.expressions.pebble.values import LISTS, is_empty, is_number, kind_of, refuse, truth
from flowmill.expressions.python.limits import check_items

Operator = Callable[[Scope, Any, Any], Any]


def _mismatch(sign: str, *operands: Any) -> NoReturn:
    fix = "turn text into a number with '| number', and a date with '| timestamp'"
    refuse(f"'{sign}' cannot work on {' and '.join(map(kind_of, operands))}", fix)


def _divide(left: Any, right: Any) -> Any:
    if not right:
        refuse("a number is divided by zero")
    if isinstance(left, float) or isinstance(right, float):
        return left / right
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _remainder(left: Any, right: Any) -> Any:
    quotient = _divide(left, right)
    return math.fmod(left, right) if isinstance(quotient, float) else left - right * quotient


def _arithmetic(sign: str, calculate: Callable[[Any, Any], Any]) -> Operator:
    def apply(scope: Scope, left: Any, right: Any) -> Any:
        if not (is_number(left) and is_number(right)):
            _mismatch(sign, left, right)
        return scope.made(calculate(left, right))

    return apply


_sum, _difference = _arithmetic("+", operator.add), _arithmetic("-", operator.sub)


def concatenate(scope: Scope, left: Any, right: Any) -> str:
    return scope.joined([scope.text(left), scope.text(right)])


def _add(scope: Scope, left: Any, right: Any) -> Any:
    if isinstance(left, str) or isinstance(right, str):
        return concatenate(scope, left, right)
    if isinstance(left, LISTS):
        scope.shares = True
        return scope.made([*left, *(right if isinstance(right, LISTS) else [right])])
    return _sum(scope, left, right)


def _subtract(scope: Scope, left: Any, right: Any) -> Any:
    if not isinstance(left, LISTS):
        return _difference(scope, left, right)
    return [
        item
        for item in scope.each(left, 8)
        if not _contains(scope, right if isinstance(right, LISTS) else [right], [item])
    ]


def _same(left: Any, right: Any) -> bool:
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _equal(scope: Scope, left: Any, right: Any) -> bool:
    if isinstance(left, (*LISTS, dict)) and isinstance(right, (*LISTS, dict)) and len(left) == len(right):
        scope.bounded(left)
    return _same(left, right)


def _contains(scope: Scope, whole: Any, part: Any) -> bool:
    if whole is None:
        return False
    if isinstance(whole, str):
        return scope.text(part) in whole
    parts = scope.bounded(part) if isinstance(part, LISTS) else [scope.bounded(part)]
    if isinstance(whole, Mapping):
        return all(not isinstance(key, (*LISTS, Mapping)) and key in whole for key in parts)
    if not isinstance(whole, LISTS):
        _mismatch("contains", whole, part)
    return all(any(_same(item, wanted) for item in scope.each(whole)) for wanted in parts)


def _ordering(sign: str, compare: Callable[[Any, Any], bool]) -> Operator:
    def apply(scope: Scope, left: Any, right: Any) -> bool:
        if left is None or right is None:
            return False
        times = isinstance(left, date | time | timedelta) and type(left) is type(right)
        if not (times or (is_number(left) and is_number(right))):
            _mismatch(sign, left, right)
        return compare(left, right)

    return apply


def inclusive_range(scope: Scope, start: Any, end: Any, increment: Any = 1) -> list[Any]:
    if isinstance(start, str) and isinstance(end, str) and len(start) == len(end) == 1:
        return list(map(chr, inclusive_range(scope, ord(start), ord(end), increment)))
    if not all(map(is_number, (start, end, increment))):
        _mismatch("range", start, end)
    if not (step := int(increment)):
        refuse("the step of a range is zero")
    check_items((int(end) - int(start)) // step + 1)
    numbers = range(int(start), int(end) + (1 if step > 0 else -1), step)
    scope.spend(len(numbers) * (40 + int(start).bit_length() // 8 + int(end).bit_length() // 8))
    return list(numbers)


def _signed(sign: str, factor: int) -> Callable[[Any], Any]:
    return lambda value: value * factor if is_number(value) else _mismatch(sign, value)


def _parity(value: Any) -> int:
    return int(value) % 2 if is_number(value) else _mismatch("is even' or 'is odd", value)


def _is_json(value: Any) -> bool:
    try:
        json.loads(value, parse_constant=int)  # int() refuses NaN and Infinity, which are not JSON
    except (TypeError, ValueError):
        return False
    return True


BINARY: dict[str, Operator] = {
    "contains": _contains,
    "==": _equal,
    "equals": _equal,
    "!=": lambda scope, left, right: not _equal(scope, left, right),
    "<": _ordering("<", operator.lt),
    ">": _ordering(">", operator.gt),
    "<=": _ordering("<=", operator.le),
    ">=": _ordering(">=", operator.ge),
    "+": _add,
    "-": _subtract,
    "*": _arithmetic("*", operator.mul),
    "/": _arithmetic("/", _divide),
    "%": _arithmetic("%", _remainder),
    "~": concatenate,
    "..": inclusive_range,
}
UNARY: dict[str, Callable[[Any], Any]] = {
    "not": lambda value: not truth(value),
    "-": _signed("-", -1),
    "+": _signed("+", 1),
}
TESTS: dict[str, Callable[[Any], bool]] = {
    "defined": lambda value: value is not None,
    "null": lambda value: value is None,
    "empty": is_empty,
    "even": lambda value: _parity(value) == 0,
    "odd": lambda value: _parity(value) == 1,
    "iterable": lambda value: isinstance(value, LISTS),
    "map": lambda value: isinstance(value, Mapping),
    "json": _is_json,
}
