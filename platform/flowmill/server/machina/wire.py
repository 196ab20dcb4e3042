"""What all of Machina's routes share: the envelopes, and the reading of bodies."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError
from pydantic import TypeAdapter, ValidationError

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Problem
from flowmill.server.protocol import Json

T = TypeVar("T")

DEEPEST = 100


def success(data: Any, **beside: Any) -> Json:
    return Json({"status": True, "data": data, **beside})


def failure(status: int, problems: Sequence[Problem]) -> Values:
    """`status` must be "error": Machina's CLI takes a 400 with `false` there for a success."""
    return {"status": "error", "error": {"code": status, "message": "\n".join(map(str, problems))}}


async def read_json(request: Request) -> Any:
    """Whatever the content type says. No body is an empty object."""
    try:
        value = json.loads(await request.body() or b"{}")
    except (ValueError, RecursionError) as error:
        raise FlowmillError("bad-json", f"the body is not JSON: {error}", "send a JSON object, in UTF-8") from None
    level = [value]
    for _ in range(DEEPEST + 1):
        if not (containers := [each for each in level if isinstance(each, dict | list)]):
            return value
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    raise FlowmillError("too-deep", f"the body is nested more than {DEEPEST} deep", "flatten it")


async def read_object(request: Request) -> Values:
    return an_object(await read_json(request), "the body")


def an_object(value: Any, what: str) -> Values:
    """Null is an empty one."""
    if not isinstance(value, dict | None):
        raise FlowmillError("bad-field", f"{what} is not a JSON object", 'write it as {"key": "value"}')
    return value or {}


def checked(shape: TypeAdapter[T], value: Any) -> T:
    try:
        return shape.validate_python(value)
    except ValidationError as error:
        raise RequestValidationError([each | {"loc": ("body", *each["loc"])} for each in error.errors()]) from None


Body = Annotated[Values, Depends(read_object)]
