"""The real local models of docs/models.md, which are downloaded on the first run."""

import asyncio
import threading
from unittest.mock import patch

from flowmill.core.caller import Caller
from flowmill.models import Chat, ModelChoice
from flowmill.models.providers.local import Local
from tests.limits.crowds import at_once
from tests.limits.limit import MB, Refused, cap, limit, mill_in
from tests.models.test_local import downloaded
from tests.support.batches import texts

EMBEDDING = ModelChoice(model="local/Xenova/all-MiniLM-L6-v2")
CHAT = ModelChoice(model="local/HuggingFaceTB/SmolLM2-135M-Instruct")
WEIGHTS = 2000 * MB
ONE_DIGIT = {"type": "object", "properties": {"a": {"type": "string", "pattern": "^[0-9]$"}}}


async def embed(folder, given):
    """Gives the vectors, and the texts of each request."""
    with patch.object(Local, "embed", autospec=True, side_effect=Local.embed) as asked:
        async with mill_in(folder) as mill:
            found = await downloaded(mill.services.models.embed(EMBEDDING, given, Caller()))
    assert len(found.vectors) == len(given)
    return found.vectors, [call.args[1] for call in asked.call_args_list]


@cap(32)
async def local_texts(size, folder):
    return max(map(len, (await embed(folder, texts(size)))[1]))


@cap(100_000)
async def local_bytes(size, folder):
    pieces = ["x" * min(10_000, size - start) for start in range(0, size, 10_000)]
    return max(sum(map(len, sent)) for sent in (await embed(folder, pieces))[1])


@limit(512, "was cut")
async def local_text_tokens(size, folder):
    """Two texts differ in their last word. Two tokens mark the start and the end."""
    (one, other), _ = await embed(folder, ["a " * (size - 3) + word for word in ("cat", "war")])
    if one == other:
        raise Refused("the last word was cut")


@cap(4, far=8, extra_memory=WEIGHTS)
async def local_prompts_at_once(size, folder):
    def held(*given, generate=Local._generate):
        begun.append(given)
        released.wait(200)
        return generate(*given)

    begun, released = [], threading.Event()
    with patch.object(Local, "_generate", held):
        async with mill_in(folder) as mill:
            chat = Chat([{"role": "user", "content": "Reply."}], ONE_DIGIT)
            work = asyncio.gather(*(downloaded(mill.services.models.chat(CHAT, chat, Caller())) for _ in range(size)))
            return await at_once(work, lambda: len(begun), min(size, 4), released.set)
