"""A conversation as Gemini's contents: text, attached files, calls and their results."""

import json
from typing import Any

from flowmill.core.jsontext import jsonable
from flowmill.models.structured import with_loose_schema
from flowmill.models.values import Call, Chat, new_call

_UNSIGNED = b"skip_thought_signature_validator"
"""Google's stand-in for the signature of a call that another model made."""


def question(chat: Chat, model: str = "") -> tuple[list[Any], dict[str, Any]]:
    """The contents and the config of a request."""
    if chat.is_open:
        chat = with_loose_schema(chat)
    system, contents = _contents(chat, model)
    instruction = "\n\n".join(system)
    if not contents:  # Gemini refuses a request that has only an instruction
        instruction, contents = "", [{"role": "user", "parts": [{"text": instruction or " "}]}]
    config: dict[str, Any] = {
        "system_instruction": instruction or None,
        "temperature": chat.temperature,
        "max_output_tokens": chat.max_tokens,
    }
    if chat.schema is not None:  # some models refuse it beside any tool
        config |= {"response_mime_type": "application/json", "response_json_schema": jsonable(chat.schema)}
    elif chat.tools:
        declared = [
            {"name": tool["name"], "description": tool["description"], "parameters_json_schema": tool["parameters"]}
            for tool in chat.tools
        ]
        config["tools"] = [{"function_declarations": jsonable(declared)}]
        config["tool_config"] = {"function_calling_config": {"mode": "AUTO" if chat.may_call else "NONE"}}
    return contents, config


def calls_in(parts: list[Any]) -> tuple[list[Call], Any]:
    """The calls of a reply, and its parts, which must be sent back with their thought signatures."""
    found = [part.function_call for part in parts if part.function_call]
    if not found:
        return [], None
    fields = {"text", "thought", "thought_signature", "function_call"}
    kept = [part.model_dump(include=fields, exclude_none=True) for part in parts]
    said = [part for part in kept if any(part.values())]
    return [new_call(call.id, call.name or "", call.args) for call in found], said


def _contents(chat: Chat, model: str) -> tuple[list[str], list[Any]]:
    system, previous = [], ""
    contents: list[Any] = []
    own_ids: set[str | None] = set()
    for message in chat.messages:
        role = message["role"]
        if role in ("system", "developer"):
            system.append(message["content"])
        elif role == "tool" and chat.tools:
            response = {"name": message["name"], "response": {"output": message["content"]}}
            if previous != role:  # the results of one round are one turn
                contents.append({"role": "user", "parts": []})
            known = {"id": message["id"]} if message["id"] in own_ids else {}
            contents[-1]["parts"].append({"function_response": response | known})
        elif chat.tools and message.get("calls"):
            parts = (message["model"] == model and message["native"]) or _foreign(message)
            own_ids = {part["function_call"].get("id") for part in parts if "function_call" in part}
            contents.append({"role": "model", "parts": parts})
        else:
            media = chat.media if message.get("has_media") else ()
            parts = [{"inline_data": {"mime_type": each.media_type, "data": each.data}} for each in media]
            parts.append({"text": message["content"] or " "})
            contents.append({"role": "model" if role == "assistant" else "user", "parts": parts})
        previous = role
    return system, contents


def _foreign(message: dict[str, Any]) -> list[Any]:
    calls = [{"name": call["name"], "args": json.loads(call["arguments"])} for call in message["calls"]]
    parts = [{"function_call": call, "thought_signature": _UNSIGNED} for call in calls]
    return [{"text": message["content"]}, *parts] if message["content"] else parts
