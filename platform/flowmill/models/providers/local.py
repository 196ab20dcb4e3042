"""Models that run in this process and need no key: mistral.rs for prompts, fastembed for the rest."""

import asyncio
import json
import math
import os
from collections.abc import Callable, Sequence
from operator import add
from pathlib import Path
from threading import Event, Lock
from typing import Any

from flowmill.core.caller import Caller
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.models.hub import fetch
from flowmill.models.in_words import as_text, choosing, chosen
from flowmill.models.provider import Adapter, Answer, Finish, Kind, OnText, Provider, Scores, Tokens, Vectors
from flowmill.models.structured import with_schema_in_words
from flowmill.models.values import Chat

_FILES = {
    "chat": ["*.json", "*.safetensors", "*.jinja"],
    "embedding": ["*.json", "onnx/model.onnx", "onnx/model.onnx_data"],
    "rerank": ["*.json", "onnx/model.onnx", "onnx/model.onnx_data"],
}
_MOST_TOKENS = 1024  # a small model can ramble until its context is full
_AT_ONCE = 4


class Local(Adapter):
    batch_texts = 32

    _model: Any = None

    async def open(self, kind: Kind, caller: Caller) -> None:
        from concurrent.futures import ThreadPoolExecutor

        folder = await fetch(self.target.model, _FILES[kind], caller, self.settings.environ.get("HF_TOKEN"))
        try:
            self._model = await asyncio.to_thread(_LOADERS[kind], folder)
        except Exception as error:  # neither library has an error type of its own
            needs = "safetensors weights and a chat template" if kind == "chat" else "onnx/model.onnx"
            cause = f"{self.target.name} could not be loaded: {str(error)[:300]}"
            raise FlowmillError("model-unusable", cause, f"choose a model that has {needs}") from None
        self._submitting = Lock()
        # Threads of its own, so that a queue of slow prompts cannot hold up the rest of the process.
        self._threads = ThreadPoolExecutor(_AT_ONCE if kind == "chat" else 1, "flowmill-model")

    async def chat(self, chat: Chat, on_text: OnText | None) -> Answer:
        """A chat template may know nothing of tools, so the choice of one is a question of its own."""
        if not (chat.tools or chat.media):
            return await self._answer(chat, on_text)
        spent = Tokens()
        if chat.is_open:
            choice = await self._answer(await asyncio.to_thread(choosing, chat), None)
            if choice.finish != "stop":
                return choice
            if calls := chosen(choice.text):
                return choice._replace(text="", calls=calls)
            spent = choice.tokens
        answer = await self._answer(await asyncio.to_thread(as_text, chat), on_text)
        return answer._replace(tokens=Tokens(*map(add, spent, answer.tokens)))

    async def _answer(self, chat: Chat, on_text: OnText | None) -> Answer:
        loop, abandoned = asyncio.get_running_loop(), Event()

        def deliver(piece: str) -> None:
            if on_text and not abandoned.is_set():
                on_text(piece)

        try:
            return await loop.run_in_executor(
                self._threads, self._generate, chat, lambda piece: loop.call_soon_threadsafe(deliver, piece), abandoned
            )
        except ValueError as error:
            cause = f"{self.target.name} refused the request: {str(error)[:300]}"
            raise FlowmillError("model-refused", cause, "shorten the prompt, or use a larger model") from None
        finally:
            abandoned.set()

    def _generate(self, chat: Chat, on_text: Callable[[str], object], abandoned: Event) -> Answer:
        """Always streamed, since dropping the stream is the only way to stop the model."""
        from mistralrs import ChatCompletionRequest

        messages: Any = chat.messages
        grammar: dict[str, Any] = {}
        if chat.schema is not None:
            messages = with_schema_in_words(messages, chat.schema)
            grammar = {"grammar_type": "json_schema", "grammar": to_json(_closed(chat.schema) | _COMPACT).decode()}
        request = ChatCompletionRequest(
            model="default",
            messages=[message | {"content": _encodable(message["content"])} for message in messages],
            temperature=chat.temperature,
            max_tokens=chat.max_tokens or _MOST_TOKENS,
            stream=True,
            **grammar,
        )
        pieces, tokens = [], Tokens()
        finish: Finish | None = None
        with self._submitting:  # the runner takes one request at a time, though it then works on several
            stream = self._model.send_chat_completion_request(request)
        for chunk in stream:
            if abandoned.is_set():
                break
            choice = chunk.choices[0]
            if choice.delta.content:
                pieces.append(choice.delta.content)
                on_text(choice.delta.content)
            if choice.finish_reason:
                finish = "length" if choice.finish_reason == "length" else "stop"
            if chunk.usage:
                tokens = Tokens(chunk.usage.prompt_tokens, chunk.usage.completion_tokens)
        return Answer("".join(pieces), finish, tokens)

    async def embed(self, texts: Sequence[str], query: bool) -> Vectors:
        def work() -> Vectors:
            given = [*map(_encodable, texts)]
            vectors = [vector.astype("<f4").tobytes() for vector in self._model.embed(given, batch_size=8)]
            return Vectors(vectors, Tokens(self._model.token_count(given)))

        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def rerank(self, query: str, texts: Sequence[str]) -> Scores:
        def work() -> Scores:
            # A batch is padded to its longest text, so those of like length go together.
            places = sorted(range(len(texts)), key=lambda place: len(texts[place]))
            pairs = [(_encodable(query), _encodable(texts[place])) for place in places]
            scores = [(1 + math.tanh(logit / 2)) / 2 for logit in self._model.rerank_pairs(pairs, batch_size=4)]
            return Scores(dict(zip(places, scores, strict=True)), Tokens(self._model.token_count(pairs)))

        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def close(self) -> None:
        if self._model:
            await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
            self._model = None


def _encodable(text: str) -> str:
    """The tokenizers refuse half of a surrogate pair, as JSON has where a text was cut inside an emoji."""
    return text.encode(errors="replace").decode()


# Free to put spaces where it likes, a small model may write nothing else.
_COMPACT = {
    "x-guidance": {"whitespace_flexible": False, "key_separator": ": ", "item_separator": ", ", "lenient": True}
}


def _closed(node: Any) -> Any:
    """The schema, asking for each field it names and no other: left a choice, a small model skips or invents."""
    if isinstance(node, list):
        return [_closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    closed = {key: _closed(value) for key, value in node.items()}
    if node.get("type") in ("object", ["object", "null"]) and (fields := node.get("properties")):
        required = list(dict.fromkeys([*fields, *node.get("required", ())]))
        return {"additionalProperties": len(required) > len(fields), **closed, "required": required}
    return closed


def _load_chat(folder: Path) -> Any:
    os.environ["RUST_LOG"] = "off"  # its log goes to stdout, where a run's results go
    from mistralrs import ModelDType, Runner, Which

    which: Any = Which.Plain(model_id=str(folder), dtype=ModelDType.F32)
    return Runner(which, max_seqs=_AT_ONCE, token_source="none")


def _load_embedding(folder: Path) -> Any:
    import onnxruntime  # type: ignore[import-untyped]
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    onnxruntime.disable_telemetry_events()
    name = f"flowmill/{folder.name}"
    if all(model["model"] != name for model in TextEmbedding.list_supported_models()):
        pooling = folder / "1_Pooling" / "config.json"
        first_token = pooling.exists() and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token")
        TextEmbedding.add_custom_model(
            name,
            PoolingType.CLS if first_token else PoolingType.MEAN,
            normalization=True,
            sources=ModelSource(hf=name),
            dim=json.loads((folder / "config.json").read_bytes())["hidden_size"],
        )
    return TextEmbedding(name, cache_dir=str(folder), specific_model_path=str(folder))


def _load_reranker(folder: Path) -> Any:
    import onnxruntime
    from fastembed.common.model_description import ModelSource
    from fastembed.rerank.cross_encoder import TextCrossEncoder

    onnxruntime.disable_telemetry_events()
    name = f"flowmill/{folder.name}"
    if all(model["model"] != name for model in TextCrossEncoder.list_supported_models()):
        TextCrossEncoder.add_custom_model(name, ModelSource(hf=name))
    return TextCrossEncoder(name, cache_dir=str(folder), specific_model_path=str(folder))


_LOADERS = {"chat": _load_chat, "embedding": _load_embedding, "rerank": _load_reranker}

PROVIDERS = [
    Provider(
        "local", Local, chat_model="HuggingFaceTB/SmolLM2-360M-Instruct", embedding_model="Xenova/all-MiniLM-L6-v2"
    )
]
