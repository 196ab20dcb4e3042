"""Checks values against the JSON Schemas that definitions hold."""

from collections.abc import Iterator
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, Position, Problem


def misfit(schema: Values, value: Any) -> str | None:
    """What is wrong with the value, naming the fields at fault."""
    from flowmill.models.structured import Misfit, shape_of

    try:
        shape_of(schema).read(to_json(value).decode())
    except Misfit as error:
        return str(error)
    return None


def schema_problems(schema: Values, at: Position) -> Iterator[Problem]:
    try:
        misfit(schema, {})
    except FlowmillError as error:
        yield Problem(error.code, error.problem.cause, "correct the schema", at)


def properties_of(schema: Values) -> dict[str, Values]:
    properties = schema.get("properties")
    return {key: one for key, one in properties.items() if isinstance(one, dict)} if type(properties) is dict else {}


def defaults_of(schema: Values) -> Values:
    return {key: one["default"] for key, one in properties_of(schema).items() if "default" in one}
