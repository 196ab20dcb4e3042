"""Asking again without the temperature or the schema that a model refuses. A refusal costs nothing."""

import re
from collections.abc import Collection
from dataclasses import replace

from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.models.structured import with_schema_in_words
from flowmill.models.values import Chat

# For each field of a `Chat`, the words by which a refusal names it.
_WORDS = {
    "temperature": "temperature",
    "schema": (
        r"response.?(format|schema)|json.?schema|output_(format|config)|JSON mode"
        r"|compiled grammar|schemas? (contains?|is) too|schema produces a constraint"
    ),
}
_TOO_HIGH = r"above maximum|range|between|less than|at most"
_MOST_KEPT = 1024


def fields_named(error: FlowmillError) -> set[str]:
    """Those that a refusal complains of. A temperature off the scale is the user's mistake, and is to be shown."""
    said = error.problem.cause if error.code == "model-refused" else ""
    named = {field for field, words in _WORDS.items() if re.search(words, said, re.IGNORECASE)}
    return named - {"temperature"} if re.search(_TOO_HIGH, said) else named


class Refusals:
    """What one model has refused. It is kept by value, so that one prompt's schema does not cost another its own."""

    def __init__(self) -> None:
        self._values: dict[str, set[bytes]] = {}

    def note(self, chat: Chat, fields: Collection[str]) -> bool:
        """Whether `chat` has any of these to leave out."""
        given = [field for field in fields if getattr(chat, field) is not None]
        for field in given:
            if len(values := self._values.setdefault(field, set())) >= _MOST_KEPT:
                values.clear()
            values.add(to_json(getattr(chat, field)))
        return bool(given)

    def without(self, chat: Chat) -> Chat:
        if self._has(chat, "temperature"):
            chat = replace(chat, temperature=None)
        if chat.schema is not None and self._has(chat, "schema"):
            chat = replace(chat, messages=with_schema_in_words(chat.messages, chat.schema), schema=None)
        return chat

    def _has(self, chat: Chat, field: str) -> bool:
        return field in self._values and to_json(getattr(chat, field)) in self._values[field]
