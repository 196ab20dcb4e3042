"""OpenAI, and every server that speaks its protocol, straight on the shared connection pool."""

from __future__ import annotations

from binascii import a2b_base64
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import orjson

from flowmill.core.caller import Caller
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.models.failures import refusal, unreachable, unreadable
from flowmill.models.openai_messages import StreamedCalls, calls_in, conversation
from flowmill.models.provider import Adapter, Answer, Finish, Kind, OnText, Provider, Target, Tokens, Vectors, pack
from flowmill.models.structured import with_loose_schema, with_schema_in_words
from flowmill.models.values import Chat

if TYPE_CHECKING:
    from aiohttp import ClientResponse

T = TypeVar("T")

# Servers have many words for a good end, so only the others are listed.
_FINISHES: dict[str, Finish | None] = {
    **dict.fromkeys(("length", "model_length", "max_tokens"), "length"),
    **dict.fromkeys(("content_filter", "sensitive"), "refused"),
    **dict.fromkeys(("error", "network_error", "abort", "aborted", "insufficient_system_resource")),
}
# Parts of the protocol that some servers refuse, with the word by which a refusal names each.
_OPTIONAL = {
    "max_tokens": "max_completion_tokens",
    "stream_options": "stream_options",
    "encoding_format": "encoding_format",
}


class OpenAI(Adapter):
    batch_texts = 512
    batch_bytes = 300_000

    async def open(self, kind: Kind, caller: Caller) -> None:
        from aiohttp import ClientError
        from yarl import URL

        base = URL(self.target.url)
        paths = ("chat/completions", "embeddings", "models")
        self._urls = {path: (base / path).with_query(base.query) for path in paths}
        headers = {"Content-Type": "application/json"}
        if self.target.key:
            headers["Authorization"] = f"Bearer {self.target.key}"
        self._session = self.network.session_for(base, headers)
        self._network_error = ClientError
        self._left_out: set[str] = set()

    async def close(self) -> None:
        if hasattr(self, "_session"):
            await self._session.close()

    async def chat(self, chat: Chat, on_text: OnText | None) -> Answer:
        async def read(response: ClientResponse) -> Answer:
            if on_text and response.content_type != "application/json":
                return await read_chunks(self._events(response), on_text)
            answer = read_completion(self._checked(await response.read()))
            if on_text and answer.text:
                on_text(answer.text)
            return answer

        return await self._post("chat/completions", lambda: self.question(chat, bool(on_text)), read)

    async def embed(self, texts: Sequence[str], query: bool) -> Vectors:
        def body() -> dict[str, Any]:
            packed = {} if "encoding_format" in self._left_out else {"encoding_format": "base64"}
            return {"model": self.target.model, "input": texts, **packed}

        async def read(response: ClientResponse) -> Vectors:
            return read_vectors(self._checked(await response.read()))

        return await self._post("embeddings", body, read)

    async def list_models(self) -> list[str]:
        async def read(response: ClientResponse) -> list[str]:
            return [model["id"] for model in self._checked(await response.read())["data"]]

        return await self._send("GET", "models", None, read)

    def question(self, chat: Chat, stream: bool) -> dict[str, Any]:
        left_out = self._left_out
        if chat.is_open:
            chat = with_loose_schema(chat)
        elif chat.schema is not None and _is_self_hosted(self.target):
            # llama.cpp and its like make a grammar of the schema, and the model never reads its descriptions.
            chat = replace(chat, messages=with_schema_in_words(chat.messages, chat.schema))
        body: dict[str, Any] = {"model": self.target.model, **conversation(chat, self.target.name)}
        if chat.temperature is not None:
            body["temperature"] = chat.temperature
        if chat.max_tokens:
            # The old name comes first: a server that lacks the new one would ignore it, and set no limit.
            body["max_completion_tokens" if "max_tokens" in left_out else "max_tokens"] = chat.max_tokens
        if chat.schema is not None:
            body["response_format"] = response_format(chat.schema)
        if stream:
            body["stream"] = True
            if "stream_options" not in left_out:
                body["stream_options"] = {"include_usage": True}
        return body

    async def _post(
        self, path: str, build: Callable[[], dict[str, Any]], read: Callable[[ClientResponse], Awaitable[T]]
    ) -> T:
        """If the model refuses an optional part, which costs nothing, ask without it from then on."""
        while True:
            body = build()
            try:
                return await self._send("POST", path, to_json(body), read)
            except FlowmillError as error:
                said = error.problem.cause if error.code == "model-refused" else ""
                if not (parts := {part for part, word in _OPTIONAL.items() if word in said and part in body}):
                    raise
                self._left_out |= parts

    async def _send(
        self, method: str, path: str, data: bytes | None, read: Callable[[ClientResponse], Awaitable[T]]
    ) -> T:
        try:
            async with self._session.request(method, self._urls[path], data=data, allow_redirects=False) as response:
                if response.status != 200:
                    raise refusal(self.target, response.status, await response.text(errors="replace"), response.headers)
                return await read(response)
        except self._network_error as error:
            raise unreachable(self.target, error) from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise unreadable(self.target) from error

    async def _events(self, response: ClientResponse) -> AsyncIterator[Any]:
        pending = b""
        async for data in response.content.iter_any():
            *lines, pending = (pending + data).split(b"\n")
            for line in lines:
                if line.startswith(b"data:") and (event := line[5:].strip()) not in (b"", b"[DONE]"):
                    yield self._checked(event)

    def _checked(self, data: bytes) -> Any:
        """A failure can also come inside a 200, above all once a stream has begun."""
        reply = orjson.loads(data)
        if error := reply.get("error") or (reply.get("choices") or [{}])[0].get("error"):
            raise refusal(self.target, _status_of(error), to_json(error).decode())
        return reply


def _is_self_hosted(target: Target) -> bool:
    """Another address with one of the maker's closed models is only a proxy."""
    provider, model = target.provider, target.model
    if not provider.key_variables:
        return True
    is_makers = model.startswith(provider.makes) and not model.startswith("gpt-oss")
    return bool(provider.makes) and target.url != provider.url and not is_makers


def _status_of(error: Any) -> int:
    """The one that the failure would have had, if it had come in time."""
    if not isinstance(error, dict):
        return 500
    if (code := str(error.get("status_code") or error.get("code"))).isdecimal():
        return int(code)
    return 429 if code == "rate_limit_exceeded" else 400 if error.get("type") == "invalid_request_error" else 500


def finish_of(reason: str | None) -> Finish | None:
    return _FINISHES.get((reason or "").lower(), "stop")


def response_format(schema: dict[str, Any]) -> dict[str, Any]:
    """Not `strict`, which refuses any schema with an optional field. The gateway checks the reply itself."""
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def read_completion(reply: dict[str, Any]) -> Answer:
    choice = reply["choices"][0]
    message, tokens = choice["message"], _tokens(reply)
    if declined := message.get("refusal"):
        return Answer(declined, "refused", tokens)
    # litellm calls a failure `stop`, and keeps the provider's own word aside.
    native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
    finish = finish_of(native) and finish_of(choice.get("finish_reason"))
    return Answer(_text(message), finish, tokens, *calls_in(message))


async def read_chunks(chunks: AsyncIterator[dict[str, Any]], on_text: OnText) -> Answer:
    pieces, declined = [], []
    finish, tokens, calls = None, Tokens(), StreamedCalls()
    async for chunk in chunks:
        if chunk.get("usage"):
            tokens = _tokens(chunk)
        for choice in chunk.get("choices") or ():
            calls.add(delta := choice.get("delta") or {})
            if piece := _text(delta):
                pieces.append(piece)
                on_text(piece)
            if words := delta.get("refusal"):
                declined.append(words)
            if reason := choice.get("finish_reason"):
                finish = finish_of(reason)
    return Answer("".join(declined or pieces), "refused" if declined else finish, tokens, *calls.whole())


def read_vectors(reply: dict[str, Any]) -> Vectors:
    by_index = {item.get("index", place): item["embedding"] for place, item in enumerate(reply["data"])}
    ordered = (by_index[index] for index in range(len(by_index)))
    return Vectors([a2b_base64(each) if isinstance(each, str) else pack(each) for each in ordered], _tokens(reply))


def _text(message: dict[str, Any]) -> str:
    """Some reasoning models answer in parts, of which their thoughts are one."""
    if isinstance(content := message.get("content") or "", str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")


def _tokens(reply: dict[str, Any]) -> Tokens:
    usage = reply.get("usage") or {}
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    read, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    # xAI and Gemini bill reasoning as output, but count it only in the total.
    if read and "choices" in reply:
        written = max(written, (usage.get("total_tokens") or 0) - read)
    return Tokens(read, written, cached or 0)


def _compatible(name: str, url: str, *more_keys: str, keyless: bool = False, **facts: Any) -> Provider:
    prefix = name.upper()
    keys = () if keyless else (f"{prefix}_API_KEY", *more_keys)
    return Provider(name, OpenAI, url, keys, (f"{prefix}_BASE_URL", f"{prefix}_API_BASE"), **facts)


PROVIDERS = [
    _compatible(
        "openai",
        "https://api.openai.com/v1",
        makes=("gpt-", "chatgpt-", "o1", "o3", "o4", "text-embedding-3", "text-embedding-ada"),
        chat_model="gpt-5-mini",
        embedding_model="text-embedding-3-small",
        batches="openai",
        rank=1,
    ),
    _compatible("groq", "https://api.groq.com/openai/v1", chat_model="openai/gpt-oss-120b", rank=5),
    _compatible(
        "xai", "https://api.x.ai/v1", aliases=("grok",), makes=("grok-",), chat_model="grok-4.3", prices="x-ai", rank=6
    ),
    _compatible(
        "nvidia_nim", "https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY", chat_model="meta/llama-3.3-70b-instruct"
    ),
    _compatible("openrouter", "https://openrouter.ai/api/v1"),
    _compatible("deepseek", "https://api.deepseek.com/v1"),
    _compatible("ollama", "http://localhost:11434/v1", keyless=True),
]
