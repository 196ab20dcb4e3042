"""An operation as a function with named arguments: its parameters, and the fields of its body beside them."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from flowmill.connectors.restapi.openapi import Api, read_api
from flowmill.core.codec import Values
from flowmill.core.definition import Definition

_NUMBERS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")
_MOST_REFERENCES = 200
"""Followed for one operation. In a large API nearly every schema leads to all the others."""


class Signature(NamedTuple):
    name: str
    description: str
    schema: Values
    path: set[str]
    parameters: set[str]
    body_fields: set[str]
    credentials: list[str]
    spread: list[str]
    """Arguments that are maps whose keys are sent as if they were arguments."""

    def placed(self, arguments: Values) -> Values:
        """As the inputs of a connector call."""
        given = arguments.get("body", {})
        if not (self.body_fields and isinstance(given, dict)):
            return arguments
        in_body = self.body_fields | given.keys()
        inputs = {key: value for key, value in arguments.items() if key in self.parameters or key not in in_body}
        return inputs | {"body": given | {key: value for key, value in arguments.items() if key in self.body_fields}}


def signature_of(definition: Definition, command: str) -> Signature:
    api = read_api(definition)
    operation, schemas = api.operation(command), _Schemas(api)
    path = set(re.findall(r"\{([^{}]+)\}", operation.path))
    properties: Values = {name: {"type": ["string", "integer"]} for name in sorted(path)}
    required = [name for name in properties if operation.path_defaults.get(name) is None]
    for declared in operation.declared["parameters"]:
        name = str(declared.get("name"))
        properties[name] = schemas.read(declared.get("schema")) | _described(declared)
        required += [name] * _is_true(declared.get("required"))
    parameters, fields = set(properties), {}
    spread = [each.name for each in operation.parameters.values() if each.is_object]
    if request := api.follow(operation.declared.get("requestBody")):
        body = schemas.read(api.follow(api.follow(request.get("content")).get(operation.media_type)).get("schema"))
        if (fields := body.get("properties", {})) and "body" not in fields:
            properties, required = fields | properties, required + body.get("required", [])
        else:
            properties["body"], fields = {"type": "object", **body}, {}
            required += ["body"] * _is_true(request.get("required"))
            spread.append("body")
    words = [str(operation.declared[key]) for key in ("summary", "description") if operation.declared.get(key)]
    schema = {"properties": properties, "required": [name for name in dict.fromkeys(required) if name in properties]}
    name, credentials = str(operation.declared.get("operationId", "")), [scheme.name for scheme in api.schemes]
    return Signature(name, "\n".join(words), schema, path, parameters, set(fields), credentials, spread)


class _Schemas:
    """OpenAPI's schemas as JSON Schema with no references. In a YAML document every scalar is still text."""

    def __init__(self, api: Api) -> None:
        self._api, self._left = api, _MOST_REFERENCES

    def read(self, node: Any, within: tuple[str, ...] = ()) -> Values:
        if not isinstance(node, dict):
            return {}
        if reference := node.get("$ref"):
            self._left -= 1
            if reference in within or (self._left < 0 and within):
                return {}
            within = (*within, reference)
        node = self._api.follow(node)
        schema = _described(node) | {key: _typed(node[key]) for key in _NUMBERS if key in node}
        schema |= {key: node[key] for key in ("type", "format") if key in node}
        if isinstance(choices := node.get("enum"), list):
            schema["enum"] = choices if node.get("type", "string") == "string" else list(map(_typed, choices))
        if "items" in node:
            schema["items"] = self.read(node["items"], within)
        if options := node.get("oneOf") or node.get("anyOf"):
            schema["anyOf"] = [self.read(option, within) for option in options]
        fields = self._api.follow(node.get("properties"))
        writable = [name for name, one in fields.items() if not (type(one) is dict and _is_true(one.get("readOnly")))]
        properties = {name: self.read(fields[name], within) for name in writable}
        required = list(node["required"]) if isinstance(node.get("required"), list) else []
        for part in (self.read(each, within) for each in node.get("allOf") or ()):
            schema = part | schema
            properties, required = part.get("properties", {}) | properties, required + part.get("required", [])
        if properties:
            schema |= {"properties": properties, "required": [name for name in properties if name in required]}
        return schema


def _described(node: Values) -> Values:
    return {"description": str(node["description"])} if node.get("description") else {}


def _is_true(value: Any) -> bool:
    return str(value).lower() == "true"


def _typed(value: Any) -> Any:
    with suppress(TypeError, ValueError):
        return json.loads(value)
    return value
