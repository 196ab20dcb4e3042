"""A run's events, as server-sent events."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from typing import Any

from fastapi.responses import StreamingResponse

from flowmill.app.operations.runs import EventView
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.server.api.routing import failure

KEEP_ALIVE = 10.0
"""Seconds of silence before a comment is sent, so that no proxy gives up on the connection."""
AHEAD = 64
"""Events that are read before a slow follower has taken the last."""
MEDIA_TYPE = "text/event-stream"
DATA = {"anyOf": [{"$ref": f"#/components/schemas/{name}"} for name in ("EventView", "Failure")]}
SCHEMA = {
    "type": "object",
    "properties": {
        "event": {"type": "string"},
        "data": {"type": "string", "contentMediaType": "application/json", "contentSchema": DATA},
    },
}
HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


def event_stream(events: AsyncIterator[EventView]) -> StreamingResponse:
    return StreamingResponse(_chunks(events), media_type=MEDIA_TYPE, headers=HEADERS)


async def _chunks(events: AsyncIterator[EventView]) -> AsyncIterator[bytes]:
    frames: asyncio.Queue[bytes] = asyncio.Queue(AHEAD)
    # In a task of its own, since a timeout around the generator itself would end it.
    reader = asyncio.create_task(_read(events, frames))
    try:
        while not (reader.done() and frames.empty()):
            try:
                async with asyncio.timeout(KEEP_ALIVE):
                    first = await frames.get()
            except TimeoutError:
                first = b": keep-alive\n\n"
            yield b"".join([first, *(frames.get_nowait() for _ in range(frames.qsize()))])
        reader.result()
    finally:
        reader.cancel()


async def _read(events: AsyncIterator[EventView], frames: asyncio.Queue[bytes]) -> None:
    try:
        async for event in events:
            await frames.put(_frame(event))
    except FlowmillError as error:
        await frames.put(_frame({"type": "error", **failure(503, [error.problem])}))
    finally:
        if frames.empty():
            frames.put_nowait(b"")  # wakes the sender, to find that this has ended


def _frame(event: Mapping[str, Any]) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), to_json(event))
