"""Any number of texts to as many vectors, in requests that the provider accepts."""

import asyncio
import math
from array import array
from collections.abc import Iterator, Sequence
from functools import partial

from flowmill.core.caller import Caller, Progress
from flowmill.core.problem import FlowmillError
from flowmill.models.failures import Oversize
from flowmill.models.line import Line
from flowmill.models.sizes import texts_size

_AT_ONCE = 8


async def embed(line: Line, texts: Sequence[str], caller: Caller, query: bool) -> list[bytes]:
    """One vector for each text, in order, or an error."""
    # Providers refuse an empty text, and one blank row should not fail the rest.
    texts = [text or " " for text in texts]
    spans = list(_spans(texts, line.adapter.batch_texts, line.adapter.batch_bytes))
    waiting = iter(spans)
    vectors = [b""] * len(texts)
    done = 0

    async def work() -> None:
        nonlocal done
        for span in waiting:
            vectors[span] = await _request(line, texts[span], caller, query)
            done += span.stop - span.start
            if len(spans) > 1:
                caller.progress(Progress(f"Embedding with {line.name}", done, len(texts)))

    workers = [asyncio.ensure_future(work()) for _ in spans[:_AT_ONCE]]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
    if len(sizes := {len(vector) for vector in vectors}) > 1 or 0 in sizes:
        cause = f"{line.name} returned vectors that are empty or differ in size"
        raise FlowmillError("embedding-size", cause, "check that it is an embedding model")
    return vectors


async def _request(line: Line, texts: Sequence[str], caller: Caller, query: bool) -> list[bytes]:
    """A server or an account may take less than the protocol does, and then gets each half."""
    attempt = partial(line.adapter.embed, texts, query)
    try:
        vectors = (await line.buy(attempt, lambda answer: answer.tokens, caller, partial(texts_size, texts))).vectors
    except Oversize:
        if not (half := len(texts) // 2):
            raise
        return await _request(line, texts[:half], caller, query) + await _request(line, texts[half:], caller, query)
    if len(vectors) != len(texts):
        cause = f"{line.name} was sent {len(texts)} texts and returned {len(vectors)} vectors"
        raise FlowmillError("embedding-count", cause, "use a model that gives one vector for each text")
    # Stored, such a vector would spoil every search of its collection.
    if any(len(vector) % 4 or not math.isfinite(sum(array("f", vector))) for vector in vectors):
        cause = f"{line.name} returned a vector that holds something other than numbers"
        raise FlowmillError("bad-reply", cause, "on a server of your own, run the model at a higher precision")
    return vectors


def _spans(texts: Sequence[str], most_texts: int, most_bytes: int) -> Iterator[slice]:
    start = total = 0
    for index, text in enumerate(texts):
        size = len(text.encode(errors="replace"))
        if index > start and (index - start == most_texts or total + size > most_bytes):
            yield slice(start, index)
            start, total = index, 0
        total += size
    if texts:
        yield slice(start, len(texts))
