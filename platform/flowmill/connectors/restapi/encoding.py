"""Values as the text of a query, a header or a body."""

import json
from typing import Any
from urllib.parse import urlencode

from flowmill.connectors.restapi.message import Parts
from flowmill.connectors.restapi.openapi import FORM, Operation, Parameter
from flowmill.core.caller import Caller
from flowmill.core.jsontext import jsonable, to_json
from flowmill.core.problem import FlowmillError
from flowmill.files.local import run_file

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}


def as_text(value: Any, delimiter: str = ",") -> str:
    if isinstance(value, str):
        return value
    simple = jsonable(value)
    if isinstance(simple, list) and not any(isinstance(item, dict | list) for item in simple):
        return delimiter.join(as_text(item) for item in simple if item is not None)
    return simple if isinstance(simple, str) else to_json(simple).decode()


def as_pairs(parameter: Parameter, value: Any) -> list[tuple[str, str]]:
    """A value in a query or form. A tuple is always joined: it is how an expression reads `103,104`."""
    name = parameter.name
    if value is None:
        return []
    if isinstance(value, dict) and (parameter.style == "deepObject" or (parameter.is_object and parameter.explode)):
        pairs = []
        for key, item in value.items():
            inner = f"{name}[{key}]" if parameter.style == "deepObject" else str(key)
            pairs += as_pairs(Parameter(inner, style=parameter.style), item)
        return pairs
    if isinstance(value, list | set | frozenset) and (parameter.explode or not value):
        return [(name, as_text(item)) for item in jsonable(value) if item is not None]
    return [(name, as_text(value, _DELIMITERS.get(parameter.style, ",")))]


def encode_body(value: Any, operation: Operation, caller: Caller) -> tuple[bytes | Parts, str]:
    """The body and its media type. A multipart body gets its type, with the boundary, when it is sent."""
    media_type = operation.media_type
    if isinstance(value, bytes) and not media_type.startswith("multipart/"):
        return value, media_type or "application/octet-stream"
    media_type = media_type or "application/json"
    if "json" in media_type:
        return value.encode() if _is_json_text(value) else to_json(value), media_type
    if isinstance(value, dict) and media_type.startswith("multipart/"):
        return _parts(value, caller), ""
    if isinstance(value, dict) and media_type.startswith(FORM):
        fields = [(operation.fields.get(name) or Parameter(str(name)), item) for name, item in value.items()]
        return urlencode([pair for field, item in fields for pair in as_pairs(field, item)]).encode(), media_type
    if isinstance(value, str) and not media_type.startswith("multipart/"):
        return value.encode(), media_type
    wanted = "a dict of fields" if "form" in media_type else "text or bytes"
    cause = f"a {type(value).__name__} cannot be sent as {media_type}"
    raise FlowmillError("bad-request-body", cause, f"make the input `body` {wanted}")


def _is_json_text(value: Any) -> bool:
    """Whether the workflow has already encoded the body, as with `json.dumps`."""
    try:
        return isinstance(value, str) and isinstance(json.loads(value), dict | list)
    except (ValueError, RecursionError):
        return False


def _parts(fields: dict[Any, Any], caller: Caller) -> Parts:
    parts: Parts = []
    for name, value in fields.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str) and item.startswith("@"):
                parts.append((str(name), run_file(item[1:], caller) or item))
            elif item is not None:
                parts.append((str(name), item if isinstance(item, bytes) else as_text(item)))
    return parts
