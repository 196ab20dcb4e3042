"""OpenAI's Batch API."""

import re
from collections.abc import Collection
from typing import Any, BinaryIO, cast

import openai

from flowmill.core.caller import Caller
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.models.batches.api import CLOCKS_DIFFER, Intent, Outcome, Remote, unanswered
from flowmill.models.batches.sdk import SdkApi
from flowmill.models.failures import Passing, refusal
from flowmill.models.providers.openai import OpenAI, read_completion
from flowmill.models.values import Chat

_ENDPOINT = "/v1/chat/completions"
_TAKES_NO_TEMPERATURE = re.compile(r"o\d|gpt-5($|-(?!chat))")


class Api(SdkApi):
    package = openai

    async def open(self, caller: Caller) -> None:
        await self.line.open(caller)
        await super().open(caller)

    def connect(self, **options: Any) -> Any:
        return openai.AsyncOpenAI(base_url=self.target.url, **options)

    async def list_one(self) -> None:
        len((await self.sdk.batches.list(limit=1)).data)

    def line_for(self, key: str, chat: Chat) -> dict[str, Any]:
        body = cast(OpenAI, self.line.adapter).question(chat, stream=False)
        # What newer models refuse would here take a whole batch to learn.
        if "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        if _TAKES_NO_TEMPERATURE.match(self.target.model):
            body.pop("temperature", None)
        return {"custom_id": key, "method": "POST", "url": _ENDPOINT, "body": body}

    async def upload(self, token: str, requests: BinaryIO) -> str:
        return str((await self.sdk.files.create(file=(f"flowmill-{token}.jsonl", requests), purpose="batch")).id)

    async def delete(self, file: str) -> None:
        await self.sdk.files.delete(file)

    async def create(self, token: str, file: str, requests: BinaryIO) -> str:
        batch = await self.sdk.batches.create(
            input_file_id=file, endpoint=_ENDPOINT, completion_window="24h", metadata={"flowmill": token}
        )
        return str(batch.id)

    async def find(self, intent: Intent, others: Collection[str]) -> str | None:
        async for batch in self.sdk.batches.list(limit=100):  # newest first
            if (batch.metadata or {}).get("flowmill") == intent.token:
                return str(batch.id)
            if batch.created_at < intent.at - CLOCKS_DIFFER:
                break
        return None

    async def look(self, batch: str) -> Remote:
        found = await self.sdk.batches.retrieve(batch)
        counts, cut_short = found.request_counts, found.status in ("expired", "cancelled")
        return Remote(
            batch,
            ended=cut_short or found.status in ("completed", "failed"),
            done=counts.completed + counts.failed if counts else 0,
            cut_short=cut_short,
            files=tuple(filter(None, (found.output_file_id, found.error_file_id))),
            failure=self._failure(found.errors) if found.status == "failed" else None,
        )

    async def download(self, remote: Remote, into: BinaryIO) -> None:
        for file in remote.files:
            async with self.sdk.files.with_streaming_response.content(file) as response:
                async for chunk in response.iter_bytes():
                    into.write(chunk)
            into.write(b"\n")

    def result(self, line: dict[str, Any]) -> tuple[str, Outcome]:
        key, response = line["custom_id"], line.get("response")
        if not response:
            return key, unanswered(line["error"]["code"])
        if response["status_code"] == 200:
            return key, read_completion(response["body"])
        return key, self.refused(response["status_code"], response["body"])

    async def cancel(self, batch: str) -> None:
        await self.sdk.batches.cancel(batch)

    def _failure(self, errors: Any) -> FlowmillError:
        first = errors.data[0].to_dict() if errors and errors.data else {"message": "it gave no reason"}
        if first.get("code") == "token_limit_exceeded":
            cause = f"the batch queue of {self.target.name} is full ({first.get('message')})"
            return Passing("rate-limited", cause, "resume the run when other batches have ended")
        return refusal(self.target, 400, to_json(first).decode())
