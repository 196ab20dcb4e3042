"""Typed inputs as a JSON Schema, for forms. `admit` has the last word on a value."""

from contextlib import suppress

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.formats.flow.inputs import READERS, Input, typed

FORMATS = {"DATETIME": "date-time"} | {
    kind: kind.lower() for kind in ("DATE", "TIME", "DURATION", "FILE", "URI", "EMAIL", "SECRET")
}
TYPES = {"INT": "integer", "FLOAT": "number", "BOOLEAN": "boolean", "BOOL": "boolean"}


def input_schema(inputs: list[Input]) -> Values:
    """An input with dots in its id stands under its whole id."""
    required = [each.id for each in inputs if each.required and each.defaults is None and not each.auto_select_first]
    return {"type": "object", "properties": {each.id: _described(each) for each in inputs}, "required": required}


def _described(given: Input) -> Values:
    choices = given.values or given.options
    listed = {"examples" if given.allow_custom_value else "enum": choices} if choices else {}
    if given.type == "MULTISELECT":
        schema = {"type": "array", "items": {"type": "string", **listed}}
    elif given.type == "ARRAY":
        schema = {"type": "array", "items": _of_type(given.item_type or "STRING")}
    else:
        schema = _of_type(given.type)
        schema |= listed if schema.get("type") == "string" else {}
    notes = [given.description]
    if given.type in READERS and isinstance(given.defaults, str) and "{" in given.defaults:
        notes.append(f"By default `{given.defaults}`.")
    elif given.type != "SECRET" and (default := given.default({})) is not None:
        with suppress(ValueError, FlowmillError):  # starting a run says what is wrong with it
            schema["default"] = typed(given.type, default, given.item_type if given.type == "ARRAY" else None)
    if given.type in ("INT", "FLOAT"):
        schema |= {key: typed(given.type, n) for key, n in (("minimum", given.min), ("maximum", given.max)) if n}
    words = {"title": given.written.get("displayName"), "description": "\n\n".join(filter(None, notes))}
    return schema | {key: str(text) for key, text in words.items() if text}


def _of_type(kind: str) -> Values:
    if kind in ("JSON", "YAML"):
        return {}
    return {"type": TYPES.get(kind, "string")} | ({"format": FORMATS[kind]} if kind in FORMATS else {})
