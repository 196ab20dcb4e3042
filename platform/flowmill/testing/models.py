"""Stands in for every model, below the gateway: schemas are checked and replies corrected as in a real run."""

import re
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from math import hypot, log
from operator import mul
from typing import Any, cast
from zlib import crc32

from flowmill.app.services import Services
from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.ids import digest
from flowmill.core.usage import Usage
from flowmill.formats.workflow.tests import Mock, ToolRequest
from flowmill.models import Chat, ModelChoice, Models
from flowmill.models.asking import whole_text
from flowmill.models.line import Line
from flowmill.models.provider import Adapter, Answer, Kind, OnText, Scores, Target, Tokens, Vectors, pack
from flowmill.models.refusals import Refusals
from flowmill.models.values import Reply, new_call
from flowmill.testing.examples import example_of
from flowmill.testing.mocks import as_text
from flowmill.testing.outside import Outside, Real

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
        real = partial(self._real.models.line, choice, kind, overridable=overridable)
        # As written: what `default` leads to depends on the keys at hand.
        written = choice.model or choice.connector or "default"
        return cast(Line, StandInLine(self._name(choice, kind), written, self._outside, real))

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

    async def _chat(self, line: Line, chat: Chat, caller: Caller, on_text: OnText | None) -> Reply:
        """Never from the cache, so that each call takes its mock."""
        return await super()._chat(line, replace(chat, cache=False), caller, on_text)

    def _line_to(self, target: Target, kind: Kind) -> Line:
        """For a fallback."""
        real = partial(self._real.models._line_to, target, kind)
        return cast(Line, StandInLine(target.name, target.name, self._outside, real))

    def _name(self, choice: ModelChoice, kind: Kind) -> str:
        return WORDS if kind != "chat" and self.embeds_words else super()._name(choice, kind)


class StandInLine:
    """A `Line` and its adapter in one. Its calls cost nothing."""

    batch_texts, batch_bytes = Adapter.batch_texts, Adapter.batch_bytes

    def __init__(self, name: str, model: str, outside: Outside, real: Callable[[], Line]) -> None:
        self.name, self.adapter, self.refusals = name, self, Refusals()
        self._model, self._outside, self._real = model, outside, real

    async def buy(self, attempt: Callable[[], Awaitable[Any]], _: Any, caller: Caller, *__: Any, **___: Any) -> Any:
        answer = await attempt()
        caller.spend(Usage(self.name, 0, 0, 0.0))
        return answer

    async def chat(self, chat: Chat, on_text: OnText | None) -> Answer:
        native = None

        async def real() -> Mock:
            nonlocal native
            line, caller = self._real(), Caller()
            ask = partial(line.adapter.chat, chat, None)
            answer = await line.buy(ask, _tokens, caller, timeout=chat.timeout, most=chat.attempts)
            calls = [ToolRequest(name=call["name"], arguments=call["arguments"]) for call in answer.calls]
            native = answer.native, answer.calls
            return Mock(returns=whole_text(line, answer, caller), tool_calls=calls)

        asked = {
            "model": self._model,
            "prompt": "\n\n".join(map(_shown, chat.messages)),
            "schema": chat.schema,
            "tools": {tool["name"]: {key: tool[key] for key in tool if key != "name"} for tool in chat.tools},
            "attachments": {each.name: digest(each.data) for each in chat.media},
        }
        example = example_of(chat.schema) if chat.schema else "the model's reply"
        if chat.is_open:
            first = {"name": chat.tools[0]["name"], "arguments": example_of(chat.tools[0]["parameters"])}
            example = [{"tool-calls": [first]}, example]
        request = {key: value for key, value in asked.items() if value}
        mock = await self._outside.call("asks a model", request, example, real)
        text = "" if mock.returns is None else as_text(mock.returns)
        if on_text and text:
            on_text(text)
        if native:  # a provider wants its own ids and signatures back
            return Answer(text, "stop", Tokens(), native[1], native[0])
        ids = (f"call_{len(chat.messages)}_{number}" for number in count())
        return Answer(
            text, "stop", Tokens(), [new_call(next(ids), each.name, each.arguments) for each in mock.tool_calls]
        )

    async def embed(self, texts: Sequence[str], query: bool) -> Vectors:
        if self.name == WORDS:
            return Vectors([pack(_by_words(text)) for text in texts], Tokens())

        async def real() -> list[str]:
            line = self._real()
            answer = await line.buy(lambda: line.adapter.embed(texts, query), _tokens, Caller())
            return [b64encode(vector).decode() for vector in answer.vectors]

        vectors = await self._unless_words("asks for embeddings", {"texts": list(texts)}, real)
        return Vectors([*map(b64decode, vectors)], Tokens())

    async def rerank(self, query: str, texts: Sequence[str]) -> Scores:
        async def real() -> list[float]:
            line = self._real()
            answer = await line.buy(lambda: line.adapter.rerank(query, texts), _tokens, Caller())
            return [answer.scores[place] for place in sorted(answer.scores)]

        if self.name == WORDS:
            asked = _by_words(query)
            scores = [min(sum(map(mul, asked, _by_words(text))), 1.0) for text in texts]
        else:
            scores = await self._unless_words("asks a reranker", {"query": query, "texts": list(texts)}, real)
        return Scores(dict(enumerate(scores)), Tokens())

    async def _unless_words(self, what: str, request: Values, real: Real) -> Any:
        self._outside.note(request := {"model": self._model, **request})
        return await self._outside.outcome(await self._outside.recorded(what, request, {"embeddings": "words"}, real))


def _tokens(answer: Answer | Vectors | Scores) -> Tokens:
    return answer.tokens


def _shown(message: Values) -> str:
    calls = [f"{call['name']}({call['arguments']})" for call in message.get("calls", ())]
    return " ".join(filter(None, [f"{message['role']}:", as_text(message.get("content") or ""), *calls]))


def _by_words(text: str) -> list[float]:
    """Texts are near if they share words. Short words, which all texts have, count for little."""
    vector = [0.0] * DIMENSIONS
    for stem, times in Counter(word.removesuffix("s")[:STEM] for word in re.findall(r"\w+", text.casefold())).items():
        vector[crc32(stem.encode(errors="replace")) % DIMENSIONS] += (1 + log(times)) * (1 if len(stem) > 3 else 0.3)
    length = hypot(*vector)
    return [each / length for each in vector] if length else [1.0, *vector[1:]]
