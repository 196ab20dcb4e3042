"""The format as a JSON Schema for editors, from the same annotations that the reader goes by."""

import inspect
from dataclasses import MISSING
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from flowmill.core.codec import Values
from flowmill.expressions.python import Expression
from flowmill.formats.reader import BOOLEANS, is_required, keys_of, spelling
from flowmill.formats.workflow.checks import CHECK_KEYS, check_class
from flowmill.formats.workflow.files import ROOT_KEYS, spec_class
from flowmill.tasks.base import Task, task_types
from flowmill.tasks.policy import DURATION
from flowmill.tasks.spec import Duration

SCALARS: dict[Any, Values] = {
    NoneType: {"type": "null"},
    str: {"type": ["string", "number", "boolean"]},
    bool: {"enum": [True, False, *BOOLEANS]},
    int: {"type": ["integer", "string"], "pattern": r"^-?\d+$"},
    float: {"type": ["number", "string"], "pattern": r"^-?\d+(\.\d+)?$"},
}


def format_schema() -> Values:
    """It covers the task types of installed plugins too. Like `validate --strict`, it allows no unknown key."""
    defined: dict[str, Values] = {}
    roots = {key: _of(spec_class(kind), defined) for key, kind in ROOT_KEYS.items()}
    roots |= {key: _of(check_class(key), defined) for key in CHECK_KEYS}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Flowmill definitions",
        "type": "object",
        "properties": {key: {"anyOf": [one, {"type": "array", "items": one}]} for key, one in roots.items()},
        "additionalProperties": False,
        "minProperties": 1,
        "definitions": defined,
    }


def _of(hint: Any, defined: dict[str, Values]) -> Values:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated and hint == Duration:
        return {"type": ["number", "string"], "minimum": 0, "pattern": f"^(?:{DURATION})$", "examples": ["30s", "1h"]}
    if hint is Any or hint is Expression or origin is Annotated:
        return {}
    if origin in (Union, UnionType):
        return {"anyOf": [_of(option, defined) for option in arguments]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is list:
        item = _of(arguments[0], defined)
        return {"type": "array", "items": {"allOf": [item], "required": ["name"]} if is_task(arguments[0]) else item}
    if origin is dict:
        return {"type": "object", "additionalProperties": _of(arguments[1], defined)}
    if hint in SCALARS:
        return SCALARS[hint]
    is_any_task = hint in (Task, "Task")
    name = "task" if is_any_task else f"{hint.__module__.rpartition('.')[2]}.{hint.__name__}"
    if name not in defined:
        defined[name] = {}  # it may hold itself
        defined[name] = _any_task(defined) if is_any_task else _spec(hint, defined)
    return {"$ref": f"#/definitions/{name}"}


def is_task(hint: Any) -> bool:
    """Only in a list does a task need a `name`. Alone under a key, such as `poll`, it is named after that."""
    return hint == "Task" or (isinstance(hint, type) and issubclass(hint, Task))


def _any_task(defined: dict[str, Values]) -> Values:
    types = dict(sorted(task_types().items()))
    cases = [
        {"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": _of(cls, defined)}
        for name, cls in types.items()
    ]
    return {"type": "object", "required": ["type"], "properties": {"type": {"enum": list(types)}}, "allOf": cases}


def _spec(cls: Any, defined: dict[str, Values]) -> Values:
    properties: Values = {key: {} for key in cls.inert}
    patterns: Values = {}
    spellings: dict[str, list[str]] = {}
    for key, field in keys_of(cls).items():
        schema = _of(field.type, defined)
        if is_required(field) and not (key == "name" and is_task(cls)):
            spellings.setdefault(field.name, []).extend(dict.fromkeys([spelling(key), key.replace("_", "-"), key]))
        elif schema:
            schema = {"anyOf": [schema, SCALARS[NoneType]]}
        if field.default not in (MISSING, None, ""):
            schema = schema | {"default": field.default}
        properties[spelling(key)] = schema
        if "_" in key:  # the other spelling is allowed, but not suggested
            patterns[f"^{key.replace('_', '[-_]')}$"] = schema
    required = [{"anyOf": [{"required": [key]} for key in keys]} for keys in spellings.values()]
    about = inspect.cleandoc(cls.__doc__ or "")
    optional = {"description": "" if about.startswith(cls.__name__) else about, "allOf": required}
    shape = {"type": "object", "properties": properties, "patternProperties": patterns, "additionalProperties": False}
    return shape | {key: value for key, value in optional.items() if value}
