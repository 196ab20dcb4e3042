"""An OpenAI-compatible provider on loopback that answers `echo:` and the last message. It prints its port.

It speaks just enough HTTP for POST /v1/chat/completions and GET /stats, so that it leaves the processor to whatever
is being measured. A call counts as paid once it is accepted, even if the client dies before the answer.
A rate limit is a bucket that holds one second's calls. Nothing announces it but a 429 with `Retry-After: 1`.
"""

import argparse
import asyncio
import re
import time
from collections import Counter
from http import HTTPStatus
from typing import Any, cast

import orjson
import uvloop

LENGTH = re.compile(rb"\ncontent-length: *(\d+)", re.IGNORECASE)


def response(status: int, body: object, kind: str = "application/json", headers: str = "") -> bytes:
    data = body if isinstance(body, bytes) else orjson.dumps(body)
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: {kind}\r\n{headers}"
    return f"{head}content-length: {len(data)}\r\n\r\n".encode() + data


def completion(model: str, prompt: str) -> dict[str, Any]:
    tokens = len(prompt) // 4 + 1
    message = {"role": "assistant", "content": f"echo:{prompt}"}
    return {
        "id": f"chatcmpl-{time.time_ns():x}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": tokens, "completion_tokens": tokens, "total_tokens": 2 * tokens},
    }


def events(whole: dict[str, Any]) -> bytes:
    """The same completion as a stream, a word to a chunk."""
    words = re.findall(r"\S+\s*", whole["choices"][0]["message"]["content"])
    chunks: list[object] = [{"choices": [{"index": 0, "delta": {"content": word}}]} for word in words]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": whole["usage"]})
    return b"".join(b"data: %b\n\n" % orjson.dumps(chunk) for chunk in chunks) + b"data: [DONE]\n\n"


class RateLimit:
    def __init__(self, per_second: float) -> None:
        self.per_second = self.tokens = per_second
        self.filled = time.monotonic()

    def admits(self) -> bool:
        now = time.monotonic()
        self.tokens, self.filled = min(self.per_second, self.tokens + (now - self.filled) * self.per_second), now
        admitted = self.tokens >= 1
        self.tokens -= admitted
        return admitted


class Mock:
    def __init__(self, latency: float, limit: RateLimit | None) -> None:
        self.latency, self.limit = latency, limit
        self.prompts: Counter[str] = Counter()
        self.in_flight = self.peak = self.limited = 0

    def handle(self, head: bytes, body: bytes, transport: asyncio.Transport) -> None:
        if head.startswith(b"POST /v1/chat/completions "):
            self._chat(orjson.loads(body), transport)
        elif head.startswith(b"GET /stats "):
            stats = {"paid": self.prompts.total(), "distinct": len(self.prompts), "peak": self.peak}
            transport.write(response(200, stats | {"limited": self.limited}))
        else:
            transport.write(response(404, {"error": {"message": "Not found"}}))

    def _chat(self, request: dict[str, Any], transport: asyncio.Transport) -> None:
        if not request["messages"]:  # how Curator looks for rate limit headers
            transport.write(response(400, {"error": {"message": "No messages"}}))
            return
        if self.limit and not self.limit.admits():
            self.limited += 1
            error = {"message": "Rate limit reached", "type": "requests", "code": "rate_limit_exceeded"}
            transport.write(response(429, {"error": error}, headers="retry-after: 1\r\n"))
            return
        prompt = request["messages"][-1]["content"]
        self.prompts[prompt] += 1
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        whole = completion(request["model"], prompt)
        reply = response(200, events(whole), "text/event-stream") if request.get("stream") else response(200, whole)
        asyncio.get_running_loop().call_later(self.latency, self._answer, reply, transport)

    def _answer(self, reply: bytes, transport: asyncio.Transport) -> None:
        self.in_flight -= 1
        if not transport.is_closing():
            transport.write(reply)


class Connection(asyncio.Protocol):
    """Keeps alive, and expects one request at a time, with a Content-Length if it has a body."""

    def __init__(self, mock: Mock) -> None:
        self.mock, self.buffer = mock, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        head, gap, body = self.buffer.partition(b"\r\n\r\n")
        length = LENGTH.search(head)
        if gap and len(body) >= (int(length[1]) if length else 0):
            self.buffer = b""
            self.mock.handle(head, body, self.transport)


async def serve(mock: Mock) -> None:
    server = await asyncio.get_running_loop().create_server(lambda: Connection(mock), "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency-ms", type=float, default=0)
    parser.add_argument("--per-second", type=lambda text: RateLimit(float(text)), help="a rate limit")
    options = parser.parse_args()
    uvloop.run(serve(Mock(options.latency_ms / 1000, options.per_second)))
