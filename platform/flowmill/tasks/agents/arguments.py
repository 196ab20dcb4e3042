"""What a model may pass to a tool, and what only the author does."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.models.structured import Misfit, shape_of
from flowmill.tasks.schemas import misfit

_ANY_OBJECT = {"type": "object"}


def folded(name: str) -> str:
    """The same for `customer_id`, `Customer-ID` and `customerId`."""
    return re.sub(r"[\W_]", "", name).casefold()


def respelt(fixed: Values, declared: Collection[str]) -> Values:
    """The author's values, each under every name of the tool's that is a spelling of its own."""
    alike = {key: [name for name in declared if folded(name) == folded(key)] or [key] for key in fixed}
    exact = {key: value for key, value in fixed.items() if key in declared}
    return {name: fixed[key] for key, names in alike.items() for name in names} | exact


def without(schema: Values, hidden: Iterable[str]) -> Values:
    """The schema as the model sees it. It takes undeclared keys only if it says so."""
    names = set(map(folded, hidden))
    properties = {key: one for key, one in schema.get("properties", {}).items() if folded(key) not in names}
    required = [key for key in schema.get("required", ()) if folded(key) not in names]
    return {"additionalProperties": False, **schema, "type": "object", "properties": properties, "required": required}


def parsed(text: str) -> Values | None:
    try:
        arguments: Values = shape_of(_ANY_OBJECT).read(text)
    except Misfit:
        return None
    return arguments


def check(arguments: Values | None, schema: Values, hidden: Iterable[str], spread: Iterable[str]) -> Values:
    """`spread` names the arguments whose own keys reach the tool beside the others."""
    if arguments is None:
        raise _bad("they are not a JSON object")
    names = set(map(folded, hidden))
    maps: list[Any] = [arguments, *(arguments.get(name) for name in spread)]
    for key in (key for each in maps if isinstance(each, dict) for key in each):
        if folded(key) in names:
            raise _bad(f"{key[:100]!r} cannot be given")
    if wrong := misfit(schema, arguments):
        raise _bad(wrong)
    return arguments


def _bad(why: str) -> FlowmillError:
    return FlowmillError("bad-arguments", f"the arguments do not fit the tool's schema: {why}")
