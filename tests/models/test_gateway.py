"""Pacing, prices, schemas, and servers that take only part of OpenAI's protocol."""

import asyncio
import subprocess
import sys
from decimal import Decimal
from types import SimpleNamespace

import pytest
from genai_prices import Usage, calc_price
from genai_prices.types import Tier, TieredPrices

from flowmill.core.problem import FlowmillError
from flowmill.models import Chat, ModelChoice, limiter
from flowmill.models.prices import Price
from flowmill.models.provider import Tokens
from tests.support.provider import Say

OPENAI = ModelChoice("openai")
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def clock(monkeypatch):
    """The limiter's time, which passes only while it waits."""
    clock = SimpleNamespace(now=1000.0)

    async def sleep(seconds):
        clock.now += max(seconds, 1e-6)

    monkeypatch.setattr(limiter, "monotonic", lambda: clock.now)
    monkeypatch.setattr(limiter, "asyncio", SimpleNamespace(sleep=sleep, Lock=asyncio.Lock))
    return clock


@pytest.mark.parametrize(("limit", "burst"), [(200, 200), (20, 20), (100, 6000)])
async def test_an_unannounced_limit_is_found_and_kept_to(clock, limit, burst):
    pacer, start = limiter.Limiter(), clock.now
    allowance, filled_at, accepted, refused = burst, clock.now, 0, 0
    while accepted < burst + 100 * limit:
        ticket = await pacer.admit()
        allowance, filled_at = min(burst, allowance + (clock.now - filled_at) * limit), clock.now
        if allowance >= 1:
            allowance, accepted = allowance - 1, accepted + 1
        else:
            refused += 1
            pacer.refused(ticket, 1)
    assert clock.now - start < 100 / 0.97
    assert refused < (0.05 if limit >= 100 else 0.06) * accepted  # each measure costs a few, whatever the limit


async def test_scattered_refusals_slow_nothing_down(clock):
    pacer = limiter.Limiter()
    for _ in range(1000):
        if (ticket := await pacer.admit()) % 10 == 0:
            pacer.refused(ticket, 1)
    assert clock.now == 1000


async def test_pacing_ends_if_a_share_is_refused_at_any_pace(clock):
    pacer = limiter.Limiter()
    for _ in range(3000):
        if (ticket := await pacer.admit()) % 3 == 0:
            pacer.refused(ticket, 1)
    assert clock.now < 1010


async def test_nothing_is_held_back_before_a_limit_is_seen(models, provider, caller):
    async def once_all_have_come(request):
        while provider.peak < 200:
            await asyncio.sleep(0.05)

    provider.reply = once_all_have_come
    await asyncio.gather(*(models.chat(OPENAI, Chat(HELLO, timeout=20), caller) for _ in range(200)))
    assert len(provider.requests) == 200


async def test_p9_the_count_is_exact_for_many_calls_at_once(gateway, provider, caller):
    provider.reply = Say(status=429, headers={"Retry-After": "0"})
    models = gateway(model_attempts=3)
    calls = (models.chat(OPENAI, Chat(HELLO), caller) for _ in range(50))
    assert {error.code for error in await asyncio.gather(*calls, return_exceptions=True)} == {"rate-limited"}
    assert len(provider.requests) == 150


async def test_p9_google_gives_its_wait_in_the_body(models, provider, caller):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.3s"}]
    message = "You exceeded your current quota, please check your plan and billing details."
    provider.script(Say({"error": {"code": 429, "message": message, "details": details}}, status=429))
    await models.chat(ModelChoice("gemini"), Chat(HELLO), caller)
    assert "in 0.3 s" in caller.logs[0]


async def test_cost_agrees_with_the_price_table_and_is_unknown_off_it(models, provider, caller):
    provider.reply = Say("Hi", tokens=(1234, 567))
    await models.chat(OPENAI, Chat(HELLO), caller)
    await models.chat(ModelChoice("ollama", "mine"), Chat(HELLO), caller)
    expected = calc_price(Usage(input_tokens=1234, output_tokens=567), "gpt-5-mini", provider_id="openai")
    assert [usage.cost for usage in caller.usage] == [pytest.approx(float(expected.total_price)), None]


def test_long_and_cached_input_have_their_own_rates():
    price = Price(
        {"input_mtok": TieredPrices(Decimal(1), [Tier(200_000, Decimal(2))]), "cache_read_mtok": Decimal("0.1")}
    )
    assert price.cost(Tokens(200_000, 0, 100_000)) == pytest.approx(0.11)
    assert price.cost(Tokens(300_000)) == pytest.approx(0.6)


async def test_options_that_a_model_refuses_are_left_out_from_then_on(gateway, provider, caller):
    def fussy(request):
        for option, words in [
            ("temperature", "'temperature' does not support 0 with this model"),
            ("max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
            ("response_format", "This model does not support response format `json_schema`"),
        ]:
            if option in request.body:
                return Say(words, status=400)
        return {"ok": True}

    provider.reply = fussy
    models, chat = gateway(max_output_tokens=99), Chat(HELLO, {"description": "A verdict"})
    for _ in range(2):
        assert (await models.chat(OPENAI, chat, caller)).value == {"ok": True}
    assert len(provider.requests) == 5
    assert provider.requests[-1].body["max_completion_tokens"] == 99
    assert "A verdict" in provider.requests[-1].system


async def test_a_key_that_the_provider_repeats_is_not_shown(models, provider, caller):
    provider.reply = Say(f"Incorrect API key provided: {provider.KEY}", status=401)
    with pytest.raises(FlowmillError, match=r"provided: \*\*\*"):
        await models.chat(OPENAI, Chat(HELLO), caller)


async def test_an_unsound_schema_is_refused_before_anything_is_paid(models, provider, caller):
    for schema in ({"type": "text"}, {"$ref": f"{provider.url}/v1/models"}, {"$ref": "#/nowhere"}):
        with pytest.raises(FlowmillError, match="bad-schema"):
            await models.chat(OPENAI, Chat(HELLO, schema), caller)
    assert provider.requests == []


async def test_nullable_allows_null(models, provider, caller):
    provider.script({"side": None})
    schema = {"properties": {"side": {"type": "string", "enum": ["home"], "nullable": True}}}
    assert (await models.chat(OPENAI, Chat(HELLO, schema), caller)).value == {"side": None}


async def test_long_texts_are_split_over_requests_and_none_need_none(models, provider, caller):
    assert (await models.embed(OPENAI, [], caller)).vectors == []
    assert len((await models.embed(OPENAI, ["word " * 5000] * 20 + [""], caller)).vectors) == 21
    assert sorted(len(request.texts) for request in provider.requests) == [9, 12]
    assert all(all(request.texts) for request in provider.requests)


def test_naming_a_model_imports_no_sdk():
    code = "import sys, flowmill.models as m; m.is_model_connector('groq'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"aiohttp", "litellm", "google.genai", "genai_prices", "numpy", "pydantic"} & set(loaded)


async def test_closing_leaves_no_session_open(models, caller):
    await models.embed(ModelChoice(model="openai/text-embedding-3-small"), ["a"], caller)
    [line] = models._lines.values()
    await models.close()

    assert line.adapter._session.closed
