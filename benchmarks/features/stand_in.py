"""The mock provider, which here also embeds, calls tools, echoes JSON and takes BigQuery's jobs. It prints its port."""

import asyncio
import re
import zlib
from base64 import b64encode
from typing import Any

import numpy as np
import orjson
import uvloop

from benchmarks.mock_provider import Mock, completion, response, serve

DIMENSIONS = 384


def vector(text: str) -> Any:
    """Texts that share words are near each other."""
    places = [zlib.crc32(word.encode()) % DIMENSIONS for word in text.split()]
    counts = np.bincount(places, minlength=DIMENSIONS).astype("<f4")
    return counts / np.linalg.norm(counts)


def embeddings(request: Any) -> Any:
    data = [{"index": at, "embedding": b64encode(vector(text)).decode()} for at, text in enumerate(request["input"])]
    return {"data": data, "usage": {"prompt_tokens": len(data), "total_tokens": len(data)}}


def answer(request: Any) -> Any:
    """With a schema, the JSON in the question. With tools, as many calls of the first as the question's last number."""
    messages = request["messages"]
    question = next(each["content"] for each in messages if each["role"] == "user")
    results = [each["content"] for each in messages if each["role"] == "tool"]
    message: dict[str, Any] = {"role": "assistant", "content": None}
    if "response_format" in request:
        message["content"] = question[question.index("{") :]
    elif len(results) < int(re.findall(r"\d+", question)[-1]):
        call = {"name": request["tools"][0]["function"]["name"], "arguments": f'{{"n": {len(results)}}}'}
        message["tool_calls"] = [{"id": f"call-{len(results)}", "type": "function", "function": call}]
    else:
        message["content"] = str(sum(orjson.loads(each)["result"] for each in results))
    choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
    return completion(request["model"], question) | {"choices": [choice]}


def job(request: Any) -> Any:
    files = request["configuration"]["extract"]["destinationUris"]
    return request | {
        "status": {"state": "DONE"},
        "statistics": {"extract": {"destinationUriFileCounts": [len(files)]}},
    }


class StandIn(Mock):
    def handle(self, head: bytes, body: bytes, transport: asyncio.Transport) -> None:
        if head.startswith(b"POST /echo"):
            transport.write(response(200, body))
        elif head.startswith(b"POST /v1/embeddings "):
            transport.write(response(200, embeddings(orjson.loads(body))))
        elif head.startswith(b"POST /bigquery/"):
            transport.write(response(200, job(orjson.loads(body))))
        elif b'"response_format":' in body or b'"tools":' in body:
            transport.write(response(200, answer(orjson.loads(body))))
        else:
            super().handle(head, body, transport)


if __name__ == "__main__":
    uvloop.run(serve(StandIn(0, None)))
