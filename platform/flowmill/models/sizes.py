"""How large a call is, and so what it may cost, told without a tokenizer."""

from collections.abc import Sequence
from typing import NamedTuple

from flowmill.core.budget import Need, Replies
from flowmill.core.jsontext import to_json
from flowmill.models.prices import Price
from flowmill.models.provider import Tokens
from flowmill.models.values import Chat

FIRST_GUESS = 4096
"""Tokens set aside for a reply that has no limit, until one has been seen."""
_FRAME = 16
"""At most so many tokens mark a message's role and ends."""
_SCHEMA_FRAME = 600
"""Some providers explain a schema to the model in words of their own."""
_PAGE = 5000
"""A generous guess for a picture, or a page of a PDF."""


class Size(NamedTuple):
    likely_input: int = 0
    most_input: int = 0
    """A token is never smaller than a byte."""
    most_output: int | None = None

    def need(self, price: Price, seen: Replies) -> Need:
        if self.most_output is not None:
            most = price.cost(Tokens(self.most_input, self.most_output))
            return Need(most, most)
        cautious = Tokens(self.most_input, 2 * seen.longest or FIRST_GUESS)
        likely = Tokens(self.likely_input, -(-seen.total // seen.count) if seen.count else 1)
        return Need(max(price.cost(cautious), price.cost(likely)), price.cost(likely))


def chat_size(chat: Chat) -> Size:
    size, count = 0, len(chat.messages)
    for message in chat.messages:
        content = message["content"]
        size += _bytes(content) if isinstance(content, str) else len(to_json(content))
    frames = _FRAME * count
    if chat.schema is not None:
        size, frames = size + len(to_json(chat.schema)), frames + _SCHEMA_FRAME
    if chat.tools:
        size += len(to_json([chat.tools, [message.get("calls") for message in chat.messages]]))
        frames += _SCHEMA_FRAME
    seen = _PAGE * sum(each.pages for each in chat.media)
    return Size(size // 4 + 4 * count + seen // 4, size + frames + seen, chat.max_tokens or None)


def texts_size(texts: Sequence[str]) -> Size:
    size = sum(map(_bytes, texts))
    return Size(size // 4 + len(texts), size + 2 * len(texts), 0)


def _bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
