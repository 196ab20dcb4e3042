"""Stands in for every model, below the gateway: schemas are checked and replies corrected as in a real run."""

import re
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from math import hypot, log
from typing import Any, cast
from zlib import crc32

from flowmill.app.services import Services
from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.ids import digest
from flowmill.core.jsontext import to_json
from flowmill.core.usage import Usage
from flowmill.formats.workflow.tests import Mock
from flowmill.models import Chat, ModelChoice, Models
from flowmill.models.asking import whole_text
from flowmill.models.line import Line
from flowmill.models.provider import Adapter, Answer, Kind, OnText, Tokens, Vectors, pack
from flowmill.testing.examples import example_of
from flowmill.testing.outside import Outside

WORDS = "local/words"
DIMENSIONS = 1024
STEM = 5
"""Letters of a word that count, so that `opens` is near `opening`."""


class StandInModels(Models):
    def __init__(self, outside: Outside, services: Services, real: Services) -> None:
        super().__init__(services.settings, services.network, services.store.shelf("replies"), lambda _: None)
        self._outside, self._real = outside, real
        self.embeds_words = bool(outside.test.embeddings or outside.test.documents)

    def line(self, choice: ModelChoice, kind: Kind, *, overridable: bool = True) -> Line:
        name = self._name(choice, kind)
        return cast(Line, StandInLine(name, choice, self._outside, lambda: self._real.models.line(choice, kind)))

    def offers_batches(self, choice: ModelChoice) -> bool:
        return False

    async def command(self, choice: ModelChoice, command: str, inputs: Values, caller: Caller) -> Any:
        outside = self._outside
        if self.embeds_words and "embed" in command and not outside.is_mocked():
            return await super().command(choice, command, inputs, caller)
        request = {"connector": choice.connector, "command": command, "model": choice.model, "inputs": inputs}

        def real() -> Awaitable[Any]:
            return self._real.models.command(choice, command, inputs, caller)

        return (await outside.call("calls a model", request, {}, real)).returns

    def _name(self, choice: ModelChoice, kind: Kind) -> str:
        return WORDS if kind == "embedding" and self.embeds_words else super()._name(choice, kind)


class StandInLine:
    """A `Line` and its adapter in one. Its calls cost nothing."""

    batch_texts, batch_bytes = Adapter.batch_texts, Adapter.batch_bytes

    def __init__(self, name: str, choice: ModelChoice, outside: Outside, real: Callable[[], Line]) -> None:
        self.name, self.adapter = name, self
        # As written: what `default` leads to depends on the keys at hand.
        self._model = choice.model or choice.connector or "default"
        self._outside, self._real = outside, real

    async def buy(self, attempt: Callable[[], Awaitable[Any]], _: Any, caller: Caller, *__: Any, **___: Any) -> Any:
        answer = await attempt()
        caller.spend(Usage(self.name, 0, 0, 0.0))
        return answer

    async def chat(self, chat: Chat, on_text: OnText | None) -> Answer:
        async def real() -> Mock:
            line, caller = self._real(), Caller()
            answer = await line.buy(lambda: line.adapter.chat(chat, None), _tokens, caller, timeout=chat.timeout)
            return Mock(returns=whole_text(line, answer, caller))

        request = {"model": self._model, "prompt": "\n\n".join(map(_shown, chat.messages))}
        request |= {"schema": chat.schema} if chat.schema else {}
        example = example_of(chat.schema) if chat.schema else "the model's reply"
        mock = await self._outside.call("asks a model", request, example, real)
        text = mock.returns if isinstance(mock.returns, str) else to_json(mock.returns).decode()
        if on_text:
            on_text(text)
        return Answer(text, "stop", Tokens())

    async def embed(self, texts: Sequence[str], query: bool) -> Vectors:
        if self.name == WORDS:
            return Vectors([_by_words(text) for text in texts], Tokens())

        async def real() -> list[str]:
            line = self._real()
            answer = await line.buy(lambda: line.adapter.embed(texts, query), _tokens, Caller())
            return [b64encode(vector).decode() for vector in answer.vectors]

        self._outside.note(request := {"model": self._model, "texts": list(texts)})
        mock = await self._outside.recorded("asks for embeddings", request, {"embeddings": "words"}, real)
        return Vectors([b64decode(vector) for vector in await self._outside.outcome(mock)], Tokens())


def _tokens(answer: Answer | Vectors) -> Tokens:
    return answer.tokens


def _shown(message: Values) -> str:
    content = message.get("content") or ""
    parts = [content] if isinstance(content, str) else map(_shown_part, content)
    return f"{message['role']}: {' '.join(parts)}"


def _shown_part(part: Any) -> str:
    """An image or a PDF is told by its digest."""
    text = part.get("text") if isinstance(part, dict) else part
    return text if isinstance(text, str) else f"[file {digest(to_json(part))}]"


def _by_words(text: str) -> bytes:
    """Texts are near if they share words. Short words, which all texts have, count for little."""
    vector = [0.0] * DIMENSIONS
    for stem, count in Counter(word.removesuffix("s")[:STEM] for word in re.findall(r"\w+", text.casefold())).items():
        vector[crc32(stem.encode(errors="replace")) % DIMENSIONS] += (1 + log(count)) * (1 if len(stem) > 3 else 0.3)
    length = hypot(*vector)
    return pack([each / length for each in vector] if length else [1.0, *vector[1:]])
