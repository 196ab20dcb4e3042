"""Properties that hold templates."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any

from flowmill.core.problem import FlowmillError, Position
from flowmill.expressions.pebble import Template, compile_template
from flowmill.expressions.python.patterns import matches_whole

NUMBER = r"(\d{1,15}(?:[.,]\d+)?)"
DURATION = re.compile(rf"P(?=.)(?:{NUMBER}W)?(?:{NUMBER}D)?(?:T(?=.)(?:{NUMBER}H)?(?:{NUMBER}M)?(?:{NUMBER}S)?)?", re.I)


class Dynamic:
    """Any YAML value, whose texts and keys are templates at any depth. A `Context` renders it."""

    __slots__ = ("at", "calls", "is_constant", "tree", "written")

    def __init__(self, written: Any, at: Position | None = None) -> None:
        """Raises `FlowmillError` for a bad template."""
        self.written, self.at = written, at
        self.calls: frozenset[str] = frozenset()
        self.is_constant = True
        self.tree = self._compile(written)

    def _compile(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._compile(key): self._compile(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._compile(item) for item in value]
        if not isinstance(value, str) or "{" not in value:
            return value
        template: Template = compile_template(value, self.at)
        if template.constant is not None:
            return template.constant
        self.calls |= template.calls
        self.is_constant = False
        return template


Text = Annotated[Dynamic, "text"]
"""One template. A number or a boolean is taken as it was written."""

Duration = Annotated[Dynamic, "duration"]
"""An ISO 8601 duration, or a template that gives one."""

Seconds = Annotated[float, "seconds"]
"""An ISO 8601 duration, read when the flow is saved."""


def seconds_of(value: Any, at: Position | None = None) -> float:
    """From an ISO 8601 duration or a number of seconds."""
    text = str(value).strip()
    if re.fullmatch(NUMBER, text):
        return float(text.replace(",", "."))
    if not (match := DURATION.fullmatch(text)):
        raise FlowmillError("bad-duration", f"{text[:60]!r} is not a duration", "write it like PT30S or P1DT2H", at)
    units = (604_800, 86_400, 3600, 60, 1)
    return sum(float(count.replace(",", ".")) * unit for count, unit in zip(match.groups("0"), units, strict=True))


def json_value(text: str) -> Any:
    """Raises `ValueError`. Not by orjson, which rounds an integer of over 64 bits."""
    try:
        return json.loads(text, parse_constant=int)  # int() refuses NaN and Infinity
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def unpacked(value: Any) -> Any:
    """What a text holds as JSON, since that is how a template gives a list or a map. Anything else stays."""
    with suppress(ValueError):
        return json_value(value) if isinstance(value, str) else value
    return value


def matches(pattern: str, text: str, at: Position | None) -> bool:
    """Whether a property's regular expression matches all of the text."""
    try:
        return matches_whole(pattern, text)
    except ValueError as error:
        cause = f"{pattern[:80]!r} cannot be used as a regular expression: {error}"
        raise FlowmillError("bad-value", cause, r"write it like .*\.csv", at) from None


def iso_duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds, 6), 60)
    hours, minutes = divmod(int(minutes), 60)
    parts = (f"{hours}H" if hours else "") + (f"{minutes}M" if minutes else "")
    return f"PT{parts}" + (f"{rest:.6f}".rstrip("0").rstrip(".") + "S" if rest or not parts else "")
