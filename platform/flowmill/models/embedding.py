"""Any number of texts to as many vectors, in requests that the provider accepts."""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial

from flowmill.core.caller import Caller, Progress
from flowmill.core.problem import FlowmillError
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
            batch = texts[span]
            attempt = partial(line.adapter.embed, batch, query)
            answer = await line.buy(attempt, lambda answer: answer.tokens, caller, partial(texts_size, batch))
            if len(answer.vectors) != len(batch):
                cause = f"{line.name} was sent {len(batch)} texts and returned {len(answer.vectors)} vectors"
                raise FlowmillError("embedding-count", cause, "use a model that gives one vector for each text")
            vectors[span] = answer.vectors
            done += len(batch)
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
