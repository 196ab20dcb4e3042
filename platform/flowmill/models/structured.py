"""Replies that must be JSON of a given shape."""

import json
import re
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Any, NoReturn

from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.models.values import Chat


class Misfit(Exception):
    """The reply is not what the schema asks for. The message is fit for the user and for the model."""


class Shape:
    """A JSON Schema, compiled."""

    def __init__(self, schema: bytes) -> None:
        import jsonschema_rs

        standard = json.loads(schema, object_hook=_allow_null)
        self.standard: dict[str, Any] | None = standard if b'"nullable"' in schema else None
        """The schema to send in place of one with `nullable`, which a server that enforces schemas passes over."""
        try:
            self._validator = jsonschema_rs.validator_for(standard, validate_formats=False, retriever=_refuse_reference)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            cause = f"the schema is not valid JSON Schema: {_describe(error)}"
            raise FlowmillError("bad-schema", cause, "correct the prompt's `schema`") from None

    def read(self, text: str) -> Any:
        """The value in `text`, untouched. Raises `Misfit`, naming the fields at fault."""
        value = _parse(text)
        if not self._validator.is_valid(value):
            raise Misfit("; ".join(map(_describe, islice(self._validator.iter_errors(value), 5))))
        return value


_shape = lru_cache(maxsize=512)(Shape)


def shape_of(schema: dict[str, Any]) -> Shape:
    return _shape(to_json(schema))


def with_schema_in_words(
    messages: list[dict[str, Any]], schema: dict[str, Any], opening: str = "Reply"
) -> list[dict[str, Any]]:
    """For a model that would otherwise never see the schema and its descriptions."""
    rule = f"{opening} with JSON alone, following this JSON Schema:\n{to_json(schema).decode()}"
    if messages and messages[0]["role"] == "system":
        return [{"role": "system", "content": f"{messages[0]['content']}\n\n{rule}"}, *messages[1:]]
    return [{"role": "system", "content": rule}, *messages]


def with_loose_schema(chat: Chat) -> Chat:
    """With its schema only in words. Many servers that enforce a schema leave the model no way to call a tool."""
    if chat.schema is None:
        return chat
    opening = "Call tools as you need them. Then reply"
    return replace(chat, messages=with_schema_in_words(chat.messages, chat.schema, opening), schema=None)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


# The standard decoder, because it keeps integers of any size exact.
_decode = json.JSONDecoder(parse_constant=_refuse_constant, strict=False).decode


def _parse(text: str) -> Any:
    """Bare JSON is tried first, so that a fence inside one of its strings is never taken for a wrapper."""
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        pass
    if text.lstrip().startswith("<think>"):
        text = text.partition("</think>")[2]
    if not text.lstrip().startswith(("{", "[")) and (fence := re.search(r"```+[a-zA-Z]*", text)):
        text = text[fence.end() :].rsplit("```", 1)[0].rstrip("`")
    try:
        return _decode(text)
    except (ValueError, RecursionError) as error:
        raise Misfit(f"it is not JSON ({error})") from None


def _allow_null(node: dict[str, Any]) -> dict[str, Any]:
    """Schemas written for Gemini use OpenAPI's `nullable`."""
    if node.get("nullable") is True and isinstance(node.get("type"), str):
        choices = {"enum": [*node["enum"], None]} if isinstance(node.get("enum"), list) else {}
        del node["nullable"]
        return {**node, **choices, "type": [node["type"], "null"]}
    return node


def _refuse_reference(uri: str) -> NoReturn:
    raise ValueError("a `$ref` may only point inside its own schema")


def _describe(error: Exception) -> str:
    message = str(getattr(error, "message", error))
    if len(message) > 300:
        message = f"{message[:150]} ... {message[-150:]}"
    path = ".".join(map(str, getattr(error, "instance_path", ())))
    return f"{path}: {message}" if path else message
