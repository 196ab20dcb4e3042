"""The global names of an expression, each by its dotted name. No real module or class is ever in its hands."""

import math
import re
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import partial, reduce
from io import BytesIO, StringIO
from itertools import chain
from typing import Any

from flowmill.expressions.python import methods, operators, patterns, text
from flowmill.expressions.python.limits import MAX_ITEMS, MAX_WIDTH, Lazy, Meter, check_bits, check_items, too_much
from flowmill.expressions.python.methods import Guarded
from flowmill.expressions.python.state import State

MAX_HTML = 10_000_000

TYPES = {
    kind.__name__: kind
    for kind in (str, bytes, int, float, bool, list, tuple, set, frozenset, dict, datetime, date, time, timedelta)
}


class Function:
    """A global used as a value, as in `key=len` or `isinstance(x, str)`."""

    def __init__(self, meter: Meter, name: str) -> None:
        self.meter, self.name = meter, name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self.meter.step(4)
        if self.name in PLAIN:
            return PLAIN[self.name](*args, **kwargs)
        if self.name not in GUARDED:
            raise TypeError(f"{self.name} cannot be called")
        return GUARDED[self.name](self.meter, *args, **kwargs)

    def __or__(self, other: Any) -> tuple[Any, ...]:
        return self, other

    __ror__ = __or__


def function(meter: Meter, name: str) -> Any:
    """The same object for the same name, so that `type(x) is list` holds."""
    if meter.functions is None:
        meter.functions = {}
    if name not in meter.functions:
        meter.functions[name] = Function(meter, name)
    return meter.functions[name]


def _isinstance(meter: Meter, value: Any, kind: Any) -> bool:
    if type(kind) is tuple:
        return any(_isinstance(meter, value, one) for one in meter.each(kind, 8))
    if type(kind) is not Function:
        raise TypeError("isinstance() takes a type, such as str, or a tuple of types")
    return isinstance(value, TYPES[kind.name]) if kind.name in TYPES else type(value).__name__ == kind.name


def _lazy(items: Iterable[Any]) -> Lazy:
    # The generator's frame puts a chain of these under Python's recursion limit.
    return Lazy(item for item in items)


def _range(meter: Meter, *bounds: int) -> range:
    numbers = range(*bounds)
    if numbers[MAX_ITEMS:]:
        check_items(MAX_ITEMS + 1)
    if (bits := max(map(abs, bounds)).bit_length()) > 64:
        meter.spend(len(numbers) * bits // 8)
    return numbers


def _sum(meter: Meter, items: Any, /, start: Any = 0) -> Any:
    if type(start) is list:  # the usual way to flatten, which Python does in quadratic time
        lists = [start, *meter.each(items)]
        if all(type(part) is list for part in lists):
            check_items(sum(map(len, lists)))
            return meter.made(list(chain.from_iterable(lists)))
        items = lists[1:]
    if isinstance(start, list | tuple):
        return reduce(partial(operators.add, meter), meter.each(items), start)
    return sum(meter.each(items), start)


def _sorted(meter: Meter, items: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    rows = meter.made(list(meter.each(items, 8)))
    keys = meter.checked(rows if key is None else [key(row) for row in rows])
    return [rows[index] for index in sorted(range(len(rows)), key=keys.__getitem__, reverse=reverse)]


def _extreme(pick: Callable[..., Any]) -> Guarded:
    def guarded(meter: Meter, *args: Any, key: Any = None, **default: Any) -> Any:
        rank = meter.checked if key is None else lambda item: meter.checked(key(item))
        return pick(meter.each(args[0] if len(args) == 1 else args, 4), key=rank, **default)

    return guarded


def _dict(meter: Meter, items: Any = (), /, **named: Any) -> Any:
    if not isinstance(items, dict):
        items = ((meter.checked(key), value) for key, value in meter.each(items, 4))
    return meter.made(dict(items, **named))


def _round(number: Any, ndigits: int | None = None) -> Any:
    if isinstance(ndigits, int):
        check_bits(-4 * ndigits)  # an integer is rounded by way of 10 ** -ndigits
    return round(number, ndigits)


def _str(meter: Meter, value: Any = "", *encoding: str) -> Any:
    if encoding:
        return methods.call(meter, "decode", value, *encoding)
    return value if type(value) is str else text.show(meter, value)


def _loads(meter: Meter, source: Any, *, strict: bool = True) -> Any:
    import json

    meter.spend(4 * len(source) if isinstance(source, str | bytes) else 0)
    return json.loads(source, strict=strict)


def _strptime(meter: Meter, written: str, format: str) -> datetime:
    meter.step(64)
    if len(format) > MAX_WIDTH:
        too_much(f"a date format is longer than {MAX_WIDTH:,} characters")
    return datetime.strptime(written, format)


def _page(meter: Meter, markup: str, features: str = "html.parser") -> Any:
    """Python's own parser is used whichever is named, so the result does not depend on what is installed."""
    from bs4 import BeautifulSoup

    if not isinstance(markup, str | bytes):
        raise TypeError(f"bs4() takes text, not {methods.kind_of(markup)}")
    if len(markup) > MAX_HTML:
        too_much(f"the HTML is longer than {MAX_HTML:,} characters")
    meter.step(512 + len(markup))
    # Given as a file, short text draws no warning that it looks like an address.
    return BeautifulSoup(StringIO(markup) if isinstance(markup, str) else BytesIO(markup), "html.parser")


def fill(meter: Meter, state: State, template: str) -> Any:
    """`$.fill(template)`: each `{key}` that the state holds is replaced, and other braces stay."""
    pieces = re.split(r"\{([^{}]+)\}", template)
    pieces[1::2] = [_str(meter, state[key]) if key in state else f"{{{key}}}" for key in meter.each(pieces[1::2])]
    return text.join(meter, "", pieces)


def _method_of(name: str) -> Guarded:
    return lambda meter, /, *args, **kwargs: methods.call(meter, name, *args, **kwargs)


def _members(prefix: str, owner: Any, names: str) -> dict[str, Any]:
    return {f"{prefix}.{name}": getattr(owner, name) for name in names.split()}


# Bounded in cost and result whatever they are given, so called as they are.
PLAIN: dict[str, Callable[..., Any]] = {
    **{call.__name__: call for call in (len, bool, float, abs, divmod, ord, chr, next)},
    **{kind.__name__: kind for kind in (datetime, date, time, timedelta, timezone)},
    **_members("datetime", datetime, "now today fromisoformat fromtimestamp fromordinal fromisocalendar combine"),
    **_members("date", date, "today fromisoformat fromtimestamp fromordinal fromisocalendar"),
    **_members("math", math, "ceil floor trunc sqrt exp log log2 log10 pow fabs fmod copysign gcd hypot isclose"),
    **_members("math", math, "isnan isinf isfinite sin cos tan asin acos atan atan2 tanh degrees radians erf"),
    "datetime.utcnow": lambda: datetime.now(UTC).replace(tzinfo=None),
    "datetime.utcfromtimestamp": lambda seconds: datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None),
    "time.fromisoformat": time.fromisoformat,
    "time.time": lambda: datetime.now(UTC).timestamp(),
    "round": _round,
}

GUARDED: dict[str, Guarded] = {
    **{f"str.{name}": _method_of(name) for name in (*methods.METHODS["str"], "startswith", "endswith")},
    **{f"dict.{name}": _method_of(name) for name in ("get", "keys", "values", "items")},
    **{f"set.{name}": _method_of(name) for name in methods.METHODS["set"]},
    **{f"datetime.{name}": _method_of(name) for name in ("strftime", "isoformat", "timestamp")},
    **{f"re.{name}": call for name, call in patterns.CALLS.items()},
    "str": _str,
    "repr": lambda meter, value: text.show(meter, value, "r"),
    "ascii": lambda meter, value: text.show(meter, value, "a"),
    "format": lambda meter, value, spec="": text.field(meter, value, spec),
    "int": lambda meter, *args, **base: meter.made(int(*args, **base)),
    "hex": lambda meter, number: meter.made(hex(number)),
    "bin": lambda meter, number: meter.made(bin(number)),
    "oct": lambda meter, number: meter.made(oct(number)),
    "bytes": lambda meter, value, encoding: methods.call(meter, "encode", value, encoding),
    "pow": operators.power,
    "list": lambda meter, items=(): meter.made(list(meter.each(items))),
    "tuple": lambda meter, items=(): meter.made(tuple(meter.each(items))),
    "set": lambda meter, items=(): meter.made(set(map(meter.checked, meter.each(items, 4)))),
    "frozenset": lambda meter, items=(): meter.made(frozenset(map(meter.checked, meter.each(items, 4)))),
    "dict": _dict,
    "dict.fromkeys": lambda meter, keys, value=None: _dict(meter, ((key, value) for key in keys)),
    "str.maketrans": lambda meter, *args: meter.made(str.maketrans(*args)),
    "range": _range,
    "sum": _sum,
    "sorted": _sorted,
    "min": _extreme(min),
    "max": _extreme(max),
    "any": lambda meter, items: any(meter.each(items)),
    "all": lambda meter, items: all(meter.each(items)),
    "iter": lambda meter, items: _lazy(meter.each(items)),
    "reversed": lambda meter, items: _lazy(meter.each(reversed(items))),
    "enumerate": lambda meter, items, start=0: _lazy(enumerate(meter.each(items, 8), start)),
    "zip": lambda meter, *lists, strict=False: _lazy(meter.each(zip(*lists, strict=strict), 8 + len(lists))),
    "map": lambda meter, apply, *lists: _lazy(map(apply, *map(meter.each, lists))),
    "filter": lambda meter, keep, items: _lazy(filter(keep, meter.each(items))),
    "isinstance": _isinstance,
    "type": lambda meter, value: function(meter, type(value).__name__),
    "math.fsum": lambda meter, items: math.fsum(meter.each(items)),
    "math.prod": lambda meter, items, start=1: reduce(partial(operators.multiply, meter), meter.each(items, 4), start),
    "datetime.strptime": _strptime,
    "json.loads": _loads,
    "json.dumps": text.dumps,
    "re.compile": patterns.compile_pattern,
    "re.escape": lambda meter, literal: meter.made(re.escape(literal)),
    "bs4": _page,
}

CONSTANTS: dict[str, Any] = {
    **_members("math", math, "pi e tau inf nan"),
    **_members("datetime", datetime, "min max"),
    **_members("date", date, "min max"),
    **_members("time", time, "min max"),
    **{f"re.{name}": flag for name, flag in patterns.FLAGS.items()},
    "timezone.utc": UTC,
}

# `datetime` is the class, and also answers as the module.
ALIASES = {f"datetime.{name}": name for name in ("datetime", "date", "time", "timedelta", "timezone")}
ALIASES |= {"datetime.UTC": "timezone.utc", "bs4.BeautifulSoup": "bs4", "BeautifulSoup": "bs4"}

MODULES = frozenset({"json", "math", "re"})
GLOBALS = MODULES.union(PLAIN, GUARDED, CONSTANTS, ALIASES)
