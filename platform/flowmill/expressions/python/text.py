"""Values to text, with the size checked before the text is built."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, time
from string import Formatter
from typing import Any

from flowmill.core.problem import FlowmillError
from flowmill.expressions.python.limits import CONTAINERS, MAX_WIDTH, VIEWS, Lazy, Meter, check_text, too_much

CONVERSIONS: dict[str, Callable[[Any], str]] = {"s": str, "r": repr, "a": ascii}


def printable(meter: Meter, value: Any) -> int:
    """About how long `value` is as text. Refuses what has no text but its address in memory."""
    others: set[type] = set()
    size = meter.weigh(value, others)
    check_text(size)
    if not others:
        return size
    if (type(value) in CONTAINERS or type(value) in VIEWS) and any(hasattr(kind, "get_text") for kind in others):
        raise TypeError("a list of HTML elements has no text; use .get_text() on each one")
    if hasattr(value, "get_text"):
        return size
    if Lazy in others or any("__call__" in vars(kind) for kind in others):
        raise TypeError("a function or generator has no text; call it, or put list() around it")
    return size


def show(meter: Meter, value: Any, conversion: str = "s") -> Any:
    if type(value) is not int:
        printable(meter, value)
    return meter.made(CONVERSIONS[conversion](value))


def field(meter: Meter, value: Any, spec: str = "", conversion: str = "") -> Any:
    """One `{value!conversion:spec}` of an f-string."""
    if conversion:
        value = show(meter, value, conversion)
    if spec:
        if isinstance(value, date | time):
            return strftime(meter, value, spec)
        _check_widths(re.findall(r"\d+", spec))
    elif type(value) is str:
        meter.spend(len(value))
        return value
    if type(value) is not int:
        printable(meter, value)
    return meter.made(format(value, spec))


def strftime(meter: Meter, moment: date | time, format: str) -> Any:
    if len(format) > MAX_WIDTH:
        too_much(f"a date format is longer than {MAX_WIDTH:,} characters")
    return meter.made(moment.strftime(format))


def _check_widths(widths: list[str]) -> None:
    if any(len(width) > 20 or int(width) > MAX_WIDTH for width in widths if width):
        too_much(f"a format's width or precision is over {MAX_WIDTH:,}")


def percent(meter: Meter, template: str, values: Any) -> Any:
    """`template % values`."""
    fields = re.findall(r"%(?:%|(\([^()]*\))?[-+ #0]*(\d*)(?:\.(\d*))?([*(]?))", template)
    if any(unchecked for *_, unchecked in fields):
        raise ValueError("a % format takes no * width and no brackets inside a key; use an f-string")
    widths = [width for _, *both, _ in fields for width in both if width]
    _check_widths(widths)
    size = len(template) + sum(map(int, widths))
    keys = [key[1:-1] for key, *_ in fields if key]
    for value in [values[key] for key in keys] if keys else ():
        size += printable(meter, value)
        check_text(size)
    check_text(size + printable(meter, values))
    return meter.made(template % values)


class _Template(Formatter):
    """`str.format` without `{0.attribute}`, which would reach past the allow-list."""

    def __init__(self, meter: Meter) -> None:
        self.meter = meter

    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if "." in re.sub(r"\[[^\]]*\]", "", field_name):
            raise FlowmillError("expression-forbidden", "a format field cannot read an attribute", "use an f-string")
        return super().get_field(field_name, args, kwargs)

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        return show(self.meter, value, conversion) if conversion else value

    def format_field(self, value: Any, format_spec: str) -> Any:
        self.meter.step(8)
        return field(self.meter, value, format_spec)


def format_template(meter: Meter, template: str, /, *args: Any, **kwargs: Any) -> Any:
    return meter.made(_Template(meter).vformat(template, args, kwargs))


def format_map(meter: Meter, template: str, values: Mapping[str, Any]) -> Any:
    return meter.made(_Template(meter).vformat(template, (), values))


def join(meter: Meter, separator: Any, items: Any) -> Any:
    parts = list(meter.each(items))
    size = len(separator) * len(parts) + sum(len(part) for part in parts if isinstance(part, str | bytes))
    check_text(size)
    meter.spend(size)
    return separator.join(parts)


def dumps(meter: Meter, value: Any, *, indent: int | str | None = None, **options: Any) -> Any:
    import json

    size = printable(meter, value)
    if indent is None and "default" not in options and sum(map(len, options.get("separators") or ())) <= 4:
        return meter.made(json.dumps(value, **options))
    # Indents, separators and what `default` returns can each outgrow the value, so count piece by piece.
    _check_widths([str(abs(indent) if isinstance(indent, int) else len(indent or ""))])
    if default := options.get("default"):
        options["default"] = lambda part: meter.checked(default(part))
    pieces, size = [], 0
    for piece in meter.each(json.JSONEncoder(indent=indent, **options).iterencode(value), 4):
        size += len(piece)
        check_text(size)
        pieces.append(piece)
    return meter.made("".join(pieces))
