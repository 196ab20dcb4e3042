"""Reading a command's inputs. Templates spell some of them in several ways, so the first name given wins."""

import math
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError


def text(inputs: Values, *names: str, default: str | None = None) -> str:
    """Required unless there is a default. A value that is not text becomes JSON."""
    if (value := _first(inputs, names)) is not None:
        return value if isinstance(value, str) else to_json(value).decode()
    if default is None:
        raise FlowmillError("missing-input", f"the input {names[0]!r} is missing or empty", "add it to `inputs`")
    return default


def items(inputs: Values, *names: str) -> list[Any]:
    """A list, of which a single value is the only item."""
    value = _first(inputs, names)
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def number(inputs: Values, name: str) -> float:
    """0 if it is not given."""
    try:
        value = float(inputs.get(name) or 0)
    except (TypeError, ValueError):
        value = math.nan
    if not 0 <= value < math.inf:
        raise FlowmillError("bad-input", f"the input {name!r} is {inputs[name]!r}", "give a number, 0 or more")
    return value


def _first(inputs: Values, names: tuple[str, ...]) -> Any:
    return next((inputs[name] for name in names if inputs.get(name) not in (None, "", [])), None)
