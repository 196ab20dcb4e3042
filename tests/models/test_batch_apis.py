"""What a provider's batch refuses row by row, which a single call would have learnt at once."""

import asyncio

import pytest

from flowmill.models import Chat, ModelChoice
from flowmill.models.failures import Passing

CHAT = Chat([{"role": "user", "content": "Hello"}], {"type": "object", "properties": {"ok": {"type": "boolean"}}})


async def test_a_row_that_is_refused_for_its_schema_goes_again_with_it_in_words(models, caller):
    api = await models.batch_api(ModelChoice("anthropic"), "anthropic/claude-haiku-4-5", caller)
    assert "output_config" in api.request("a", CHAT)["params"]

    error = {"type": "invalid_request_error", "message": "Schemas contains too many optional parameters (31)"}
    _, outcome = api.result({"custom_id": "a", "result": {"type": "errored", "error": {"error": error}}})

    again = api.request("a", CHAT)["params"]
    assert (type(outcome), "output_config" in again, '"ok"' in again["system"]) == (Passing, False, True)


@pytest.mark.parametrize(("model", "is_sent"), [("gpt-5-mini", False), ("o3", False), ("gpt-4o", True)])
async def test_a_model_known_to_refuse_a_temperature_is_not_sent_a_batch_with_one(models, caller, model, is_sent):
    api = await models.batch_api(ModelChoice("openai"), f"openai/{model}", caller)
    assert ("temperature" in api.request("a", CHAT)["body"]) == is_sent


async def test_a_transfer_may_take_longer_than_a_prompt(gateway, caller):
    api = await gateway(model_timeout=0.001).batch_api(ModelChoice("openai"), "openai/gpt-4o", caller)
    async with api.calling():
        results = await asyncio.sleep(0.02, "whole")
    assert results == "whole"
