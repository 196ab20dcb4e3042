"""Tools, attached files and fallbacks, on every provider's path."""

import io
import json

import pytest
from PIL import Image

from flowmill.core.problem import FlowmillError
from flowmill.models import Chat, ModelChoice
from flowmill.models.media import read_media
from tests.support.provider import Say
from tests.support.provider_protocols import SIGNATURE
from tests.support.provider_samples import PNG

EVERY = ["openai/gpt-5-mini", "gemini/gemini-3.5-flash", "vertex/gemini-3.5-flash", "anthropic/claude-haiku-4-5"]
CITY = {"type": "object", "properties": {"city_name": {"type": "string"}}, "required": ["city_name"]}
TOOLS = [{"name": "weather", "description": "Today's weather.", "parameters": CITY}]
QUESTION = [{"role": "user", "content": "Where is it warm?"}]


def answered(reply):
    said = {
        "role": "assistant",
        "content": reply.text,
        "calls": reply.calls,
        "model": reply.model,
        "native": reply.native,
    }
    results = [{"role": "tool", "id": call["id"], "name": call["name"], "content": "warm"} for call in reply.calls]
    return [*QUESTION, said, *results]


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("model", EVERY)
async def test_calls_go_out_and_results_back_beside_a_schema(models, provider, caller, model, streams):
    choice, cities = ModelChoice(model=model), [{"city_name": "São Paulo"}, {"city_name": "Oslo"}]
    on_text = [].append if streams else None
    provider.script(Say("Looking.", calls=[("weather", city) for city in cities]), "Oslo, I think.", cities[1])
    reply = await models.chat(choice, Chat(QUESTION, CITY, tools=TOOLS), caller, on_text)
    assert [json.loads(call["arguments"]) for call in reply.calls] == cities

    reply = await models.chat(choice, Chat(answered(reply), CITY, tools=TOOLS), caller, on_text)
    first, second, correction = provider.chats
    assert (first.tools, first.schema, "city_name" in first.system) == ({"weather": CITY}, None, True)
    assert (second.results, correction.tools, reply.value) == (["warm", "warm"], {}, cities[1])
    if "gemini" in model:
        _, calls, results = second.body["contents"]
        assert calls["parts"][1] == {
            "functionCall": {"name": "weather", "args": cities[0]},
            "thoughtSignature": SIGNATURE,
        }
        assert len(results["parts"]) == 2


@pytest.mark.parametrize("model", EVERY)
async def test_a_picture_and_a_pdf_reach_the_model(models, provider, caller, model):
    Image.new("RGB", (4, 4)).save(pdf := io.BytesIO(), "PDF")
    media = [read_media("dot", PNG), read_media("scan.pdf", pdf.getvalue())]
    await models.chat(ModelChoice(model=model), Chat([QUESTION[0] | {"has_media": True}], media=media), caller)
    sent = json.dumps(provider.chats[0].body)
    assert all(mark in sent for mark in ("image/png", "iVBOR", "application/pdf", "JVBER")) and "has_media" not in sent


@pytest.mark.parametrize("status", [503, 429, 404])
async def test_a_route_falls_back_and_says_why(gateway, provider, caller, status):
    failure = Say(status=status, headers={"Retry-After": "0"})
    provider.reply = lambda request: failure if request.protocol == "openai" else "spare"
    models = gateway(models={"gpt-5-mini": ("gpt-5-mini", EVERY[1])})
    reply = await models.chat(ModelChoice(model=EVERY[0]), Chat(QUESTION), caller)
    assert (reply.text, reply.model, [usage.model for usage in caller.usage]) == ("spare", EVERY[1], [EVERY[1]])
    assert f"falling back on {EVERY[1]}" in caller.logs[-1] and str(status) in caller.logs[-1]


async def test_a_bad_request_goes_to_no_other_model(gateway, provider, caller):
    provider.reply = Say(status=400)
    with pytest.raises(FlowmillError, match="refused the request"):
        await gateway(models={"default": tuple(EVERY)}).chat(ModelChoice(), Chat(QUESTION), caller)
    assert len(provider.chats) == 1


async def test_another_model_takes_over_the_calls_of_the_first(models, provider, caller):
    provider.script(Say(calls=[("weather", {"city_name": "Oslo"})]), "Oslo.")
    reply = await models.chat(ModelChoice(model=EVERY[0]), Chat(QUESTION, tools=TOOLS), caller)
    await models.chat(ModelChoice(model=EVERY[1]), Chat(answered(reply), tools=TOOLS), caller)
    assert "thoughtSignature" in provider.chats[1].body["contents"][1]["parts"][0]
