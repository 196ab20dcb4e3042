import pytest

from flowmill import Flowmill
from tests.support.batches import batch, texts
from tests.support.definitions import install


async def estimate(batches, **config):
    """With no key, and no provider to reach."""
    await install(batches.mill, batch(estimate=True, **config))
    async with Flowmill(batches.mill.settings.home, batches.folder, {}) as mill:
        run = await mill.run("w")
    assert run.error is None
    return run.outputs["result"]


async def test_an_estimate_counts_rows_and_broken_rows_and_writes_nothing(batches):
    (batches.folder / "in" / "a.jsonl").write_text('{"text": "good"}\n{oops\n{"other": 1}\n{"text": "fine"}\n')

    found = await estimate(batches)

    assert (found["rows"], found["broken"], found["calls"], found["output_tokens"]) == (4, 2, 2, 500)
    assert "a.jsonl" in found["first_broken"] and "250 tokens" in " ".join(found["assumes"])
    assert not (batches.folder / "out.jsonl").exists()


async def test_an_estimate_is_near_the_bill_when_replies_reach_max_tokens(batches):
    batches.put("a.jsonl", texts(50, "a longer row, " * 40))
    batches.provider.reply = "x" * 79

    found = await estimate(batches, max_tokens=20)
    (usage,) = (await batches.run(batch(max_tokens=20))).usage

    assert found["output_tokens"] == usage.output_tokens
    assert (found["input_tokens"], found["cost"]) == pytest.approx((usage.input_tokens, usage.cost), rel=0.1)


@pytest.mark.parametrize(("model", "share"), [("openai/gpt-4o-mini", 0.5), ("vertex/gemini-2.5-flash", 1)])
async def test_only_a_provider_with_a_batch_api_is_half_price(batches, model, share):
    batches.put("a.jsonl", texts(100))

    direct, auto = [await estimate(batches, model=model, mode=mode) for mode in ("direct", "auto")]

    assert auto["cost"] == pytest.approx(direct["cost"] * share) and auto["cost"] > 0


async def test_embeddings_share_calls_and_have_no_output(batches):
    batches.put("a.jsonl", texts(100))

    found = await estimate(batches, embed=True)

    assert (found["calls"], found["output_tokens"]) == (2, 0) and found["cost"] > 0


async def test_a_model_with_no_price_has_tokens_and_no_cost(batches):
    batches.put("a.jsonl", texts(3))

    found = await estimate(batches, model="openai/home-made")

    assert found["cost"] is None and found["input_tokens"] > 0
    assert "no price is known for openai/home-made" in found["assumes"][-1]
