"""The Batch API of Gemini's Developer API. Vertex AI's is another, which reads from Cloud Storage."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, BinaryIO, cast

from google.genai.types import GenerateContentResponse

from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError
from flowmill.models.batches.api import BatchApi, Intent, Outcome, Remote
from flowmill.models.google_messages import question
from flowmill.models.providers.google import Gemini, read_whole
from flowmill.models.structured import with_schema_in_words
from flowmill.models.values import Chat

# A request's failure has a gRPC code. Those that are not listed may pass.
_STATUSES = {3: 400, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 12: 400, 16: 401}


class Api(BatchApi):
    async def open(self, caller: Caller) -> None:
        await self.line.open(caller)
        self._call = cast(Gemini, self.line.adapter).call

    async def list_one(self) -> None:
        await self._call(lambda sdk: sdk.batches.list(config={"page_size": 1}))

    def line_for(self, key: str, chat: Chat) -> dict[str, Any]:
        config: dict[str, Any] = {"temperature": chat.temperature, "maxOutputTokens": chat.max_tokens}
        if chat.schema is not None:
            # Batches are reported to garble replies under `responseJsonSchema`. Each reply is checked all the same.
            chat = replace(chat, messages=with_schema_in_words(chat.messages, chat.schema), schema=None)
            config["responseMimeType"] = "application/json"
        contents, asked = question(chat)
        request = {"contents": contents, "generationConfig": {k: v for k, v in config.items() if v is not None}}
        if instruction := asked["system_instruction"]:
            request["systemInstruction"] = {"parts": [{"text": instruction}]}
        return {"key": key, "request": request}

    async def upload(self, token: str, requests: BinaryIO) -> str:
        config = {"display_name": _label(token), "mime_type": "jsonl"}
        return str((await self._call(lambda sdk: sdk.files.upload(file=requests, config=config))).name)

    async def delete(self, file: str) -> None:
        await self._call(lambda sdk: sdk.files.delete(name=file))

    async def create(self, token: str, file: str, requests: BinaryIO) -> str:
        model, config = self.target.model, {"display_name": _label(token)}
        return str((await self._call(lambda sdk: sdk.batches.create(model=model, src=file, config=config))).name)

    async def find(self, intent: Intent, others: Collection[str]) -> str | None:
        async def search(sdk: Any) -> str | None:
            async for batch in await sdk.batches.list(config={"page_size": 100}):
                if batch.display_name == _label(intent.token):
                    return str(batch.name)
            return None

        return cast(str | None, await self._call(search))

    async def look(self, batch: str) -> Remote:
        found = await self._call(lambda sdk: sdk.batches.get(name=batch))
        state = found.state.name.removeprefix("JOB_STATE_")
        cut_short, failure = state in ("EXPIRED", "CANCELLED"), None
        if state == "FAILED":
            fix = "look it up in Google AI Studio, then resume the run"
            failure = FlowmillError("provider-batch-failed", f"gemini failed the batch {batch}", fix)
        return Remote(
            batch,
            ended=cut_short or state in ("SUCCEEDED", "PARTIALLY_SUCCEEDED", "FAILED"),
            cut_short=cut_short,
            files=(found.dest.file_name,) if found.dest and found.dest.file_name else (),
            failure=failure,
        )

    async def download(self, remote: Remote, into: BinaryIO) -> None:
        if remote.files:
            await self._call(lambda sdk: sdk.files.download(file=remote.files[0], destination=into))

    def result(self, line: dict[str, Any]) -> tuple[str, Outcome]:
        if "response" in line:
            return line["key"], read_whole(GenerateContentResponse.model_validate(line["response"], extra="ignore"))
        error = line.get("error") or line["status"]
        code = error.get("code", 0)
        status = code if code >= 400 else _STATUSES.get(code, 500)
        return line["key"], self.refused(status, error)

    async def cancel(self, batch: str) -> None:
        await self._call(lambda sdk: sdk.batches.cancel(name=batch))


def _label(token: str) -> str:
    return f"flowmill-{token}"
