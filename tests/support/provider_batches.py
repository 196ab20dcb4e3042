"""The scripted provider, with the batch APIs of OpenAI, Anthropic and Gemini.

A batch ends at once, unless `hold` is set; then the test calls `end`. Each request in it is answered as a single call
would be. Results come in random order.
"""

import asyncio
import json
import random
import re
import time
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

from tests.support import provider_protocols as protocols
from tests.support.provider import Provider, Request

LOST = "lost"
"""In `creates`: make the batch, and break the connection in place of the reply."""


@dataclass
class Batch:
    id: str
    requests: dict  # by key
    label: object = None
    state: str = "pending"  # or completed, expired, cancelled, failed
    error: dict | None = None
    says: dict = field(default_factory=dict)
    at: float = field(default_factory=time.time)

    @property
    def users(self):
        return [request.user for request in self.requests.values()]


class BatchProvider(Provider):
    def __init__(self, reply=None):
        super().__init__(reply)
        self.batches, self.files, self.calls = [], {}, []
        self.hold = False
        self.creates = deque()  # for the next creates: a Say that refuses, LOST, or a function to await first
        self.after_create = None  # awaited before the reply
        self.faults = deque()  # statuses for the next looks and downloads
        self.queue_rows = None  # OpenAI fails a batch that would put more in its queue
        self._uploads = 0

    def end(self, batch, state="completed", answered=None, missing=()):
        """Only the first `answered` requests get a result, and none of those at the places in `missing`."""
        ending = self._end(batch, state, answered, missing)
        asyncio.run_coroutine_threadsafe(ending, self._loop).result()

    async def _end(self, batch, state="completed", answered=None, missing=()):
        says = [
            (key, await self._decide(request) if answered is None or place < answered else None)
            for place, (key, request) in enumerate(batch.requests.items())
            if place not in missing
        ]
        random.shuffle(says)
        batch.says, batch.state = dict(says), state

    async def _handle(self, http):
        is_googles = "x-goog-api-key" in http.headers or http.path == "/uploading"
        for vendor in [GeminiBatches] if is_googles else [AnthropicBatches, OpenAIBatches]:
            for route, action in vendor.routes.items():
                if found := re.fullmatch(route, f"{http.method} {http.path}"):
                    self.calls.append((action, {name.lower(): value for name, value in http.headers.items()}))
                    if action in ("look", "results") and self.faults:
                        return web.json_response({"error": {"message": "not now"}}, status=self.faults.popleft())
                    reply = await getattr(vendor(self, http), action)(*found.groups())
                    return web.json_response(reply) if isinstance(reply, dict) else reply
        return await super()._handle(http)


class Vendor:
    def __init__(self, provider, http):
        self.provider, self.http = provider, http

    def named(self, name):
        for batch in self.provider.batches:
            if batch.id == name:
                return batch
        raise web.HTTPNotFound(text='{"error": {"code": 404, "message": "no such batch"}}')

    def store(self, data):
        self.provider._uploads += 1
        self.provider.files[name := f"file{self.provider._uploads}"] = data
        return name

    def lines_of(self, file):
        return [json.loads(line) for line in self.provider.files[file].splitlines()]

    async def made(self, path, bodies, label=None):
        provider = self.provider
        step = provider.creates.popleft() if provider.creates else None
        if callable(step):
            await step()
        elif step not in (None, LOST):
            return web.json_response(self.protocol.error(step), status=step.status)
        requests = {key: Request(**self.protocol.read(path, body), path=path, body=body) for key, body in bodies}
        assert len(requests) == len(bodies) and all(re.fullmatch(r"[\w-]{1,64}", key) for key in requests)
        queued = sum(len(batch.requests) for batch in provider.batches if batch.state == "pending")
        provider.batches.append(batch := Batch(f"batch{len(provider.batches)}", requests, label))
        if provider.queue_rows and queued + len(requests) > provider.queue_rows:
            batch.state, batch.error = "failed", {"code": "token_limit_exceeded", "message": "Enqueued token limit"}
        elif not provider.hold:
            await provider._end(batch)
        if provider.after_create:
            await provider.after_create()
        if step is LOST:
            self.http.transport.close()
        return self.view(batch)

    async def look(self, name):
        return self.view(self.named(name))

    async def cancel(self, name):
        if (batch := self.named(name)).state == "pending":
            await self.provider._end(batch, "cancelled", answered=len(batch.requests) // 2)
        return self.view(batch)

    async def results(self, name):
        batch = self.named(name.removesuffix("-errors"))
        lines = (self.line(key, batch.requests[key], say, batch) for key, say in self.says_in(name, batch))
        return web.Response(body="".join(json.dumps(line) + "\n" for line in lines if line).encode())

    def says_in(self, name, batch):
        return batch.says.items()

    async def delete(self, name):
        del self.provider.files[name]
        return {"id": name, "deleted": True}

    async def listing(self):
        """One a page, so that a client has to follow the pages."""
        newest = self.provider.batches[::-1]
        query = self.http.query
        after = query.get("after") or query.get("after_id") or query.get("pageToken")
        rest = newest[newest.index(self.named(after)) + 1 :] if after else newest
        return self.page([self.view(batch) for batch in rest[:1]], rest[0].id if len(rest) > 1 else None)

    def page(self, views, more):
        return {"data": views, "has_more": bool(more), "last_id": more}


class OpenAIBatches(Vendor):
    protocol = protocols.OpenAI
    routes = {  # noqa: RUF012
        "POST /v1/files": "upload",
        r"DELETE /v1/files/(\w+)": "delete",
        r"GET /v1/files/([\w-]+)/content": "results",
        "POST /v1/batches": "create",
        "GET /v1/batches": "listing",
        r"GET /v1/batches/(\w+)": "look",
        r"POST /v1/batches/(\w+)/cancel": "cancel",
    }

    async def upload(self):
        form = await self.http.post()
        assert form["purpose"] == "batch" and form["file"].filename.endswith(".jsonl")
        with form["file"].file as file:
            return {"id": self.store(file.read())}

    async def create(self):
        body = await self.http.json()
        bodies = [(line["custom_id"], line["body"]) for line in self.lines_of(body["input_file_id"])]
        return await self.made(body["endpoint"], bodies, body["metadata"])

    def view(self, batch):
        failed = len(self.says_in("-errors", batch))
        return {
            "id": batch.id,
            "status": batch.state.replace("pending", "in_progress"),
            "created_at": int(batch.at),
            "metadata": batch.label,
            "errors": batch.error and {"data": [batch.error]},
            "request_counts": {"total": len(batch.requests), "completed": len(batch.says) - failed, "failed": failed},
            "output_file_id": batch.id if len(batch.says) > failed else None,
            "error_file_id": f"{batch.id}-errors" if failed else None,
        }

    def says_in(self, name, batch):
        errors = name.endswith("-errors")
        return [(key, say) for key, say in batch.says.items() if errors == (not say or say.status != 200)]

    def line(self, key, request, say, batch):
        if not say:
            return {"custom_id": key, "response": None, "error": {"code": f"batch_{batch.state}", "message": "Not run"}}
        body = self.protocol.whole(request, say) if say.status == 200 else self.protocol.error(say)
        return {"custom_id": key, "response": {"status_code": say.status, "body": body}, "error": None}


class AnthropicBatches(Vendor):
    protocol = protocols.Anthropic
    routes = {  # noqa: RUF012
        "POST /v1/messages/batches": "create",
        "GET /v1/messages/batches": "listing",
        r"GET /v1/messages/batches/(\w+)": "look",
        r"GET /v1/messages/batches/(\w+)/results": "results",
        r"POST /v1/messages/batches/(\w+)/cancel": "cancel",
    }

    async def create(self):
        requests = (await self.http.json())["requests"]
        assert all(each["params"]["max_tokens"] for each in requests)
        return await self.made("/v1/messages", [(each["custom_id"], each["params"]) for each in requests])

    def view(self, batch):
        ended = batch.state != "pending"
        counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        return {
            "id": batch.id,
            "processing_status": "ended" if ended else "in_progress",
            "created_at": datetime.fromtimestamp(batch.at, UTC).isoformat(),
            "request_counts": counts | {"succeeded" if ended else "processing": len(batch.requests)},
            "results_url": f"{self.provider.url}/v1/messages/batches/{batch.id}/results" if ended else None,
        }

    def line(self, key, request, say, batch):
        if not say:
            result = {"type": batch.state.replace("cancelled", "canceled")}
        elif say.status == 200:
            result = {"type": "succeeded", "message": self.protocol.whole(request, say)}
        else:
            kind = {400: "invalid_request_error", 404: "not_found_error"}.get(say.status, "api_error")
            error = {"type": kind, "message": say.content or say.code or kind}
            result = {"type": "errored", "error": {"type": "error", "error": error}}
        return {"custom_id": key, "result": result}


class GeminiBatches(Vendor):
    protocol = protocols.Google
    routes = {  # noqa: RUF012
        "POST /upload/v1/files": "start_upload",
        "POST /uploading": "upload",
        r"DELETE /v1/files/(\w+)": "delete",
        r"GET /v1/files/(\w+):download": "results",
        r"POST /v1/models/([\w.-]+):batchGenerateContent": "create",
        "GET /v1/batches": "listing",
        r"GET /v1/batches/(\w+)": "look",
        r"POST /v1/batches/(\w+):cancel": "cancel",
    }

    async def start_upload(self):
        url = f"{self.provider.url}/uploading?name={self.store(b'')}"
        return web.json_response({}, headers={"X-Goog-Upload-URL": url})

    async def upload(self):
        self.provider.files[name := self.http.query["name"]] += await self.http.read()
        status = "final" if "finalize" in self.http.headers["X-Goog-Upload-Command"] else "active"
        return web.json_response({"file": {"name": f"files/{name}"}}, headers={"X-Goog-Upload-Status": status})

    async def create(self, model):
        batch = (await self.http.json())["batch"]
        lines = self.lines_of(batch["inputConfig"]["fileName"].removeprefix("files/"))
        bodies = [(line["key"], line["request"]) for line in lines]
        return await self.made(f"/v1/models/{model}:generateContent", bodies, batch["displayName"])

    def view(self, batch):
        state = {"pending": "running", "completed": "succeeded"}.get(batch.state, batch.state).upper()
        output = {"output": {"responsesFile": f"files/{batch.id}"}} if batch.says else {}
        metadata = {"displayName": batch.label, "state": f"BATCH_STATE_{state}", **output}
        return {"name": f"batches/{batch.id}", "metadata": metadata}

    def page(self, views, more):
        return {"operations": views, "nextPageToken": more}

    def line(self, key, request, say, batch):
        if say and say.status != 200:
            code = {400: 3, 404: 5, 429: 8}.get(say.status, 13)
            return {"key": key, "error": {"code": code, "message": say.content or say.code or "Failed"}}
        return say and {"key": key, "response": self.protocol.whole(request, say) | {"aFieldOfTomorrow": 1}}
