"""Tools, calls and attached files in OpenAI's protocol, which litellm speaks too."""

from typing import Any

from flowmill.models.media import PDF, Media
from flowmill.models.values import Call, Chat, new_call

# Reasoning, and signatures of it, that a provider wants back with the calls that it led to.
_OF_MESSAGE = ("reasoning_content", "reasoning_details", "thinking_blocks")
_OF_CALL = ("extra_content", "provider_specific_fields")


def conversation(chat: Chat, model: str) -> dict[str, Any]:
    """The `messages` of a request, and what it says of tools."""
    if not (chat.tools or chat.media):
        return {"messages": chat.messages}
    body: dict[str, Any] = {"messages": [_message(message, chat, model) for message in chat.messages]}
    if chat.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in chat.tools]
        if not chat.may_call:
            body["tool_choice"] = "none"
    return body


def _message(message: dict[str, Any], chat: Chat, model: str) -> dict[str, Any]:
    role, content = message["role"], message["content"]
    if role == "tool":
        return {"role": role, "tool_call_id": message["id"], "content": content}
    if message.get("has_media"):
        return {"role": role, "content": [*map(_part, chat.media), {"type": "text", "text": content}]}
    if not (calls := message.get("calls")):
        return message
    native = message["native"] if message["model"] == model and message["native"] else {"calls": [{}] * len(calls)}
    written = [
        {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": call["arguments"]}} | own
        for call, own in zip(calls, native["calls"], strict=True)
    ]
    return {"role": role, "content": content or None, "tool_calls": written, **_picked(native, _OF_MESSAGE)}


def _part(media: Media) -> dict[str, Any]:
    if media.media_type == PDF:
        return {"type": "file", "file": {"filename": media.name, "file_data": media.data_url()}}
    return {"type": "image_url", "image_url": {"url": media.data_url()}}


def calls_in(message: dict[str, Any]) -> tuple[list[Call], Any]:
    """The calls of a reply, and what must be sent back with them."""
    if not (found := message.get("tool_calls")):
        return [], None
    calls = [new_call(each.get("id"), each["function"]["name"], each["function"].get("arguments")) for each in found]
    return calls, _picked(message, _OF_MESSAGE) | {"calls": [_picked(each, _OF_CALL) for each in found]}


class StreamedCalls:
    """Puts a message's calls together from the deltas of a stream."""

    def __init__(self) -> None:
        self._calls: list[dict[str, Any]] = []
        self._by_index: dict[Any, dict[str, Any]] = {}
        self._reasoning: dict[str, list[Any]] = {}

    def add(self, delta: dict[str, Any]) -> None:
        for key, piece in _picked(delta, _OF_MESSAGE).items():
            self._reasoning.setdefault(key, []).append(piece)
        for piece in delta.get("tool_calls") or ():
            call, function = self._by_index.get(piece.get("index")), piece.get("function") or {}
            # Some servers give every call the same index, or none.
            if call is None or (function.get("name") and piece.get("id") not in (None, "", call["id"])):
                call = self._by_index[piece.get("index")] = {"id": piece.get("id"), "name": "", "pieces": []}
                self._calls.append(call)
            call |= _picked(piece, _OF_CALL) | _picked(function, ("name",))
            call["pieces"].append(function.get("arguments") or "")

    def whole(self) -> tuple[list[Call], Any]:
        """As `calls_in`."""
        calls = [
            call | {"function": {"name": call["name"], "arguments": "".join(call["pieces"])}} for call in self._calls
        ]
        reasoning = {
            key: "".join(pieces) if isinstance(pieces[0], str) else [item for piece in pieces for item in piece]
            for key, pieces in self._reasoning.items()
        }
        return calls_in(reasoning | {"tool_calls": calls})


def _picked(values: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: values[key] for key in keys if values.get(key)}
