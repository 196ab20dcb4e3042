"""What real providers send beside the usual reply, in the forms that their SDKs and their users describe."""

import math

import pytest

from flowmill.core.problem import FlowmillError
from flowmill.models import Chat, ModelChoice
from tests.support.provider import Say

HELLO = [{"role": "user", "content": "Hello"}]
OPENAI, GEMINI, CLAUDE, HOSTED = (
    "openai/gpt-4o",
    "gemini/gemini-3.5-flash",
    "anthropic/claude-haiku-4-5",
    "hosted_vllm/m",
)
AT_ONCE = {"Retry-After": "0"}


@pytest.fixture
def models(gateway, provider):
    others = {"HOSTED_VLLM_API_BASE": f"{provider.url}/v1", "AZURE_API_BASE": provider.url, "AZURE_API_KEY": "key"}
    return gateway(environ=provider.environ | others)


@pytest.fixture
def ask(models, caller):
    def ask(model, on_text=None, **fields):
        return models.chat(ModelChoice(model=model), Chat(HELLO, **fields), caller, on_text)

    return ask


def completion(content="Hi", **more):
    return {"choices": [{"message": {"content": content}, "finish_reason": "stop"}], **more}


def verdict(name):
    return {"type": "object", "properties": {name: {"type": "boolean"}}, "required": [name]}


@pytest.mark.parametrize(("model", "on_text"), [(OPENAI, None), (OPENAI, len), (HOSTED, None)])
@pytest.mark.parametrize("reason", ["insufficient_system_resource", "abort", "error"])
async def test_a_reply_that_the_server_gave_up_is_not_taken_for_whole(ask, provider, model, reason, on_text):
    provider.reply = Say("half an ", finish=reason)
    with pytest.raises(FlowmillError, match="stream-broken"):
        await ask(model, on_text)


@pytest.mark.parametrize(
    ("model", "raw", "code"),
    [
        (GEMINI, {"usageMetadata": {"promptTokenCount": 3}}, "stream-broken"),
        (GEMINI, {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}, "model-declined"),
        (GEMINI, {"candidates": [{"finishReason": "CONTINUATION"}]}, "output-limit"),
        (OPENAI, {"choices": []}, "bad-reply"),
        (OPENAI, {"choices": [{"error": {"code": 402, "message": "Empty"}}]}, "no-credit"),
        (OPENAI, {"error": {"code": "401", "message": "Who?"}}, "bad-credential"),
        (OPENAI, {"error": {"type": "invalid_request_error", "code": None, "message": "Too long"}}, "model-refused"),
    ],
)
async def test_a_failure_inside_a_200_is_one(ask, provider, model, raw, code):
    provider.reply = Say(raw=raw)
    with pytest.raises(FlowmillError) as caught:
        await ask(model)
    assert (caught.value.code, len(provider.requests)) == (code, 1)


async def test_reasoning_that_only_the_total_counts_is_output(ask, provider, caller):
    provider.reply = Say(raw=completion(usage={"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 512}))
    await ask("xai/grok-4.3")
    assert caller.usage[0][1:3] == (10, 502)


async def test_content_in_parts_is_text_without_the_thoughts(ask, provider):
    provider.reply = Say(raw=completion([{"type": "thinking", "thinking": []}, {"type": "text", "text": "Hi"}]))
    assert (await ask(OPENAI)).text == "Hi"


async def test_gemini_may_stream_a_long_line(ask, provider):
    provider.reply = "x" * 2**21
    assert len((await ask(GEMINI, len)).text) == 2**21


async def test_a_wait_in_milliseconds_comes_first(ask, provider, caller):
    provider.script(Say(status=429, headers={"retry-after-ms": "100", "Retry-After": "600"}))
    await ask(OPENAI)
    assert "in 0.1 s" in caller.logs[0]


def too_large(requested):
    words = f"Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested {requested}."
    return Say(words, status=429, code="rate_limit_exceeded", headers=AT_ONCE)


DAILY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}, {"retryDelay": "0s"}]


@pytest.mark.parametrize(
    ("model", "say", "code", "requests"),
    [
        (OPENAI, too_large(36000), "model-refused", 1),
        (OPENAI, too_large(500), "rate-limited", 6),
        (GEMINI, Say({"error": {"code": 429, "message": "Quota", "details": DAILY}}, status=429), "rate-limited", 1),
        (CLAUDE, Say("You have reached your specified API usage limits.", status=400), "no-credit", 1),
        (OPENAI, Say(status=498, content="No capacity", headers=AT_ONCE), "provider-down", 6),
        (OPENAI, Say({"error": {"failed_generation": "insufficient funds"}}, status=400), "model-refused", 1),
        (OPENAI, Say("Invalid 'temperature': decimal above maximum value.", status=400), "model-refused", 1),
    ],
)
async def test_a_refusal_is_tried_again_only_if_waiting_helps(ask, provider, model, say, code, requests):
    provider.reply = say
    with pytest.raises(FlowmillError) as caught:
        await ask(model)
    assert (caught.value.code, len(provider.requests)) == (code, requests)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (OPENAI, "Invalid schema for response_format 'reply'"),
        (CLAUDE, "The compiled grammar is too large"),
        (GEMINI, "The specified schema produces a constraint that has too many states"),
    ],
)
async def test_only_the_schema_that_is_refused_goes_in_words(ask, provider, model, words):
    provider.reply = lambda sent: Say(words, status=400) if "hard" in str(sent.schema) else {"hard": True, "easy": True}
    for name in ("hard", "hard", "easy"):
        assert (await ask(model, schema=verdict(name))).value[name]
    assert [bool(sent.schema) for sent in provider.requests] == [True, False, False, True]
    assert '"hard"' in provider.requests[2].system


@pytest.mark.parametrize("model", [OPENAI, CLAUDE])
async def test_only_the_temperature_that_is_refused_is_left_out(ask, provider, model):
    provider.reply = lambda sent: Say("`temperature` is not supported", status=400) if sent.temperature == 0 else None
    for temperature in (0, 0, 1):
        await ask(model, temperature=temperature)
    assert [sent.temperature for sent in provider.requests] == [0, None, None, 1]


async def test_a_refusal_after_text_was_passed_on_is_not_asked_again(ask, provider):
    provider.reply = Say("{", raw={"error": {"status_code": 400, "message": "It does not match the JSON schema"}})
    with pytest.raises(FlowmillError, match="stream-broken"):
        await ask(OPENAI, len, schema=verdict("ok"))
    assert len(provider.requests) == 1


async def test_nullable_is_sent_as_json_schema_has_it(ask, provider):
    await ask(GEMINI, schema={"type": "object", "properties": {"side": {"type": "string", "nullable": True}}})
    assert provider.requests[0].schema["properties"] == {"side": {"type": ["string", "null"]}}


async def test_azure_gets_the_limit_under_the_name_that_every_model_takes(ask, provider):
    await ask("azure/my-deployment", max_tokens=9)
    assert provider.requests[0].body["max_completion_tokens"] == 9


async def test_a_server_that_takes_fewer_texts_gets_halves(models, provider, caller):
    def embed(sent):
        if len(sent.texts) > 2 or "huge" in sent.texts:
            return Say(f"batch size {len(sent.texts)} > maximum allowed batch size 2", status=413)
        return [[float(text)] for text in sent.texts]

    provider.embed, choice = embed, ModelChoice(model="openai/mine")
    found = await models.embed(choice, list("12345"), caller)
    assert [memoryview(vector).cast("f")[0] for vector in found.vectors] == [1, 2, 3, 4, 5]
    with pytest.raises(FlowmillError, match="model-refused"):
        await models.embed(choice, ["huge"], caller)


async def test_a_vector_that_is_not_numbers_is_refused(models, provider, caller):
    provider.embed = [[1.0, math.nan]]
    with pytest.raises(FlowmillError, match="bad-reply"):
        await models.embed(ModelChoice(model="openai/mine"), ["a"], caller)


async def test_an_open_model_on_vertex_gets_one_text_a_request(models, provider, caller):
    found = await models.embed(ModelChoice(model="vertex/multilingual-e5-small-maas"), ["a", "b"], caller)
    assert (len(found.vectors), len(provider.requests)) == (2, 2)


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (501, "This server does not support embeddings. Start it with `--embeddings`"),
        (500, "input (901 tokens) is too large to process. increase the physical batch size (current batch size: 512)"),
    ],
)
async def test_what_llama_cpp_can_never_embed_is_not_taken_for_an_outage(models, provider, caller, status, said):
    provider.embed = Say(said, status=status, headers=AT_ONCE)
    with pytest.raises(FlowmillError) as caught:
        await models.embed(ModelChoice(model="openai/nomic"), ["text"], caller)
    assert (caught.value.code, said in caught.value.problem.cause) == ("model-refused", True)
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("model", "in_words"),
    [("openai/qwen3", True), ("openai/gpt-oss-20b", True), ("ollama/qwen3", True), (OPENAI, False), ("groq/m", False)],
)
async def test_a_self_hosted_model_gets_to_read_the_schema_that_holds_it(ask, provider, model, in_words):
    schema = verdict("spam") | {"description": "Adverts count too"}
    await ask(model, schema=schema)
    [request] = provider.chats
    assert (request.schema, "Adverts count too" in request.system) == (schema, in_words)
