"""The real local models, which are downloaded on the first run."""

import asyncio
import json

import numpy as np
import pytest

from flowmill.core.problem import FlowmillError
from flowmill.models import Chat, ModelChoice
from tests.support.needs import missing

DEFAULT = ModelChoice(model="default")


async def downloaded(call):
    try:
        return await call
    except FlowmillError as error:
        if error.code in ("download-failed", "model-not-found"):
            missing(error.problem.cause)
        raise


async def test_embeddings_need_no_key_and_then_no_network(gateway, caller, capfd, monkeypatch):
    texts = ["The striker scored twice. \ud83d", "Bake the bread for an hour."]
    found = await downloaded(gateway(environ={}).embed(DEFAULT, texts, caller))

    monkeypatch.setattr("huggingface_hub.snapshot_download", None)
    query = await gateway(environ={}).embed(DEFAULT, ["football goals"], caller, query=True)
    sport, cooking, asked = (np.frombuffer(vector, "<f4") for vector in found.vectors + query.vectors)
    assert (found.model, len(asked)) == ("local/Xenova/all-MiniLM-L6-v2", 384)
    assert asked @ sport > asked @ cooking + 0.2
    assert capfd.readouterr().out == ""


async def test_prompts_need_no_key(gateway, caller, capfd):
    models, pieces = gateway(environ={}), []
    question = [{"role": "user", "content": "What is the capital of France? \ud83d"}]
    chat = Chat(question, {"type": "object", "properties": {"capital": {"type": "string"}}})
    reply = await downloaded(models.chat(DEFAULT, chat, caller, pieces.append))
    assert reply.value == json.loads("".join(pieces)) == {"capital": "Paris"}
    assert caller.usage[0].cost == 0 < caller.usage[0].output_tokens

    started = asyncio.Event()
    story = Chat([{"role": "user", "content": "Write a very long story."}], max_tokens=4000)
    call = asyncio.create_task(models.chat(DEFAULT, story, caller, lambda piece: started.set()))
    await started.wait()
    call.cancel()

    calls = (models.chat(DEFAULT, Chat(question, max_tokens=2), caller) for _ in range(6))
    assert {error.code for error in await asyncio.gather(*calls, return_exceptions=True)} == {"output-limit"}
    with pytest.raises(FlowmillError, match="model-refused"):
        await models.chat(DEFAULT, Chat([{"role": "user", "content": "word " * 20_000}]), caller)
    assert capfd.readouterr().out == ""
