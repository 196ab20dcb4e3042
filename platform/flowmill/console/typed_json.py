"""JSON as people read and type it. The standard library keeps integers of any size exact."""

import json
from typing import Any

from flowmill.core.problem import FlowmillError


def as_json(value: Any, indent: int | None = 2) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False)


def from_json(text: str, what: str = "this") -> Any:
    """Raises `ValueError`, for a field to show beside itself."""
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except json.JSONDecodeError as error:
        raise ValueError(f"{what} is not JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except RecursionError:
        raise ValueError(f"{what} is nested too deeply") from None
    except ValueError:
        raise ValueError(f"{what} holds a number that JSON cannot") from None
    return value


def json_in(typed: str, what: str) -> Any:
    try:
        return from_json(typed, what)
    except ValueError as error:
        fix = 'put names and texts in double quotes, as in {"name": "value"}'
        raise FlowmillError("bad-json", str(error), fix) from None


def object_in(typed: str, what: str) -> dict[str, Any]:
    """Nothing typed is an empty one."""
    if not isinstance(found := json_in(typed.strip() or "{}", what), dict):
        raise FlowmillError("bad-json", f"{what} is not a JSON object", 'write it like {"name": "value"}')
    return found
