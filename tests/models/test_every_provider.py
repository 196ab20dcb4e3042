"""Promises that hold whichever protocol carries the call."""

import asyncio
import json
import struct
import time
from copy import deepcopy
from email.utils import formatdate

import pytest

from flowmill.core.problem import FlowmillError
from flowmill.models import Chat, ModelChoice
from tests.support.provider import Say, bag_of_words

CHAT = ["openai/gpt-5-mini", "gemini/gemini-3.5-flash", "vertex/gemini-3.5-flash", "anthropic/claude-haiku-4-5"]
EMBEDDING = [
    "openai/text-embedding-3-small",
    "gemini/gemini-embedding-001",
    "vertex/text-embedding-004",
    "hosted_vllm/embedder",
]
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Olá, who are you?"}]
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name"],
}
AT_ONCE = {"Retry-After": "0"}


@pytest.fixture(params=CHAT)
def choice(request):
    return ModelChoice(model=request.param)


@pytest.fixture(params=EMBEDDING)
def embed(request, gateway, provider, caller):
    models = gateway(environ=provider.environ | {"HOSTED_VLLM_API_BASE": f"{provider.url}/v1"})
    return lambda texts: models.embed(ModelChoice(model=request.param), texts, caller)


async def failure(call):
    with pytest.raises(FlowmillError) as caught:
        await call
    return caught.value.problem


async def test_a_prompt_is_answered_and_priced(models, choice, provider, caller):
    provider.script(Say("Olá!", tokens=(1000, 100)))
    reply = await models.chat(choice, Chat(MESSAGES, max_tokens=50), caller)

    assert (reply.value, reply.model, reply.cached) == ("Olá!", choice.model, False)
    [request] = provider.requests
    assert f"{request.protocol}/{request.model}" == choice.model
    assert (request.messages, request.max_tokens) == (MESSAGES, 50)
    assert request.key == (provider.TOKEN if request.protocol == "vertex" else provider.KEY)
    [usage] = caller.usage
    assert usage[:3] == (choice.model, 1000, 100)
    assert 0.0001 < usage.cost < 0.01


async def test_the_schema_is_sent_and_left_unchanged(models, choice, provider, caller):
    chat = Chat(deepcopy(MESSAGES), deepcopy(SCHEMA))
    assert (await models.chat(choice, chat, caller)).value == {"name": "sample name", "age": 1}
    assert provider.requests[0].schema["properties"] == SCHEMA["properties"]
    assert chat == Chat(MESSAGES, SCHEMA)


async def test_a_stream_arrives_in_pieces(models, choice, provider, caller):
    provider.script(Say("one two three", tokens=(7, 3)))
    pieces = []
    reply = await models.chat(choice, Chat(MESSAGES), caller, pieces.append)
    assert (pieces, reply.text) == (["one ", "two ", "three"], "one two three")
    assert caller.usage[0][1:3] == (7, 3)


async def test_p6_only_a_changed_question_is_paid_for_again(gateway, choice, provider, caller):
    first = await gateway(cache_replies=True).chat(choice, Chat(MESSAGES, SCHEMA), caller)
    models = gateway(cache_replies=True)
    again = await models.chat(choice, Chat(MESSAGES, SCHEMA, timeout=9), caller)
    assert (again.value, again.cached, len(provider.requests), len(caller.usage)) == (first.value, True, 1, 1)

    for changed in (
        Chat([MESSAGES[0], {"role": "user", "content": "Another row"}], SCHEMA),
        Chat(MESSAGES, SCHEMA | {"required": ["age"]}),
        Chat(MESSAGES, SCHEMA, temperature=1),
        Chat(MESSAGES, SCHEMA, max_tokens=99),
        Chat(MESSAGES, SCHEMA, cache=False),
    ):
        await models.chat(choice, changed, caller)
    await models.chat(ModelChoice(model="groq/another"), Chat(MESSAGES, SCHEMA), caller)
    await gateway().chat(choice, Chat(MESSAGES, SCHEMA), caller)
    assert len(provider.requests) == 8


async def test_p9_retry_after_is_obeyed_as_seconds_and_as_a_date(models, choice, provider, caller):
    def until_a_date(request):
        return Say(status=429, headers={"Retry-After": formatdate(time.time() + 2, usegmt=True)})

    provider.script(Say(status=429, headers={"Retry-After": "2"}), until_a_date, "at last")
    assert (await models.chat(choice, Chat(MESSAGES), caller)).text == "at last"
    first, second, third = (request.at for request in provider.requests)
    assert second - first >= 2
    assert third - second >= 1
    assert "in 2.0 s" in caller.logs[0]


@pytest.mark.parametrize(("status", "code"), [(429, "rate-limited"), (503, "provider-down")])
async def test_p9_attempts_are_not_multiplied(gateway, choice, provider, caller, status, code):
    provider.reply = Say(status=status, headers=AT_ONCE)
    assert (await failure(gateway(model_attempts=3).chat(choice, Chat(MESSAGES), caller))).code == code
    assert (len(provider.requests), len(caller.logs), caller.usage) == (3, 2, [])


async def test_a_dropped_connection_is_tried_again_within_the_same_count(gateway, choice, provider, caller):
    provider.reply = Say(drop=True)
    await failure(gateway(model_attempts=2).chat(choice, Chat(MESSAGES), caller))
    assert len(provider.requests) == 2


@pytest.mark.parametrize(
    ("say", "code", "words"),
    [
        (Say(status=429, code="insufficient_quota"), "no-credit", "no credit"),
        (Say("Your credit balance is too low", status=400), "no-credit", "no credit"),
        (Say(status=404), "model-not-found", "`models:"),
        (Say("The model `x` has been decommissioned", status=400), "model-not-found", "`models:"),
        (Say(status=401), "bad-credential", "check "),
        (Say("Too long", status=400), "model-refused", "Too long"),
        (Say(status=429, headers={"Retry-After": "3600"}), "rate-limited", "3600 s"),
        (Say("", finish="refused"), "model-declined", "declined"),
    ],
)
async def test_p10_what_cannot_pass_is_not_retried(models, choice, provider, caller, say, code, words):
    provider.reply = say
    problem = await failure(models.chat(choice, Chat(MESSAGES), caller))
    assert (problem.code, len(provider.requests)) == (code, 1)
    assert words in str(problem)


@pytest.mark.parametrize("wrapping", ["{}", "```json\n{}\n```", "Here:\n```\n{}\n```\n", "<think>```</think>\n{}"])
async def test_p11_fences_are_removed_and_values_untouched(models, choice, provider, caller, wrapping):
    value = {"name": "run\n```python\nprint({})\n```\n", "age": 2**70}
    provider.script(wrapping.format(json.dumps(value)))
    assert (await models.chat(choice, Chat(MESSAGES, SCHEMA), caller)).value == value


async def test_p11_a_misfit_is_sent_back_a_bounded_number_of_times(models, choice, provider, caller):
    provider.reply = {"name": "Ada", "age": "old"}
    problem = await failure(models.chat(choice, Chat(MESSAGES, SCHEMA), caller))
    assert (problem.code, len(provider.requests), len(caller.usage)) == ("schema-mismatch", 3, 3)
    assert "age: " in problem.cause
    assert "age: " in provider.requests[1].user
    assert json.loads(caller.notes["reply"]) == provider.reply

    provider.script("no JSON here", {"name": "Ada"})
    assert (await models.chat(choice, Chat(MESSAGES, SCHEMA), caller)).value == {"name": "Ada"}


@pytest.mark.parametrize("on_text", [None, len])
@pytest.mark.parametrize("text", ['{"name": "A', ""])
async def test_p12_a_reply_that_is_cut_off_fails_and_still_counts(models, choice, provider, caller, text, on_text):
    provider.reply = Say(text, finish="length", tokens=(10, 64))
    problem = await failure(models.chat(choice, Chat(MESSAGES, SCHEMA, cache=True), caller, on_text))
    assert problem.code == "output-limit"
    assert "max_tokens" in problem.fix
    assert ([usage[1:3] for usage in caller.usage], caller.notes["reply"]) == ([(10, 64)], text)

    provider.reply = None
    assert not (await models.chat(choice, Chat(MESSAGES, SCHEMA, cache=True), caller)).cached


@pytest.mark.parametrize("on_text", [None, len])
async def test_p18_cancelling_closes_the_request(models, choice, provider, caller, on_text):
    provider.reply = Say("a b c", gap=30) if on_text else Say(delay=30)
    call = asyncio.create_task(models.chat(choice, Chat(MESSAGES), caller, on_text))
    await provider.until(lambda: provider.in_flight, 60)
    await asyncio.sleep(0.1)
    call.cancel()
    await provider.until(lambda: provider.closed, 5)
    assert call.cancelled()
    assert len(provider.requests) == 1


async def test_a_slow_call_times_out_once(models, choice, provider, caller):
    provider.script("warm", Say(delay=30))
    await models.chat(choice, Chat(MESSAGES), caller)
    assert (await failure(models.chat(choice, Chat(MESSAGES, timeout=0.5), caller))).code == "model-timeout"
    assert len(provider.requests) == 2


@pytest.mark.parametrize("say", [Say("half an ", finish=None), Say("half an ", drop=True)])
async def test_p24_a_stream_that_just_ends_is_an_error(models, choice, provider, caller, say):
    provider.reply = say
    pieces = []
    assert (await failure(models.chat(choice, Chat(MESSAGES), caller, pieces.append))).code == "stream-broken"
    assert "".join(pieces) == caller.notes["reply"] == "half an "
    assert len(provider.requests) == len(caller.usage) == 1


async def test_vectors_keep_the_order_of_their_texts_across_requests(embed, provider, caller):
    texts = [f"text number {number}" for number in range(600)]
    found = await embed(texts)
    assert found.vectors == [struct.pack("<256f", *bag_of_words(text)) for text in texts]
    most = {"openai": 2048, "gemini": 100, "vertex": 250}[provider.requests[0].protocol]
    assert 1 < len(provider.requests) <= 7
    assert all(len(request.texts) <= most for request in provider.requests)
    assert caller.reports[-1][1:3] == (600, 600)


async def test_p23_fewer_vectors_than_texts_is_an_error(embed, provider):
    provider.embed = [[1.0, 0.0]]
    problem = await failure(embed(list("abcde")))
    assert problem.code == "embedding-count"
    assert "5 texts" in problem.cause


async def test_p9_embeddings_are_retried_by_the_same_count(embed, provider):
    provider.embed = Say(status=429, headers=AT_ONCE)
    assert (await failure(embed(["a"]))).code == "rate-limited"
    assert len(provider.requests) == 6
