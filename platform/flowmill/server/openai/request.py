"""Reads a request for a chat completion. By hand, since this is the server's busiest route."""

from collections.abc import Callable
from typing import Any, NamedTuple

import orjson

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError

ROLES = ("system", "developer", "user", "assistant", "tool", "function")
OWN = frozenset({"model", "messages", "stream", "stream_options", "metadata"})

HONOURED: dict[str, Callable[[Any], bool]] = {
    "n": lambda value: value == 1,
    "tool_choice": lambda value: value in ("none", "auto"),
    "function_call": lambda value: value in ("none", "auto"),
    "response_format": lambda value: value == {"type": "text"},
    "modalities": lambda value: value == ["text"],
    **dict.fromkeys(
        ("tools", "functions", "stop", "logprobs", "top_logprobs", "audio", "web_search_options"),
        lambda value: not value,
    ),
}
"""Parameters that promise something about the reply, with the values for which a workflow keeps the promise."""

HINTS = frozenset(
    """temperature top_p max_tokens max_completion_tokens seed presence_penalty frequency_penalty logit_bias
    reasoning_effort verbosity user safety_identifier store service_tier parallel_tool_calls prediction
    prompt_cache_key prompt_cache_retention""".split()  # noqa: SIM905
)
"""What a definition decides for itself. One that declares an input of such a name gets the value."""


class ChatRequest(NamedTuple):
    messages: list[Values]
    inputs: Values
    hints: Values
    stream: bool
    include_usage: bool


def read_body(data: bytes) -> Values:
    try:
        body = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise FlowmillError("bad-json", f"the body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise FlowmillError("bad-json", "the body is not a JSON object")
    return body


def read_request(body: Values) -> ChatRequest:
    if not isinstance(body.get("model"), str) or not body["model"]:
        raise _bad("model", "must be the name of a workflow or agent")
    messages = body.get("messages")
    if not isinstance(messages, list) or not messages:
        raise _bad("messages", "must be a list of at least one message")
    inputs, hints = dict(_optional(body, "metadata", dict) or {}), {}
    for key, value in body.items():
        if key in OWN or value is None:
            continue
        if key in HINTS:
            hints[key] = value
        elif key not in HONOURED:
            inputs[key] = value
        elif not HONOURED[key](value):
            cause = f"`{key}` is not supported with this value: a workflow gives one text answer, in its own way"
            raise FlowmillError("unsupported-parameter", cause, "leave it out")
    options = _optional(body, "stream_options", dict) or {}
    return ChatRequest(
        [_message(message, index) for index, message in enumerate(messages)],
        inputs,
        hints,
        bool(_optional(body, "stream", bool)),
        bool(_optional(options, "include_usage", bool)),
    )


def _message(message: Any, index: int) -> Values:
    if not isinstance(message, dict) or message.get("role") not in ROLES:
        raise _bad(f"messages[{index}].role", f"must be one of {', '.join(ROLES)}")
    content = message.get("content")
    if isinstance(content, list):
        content = "\n".join(_text(part, f"messages[{index}].content[{n}]") for n, part in enumerate(content))
    elif content is None and message["role"] == "assistant":
        content = ""
    elif not isinstance(content, str):
        raise _bad(f"messages[{index}].content", "must be text, or a list of text parts")
    # Clients send earlier replies back with all of their empty fields.
    return {key: value for key, value in message.items() if value} | {"content": content}


def _text(part: Any, where: str) -> str:
    if isinstance(part, dict) and isinstance(text := part.get("text"), str):
        return text
    raise _bad(where, "is not a text part, and only text is supported")


def _optional(body: Values, key: str, kind: type) -> Any:
    value = body.get(key)
    if value is not None and not isinstance(value, kind):
        raise _bad(key, "must be an object" if kind is dict else "must be true or false")
    return value


def _bad(field: str, rule: str) -> FlowmillError:
    return FlowmillError("invalid-value", f"`{field}` {rule}")
