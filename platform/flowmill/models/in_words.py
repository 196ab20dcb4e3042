"""Tools and PDFs for a model that reads only text, but whose reply can be held to a grammar."""

import json
from dataclasses import replace
from io import BytesIO
from typing import Any

from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.models.media import PDF, Media
from flowmill.models.values import Call, Chat, new_call

_NONE = "none"


def as_text(chat: Chat) -> Chat:
    """With files and results written into the user's turn. A small model would copy calls that stood in its own."""
    messages: list[dict[str, Any]] = []
    arguments: dict[str, str] = {}
    for message in chat.messages:
        role, content = message["role"], message["content"]
        if message.get("calls"):
            arguments = {call["id"]: call["arguments"] for call in message["calls"]}
        elif role == "tool":
            result = f"The tool {message['name']}, given {arguments[message['id']]}, found: {content}"
            messages[-1]["content"] += f"\n\n{result}"
        else:
            texts = map(_text_of, chat.media if message.get("has_media") else ())
            messages.append({"role": role, "content": "\n\n".join([*texts, content])})
    return replace(chat, messages=messages, tools=(), media=())


def choosing(chat: Chat) -> Chat:
    """The question of which tool to call, if any."""
    listing = "\n".join(f"- {tool['name']}: {tool['description']}" for tool in chat.tools)
    rule = f'Tools:\n{listing}\n\nChoose the tool to call next, or "{_NONE}" if you can answer already.'
    options = [{"tool": {"const": tool["name"]}, "arguments": _rooted(tool, at)} for at, tool in enumerate(chat.tools)]
    options.append({"tool": {"const": _NONE}})
    schema = {"anyOf": [{"type": "object", "properties": each, "required": list(each)} for each in options]}
    *earlier, last = (plain := as_text(chat)).messages
    return replace(plain, messages=[*earlier, last | {"content": f"{last['content']}\n\n{rule}"}], schema=schema)


def chosen(text: str) -> list[Call]:
    """From a whole reply to `choosing`."""
    choice = json.loads(text, strict=False)
    return [new_call(None, choice["tool"], choice["arguments"])] if "arguments" in choice else []


def _rooted(tool: dict[str, Any], place: int) -> Any:
    """Its references must still lead into its own schema."""
    inside = f'"$ref":"#/anyOf/{place}/properties/arguments'
    return json.loads(to_json(tool["parameters"]).decode().replace('"$ref":"#', inside))


def _text_of(media: Media) -> str:
    from pypdf import PdfReader

    pages = PdfReader(BytesIO(media.data)).pages if media.media_type == PDF else ()
    if not (text := "\n\n".join(page.extract_text() for page in pages).strip()):
        cause = f"{media.name} holds no text, and a local model sees no pictures"
        raise FlowmillError("model-refused", cause, "use a provider's model, or one that Ollama serves")
    return f"{media.name}:\n{text}"
