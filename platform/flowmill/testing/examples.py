"""A value of a JSON Schema's shape, for the mock that a message suggests."""

from typing import Any

_BY_TYPE = {"string": "text", "integer": 0, "number": 0, "boolean": True, "null": None}


def example_of(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return None
    if schema.get("enum"):
        return schema["enum"][0]
    kind = schema.get("type", "object")
    kind = kind[0] if isinstance(kind, list) and kind else kind
    if kind == "array":
        return [example_of(schema.get("items"))]
    if kind != "object":
        return _BY_TYPE.get(str(kind))
    required = dict.fromkeys(schema.get("required") or (), True)
    return required | {key: example_of(each) for key, each in (schema.get("properties") or {}).items()}
