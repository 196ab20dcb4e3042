"""Anthropic's Message Batches API."""

from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing, suppress
from functools import lru_cache
from typing import Any, BinaryIO
from urllib.parse import quote

import anthropic
import orjson
from anthropic._decoders.jsonl import AsyncJSONLDecoder

from flowmill.core.jsontext import to_json
from flowmill.models.batches.api import CLOCKS_DIFFER, Intent, Outcome, Remote, Unsure, unanswered
from flowmill.models.batches.sdk import SdkApi
from flowmill.models.provider import Answer, Finish, Tokens
from flowmill.models.structured import with_schema_in_words
from flowmill.models.values import Chat

_MAX_TOKENS = 8192
"""Where the task sets none: the API wants a limit."""
_FINISHES: dict[str, Finish] = {"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "refused"}
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
}


class Api(SdkApi):
    package = anthropic
    most_requests = 100_000
    most_bytes = 16_000_000
    """The API takes 256 MB, but the SDK holds a whole batch in memory, several times over."""

    def connect(self, **options: Any) -> Any:
        return anthropic.AsyncAnthropic(base_url=self.target.url or "https://api.anthropic.com", **options)

    async def is_served(self) -> bool:
        # As for single calls, a definition cannot choose Anthropic's address.
        return not self.target.definitions_url and await super().is_served()

    async def list_one(self) -> None:
        len((await self.sdk.messages.batches.list(limit=1)).data)

    def line_for(self, key: str, chat: Chat) -> dict[str, Any]:
        params: dict[str, Any] = {"model": self.target.model, "max_tokens": chat.max_tokens or _MAX_TOKENS}
        messages = chat.messages
        if chat.schema is not None:
            if schema := _enforceable(to_json(chat.schema)):
                params["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
            else:
                messages = with_schema_in_words(messages, chat.schema)
        turns = [each for each in messages if each["role"] in ("user", "assistant")]
        system = "\n\n".join(each["content"] for each in messages if each["role"] not in ("user", "assistant"))
        if system and turns:
            params["system"] = system
        return {"custom_id": key, "params": params | {"messages": turns or [{"role": "user", "content": system}]}}

    async def create(self, token: str, file: str, requests: BinaryIO) -> str:
        return str((await self.sdk.messages.batches.create(requests=list(map(orjson.loads, requests)))).id)

    async def find(self, intent: Intent, others: Collection[str]) -> str | Unsure | None:
        """A batch carries no label, so it is known by its size and then, once it has ended, by its keys."""
        unsure = None
        async for batch in self.sdk.messages.batches.list(limit=100):  # newest first
            if batch.created_at.timestamp() < intent.at - CLOCKS_DIFFER:
                break
            if batch.id in others or sum(batch.request_counts.to_dict().values()) != intent.requests:
                continue
            if batch.processing_status != "ended":
                unsure = Unsure.UNSURE
            elif batch.results_url:
                async with aclosing(self._results(batch.id)) as results:
                    if (await anext(results))["custom_id"].startswith(intent.token):
                        return str(batch.id)
        return unsure

    async def look(self, batch: str) -> Remote:
        found = await self.sdk.messages.batches.retrieve(batch)
        counts = found.request_counts
        return Remote(batch, found.processing_status == "ended", counts.succeeded + counts.errored)

    async def download(self, remote: Remote, into: BinaryIO) -> None:
        async with aclosing(self._results(remote.id)) as results:
            async for line in results:
                into.write(to_json(line) + b"\n")

    def result(self, line: dict[str, Any]) -> tuple[str, Outcome]:
        key, result = line["custom_id"], line["result"]
        if result["type"] == "errored":
            error = result["error"]["error"]
            return key, self.refused(_STATUSES.get(error["type"], 500), error)
        if result["type"] != "succeeded":
            return key, unanswered(result["type"])
        message = result["message"]
        usage = message["usage"]
        cached = usage.get("cache_read_input_tokens") or 0
        read = usage["input_tokens"] + cached + (usage.get("cache_creation_input_tokens") or 0)
        text = "".join(block["text"] for block in message["content"] if block["type"] == "text")
        finish = _FINISHES.get(message["stop_reason"], "stop")
        return key, Answer(text, finish, Tokens(read, usage["output_tokens"], cached))

    async def cancel(self, batch: str) -> None:
        await self.sdk.messages.batches.cancel(batch)

    async def _results(self, batch: str) -> AsyncGenerator[Any, None]:
        """The SDK's own method would send the key to whichever address the batch names."""
        path = f"/v1/messages/batches/{quote(batch, safe='')}/results"
        lines = await self.sdk.get(path, cast_to=AsyncJSONLDecoder[object], stream=True)
        try:
            async for line in lines:
                yield line
        finally:
            await lines.close()


@lru_cache(maxsize=64)
def _enforceable(schema: bytes) -> dict[str, Any] | None:
    """In the API's dialect, unless that would forbid replies that the schema allows."""
    given = orjson.loads(schema)
    if not _is_narrowed(given):
        with suppress(ValueError, TypeError):
            return anthropic.transform_schema(given)
    return None


def _is_narrowed(node: Any) -> bool:
    """The dialect has no `nullable`, and no object with keys of the model's choosing."""
    if not isinstance(node, dict):
        return isinstance(node, list) and any(map(_is_narrowed, node))
    is_open = "object" in str(node.get("type")) and (not node.get("properties") or node.get("additionalProperties"))
    return bool(is_open or node.get("nullable") is True) or any(map(_is_narrowed, node.values()))
