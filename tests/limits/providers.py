"""docs/models.md, docs/costs.md and docs/agents.md"""

from array import array
from unittest.mock import patch

from flowmill.app.chat import streamed_turn
from flowmill.app.operations import Operations
from flowmill.core.caller import Caller
from flowmill.models import ModelChoice
from tests.limits.crowds import at_once
from tests.limits.limit import MB, Refused, cap, limit, mill_in
from tests.limits.runs import outputs_of, picture, result
from tests.support.agents import asked, calling, helper
from tests.support.batches import batch, batches_in, texts
from tests.support.definitions import ask, compute, install, task, workflow
from tests.support.provider import Provider, Say, bag_of_words
from tests.support.provider_jobs import job, jobs_in
from tests.support.server import served

OPENAI, GEMINI, VERTEX = "openai/text-embedding-3-small", "gemini/gemini-embedding-001", "vertex/text-embedding-005"


async def embed(provider, folder, model, given):
    """Gives the texts of each request."""
    (key := folder / "key.json").write_text(provider.service_account)
    google = {"GOOGLE_APPLICATION_CREDENTIALS": str(key), "GOOGLE_CLOUD_PROJECT": provider.PROJECT}
    others = {"MISTRAL_BASE_URL": f"{provider.url}/v1", "MISTRAL_API_KEY": provider.KEY}
    async with mill_in(folder, provider.environ | google | others) as mill:
        found = await mill.services.models.embed(ModelChoice(model=model), given, Caller())
    assert [array("f", each) for each in found.vectors] == [array("f", bag_of_words(each, 256)) for each in given]
    return [request.texts for request in provider.embeddings]


def embedding_limits(name, model, most_texts, most_bytes):
    async def count(size, folder):
        with Provider() as provider:
            return max(map(len, await embed(provider, folder, model, texts(size))))

    async def weight(size, folder):
        pieces = ["x" * min(most_bytes // 10, size - start) for start in range(0, size, most_bytes // 10)]
        with Provider() as provider:
            return max(sum(map(len, sent)) for sent in await embed(provider, folder, model, pieces))

    count.__name__, weight.__name__ = f"{name}_texts", f"{name}_bytes"
    cap(most_texts)(count)
    if most_bytes:
        cap(most_bytes)(weight)


embedding_limits("openai", OPENAI, 512, 300_000)
embedding_limits("gemini", GEMINI, 100, 1_000_000)
embedding_limits("vertex", VERTEX, 250, 20_000)
embedding_limits("others", "mistral/mistral-embed", 96, 100_000)
embedding_limits("vertex_gemini", "vertex/gemini-embedding-001", 1, None)


@cap(8)
async def embeddings_at_once(size, folder):
    async def held(request):
        await provider.until(lambda: released, 200)

    released = []
    with Provider() as provider:
        provider.embed = held
        work = embed(provider, folder, OPENAI, texts(512 * size))
        return await at_once(work, lambda: provider.in_flight, min(size, 8), lambda: released.append(True))


async def provider_batches(folder, vendor, given):
    """Gives the rows in each."""
    async with jobs_in(folder) as jobs:
        jobs.provider.reply = "ok"
        jobs.put("a.jsonl", given)
        assert outputs_of(await jobs.run(job(vendor)))["result"]["failed"] == 0
        with (jobs.folder / "out.jsonl").open() as lines:
            assert sum('"ok"' in line for line in lines) == len(given)
        counts = [len(each.requests) for each in jobs.provider.batches]
    assert sum(counts) == len(given)
    return counts


@cap(50_000, far=60_000)
async def openai_batch_rows(size, folder):
    return max(await provider_batches(folder, "openai", ["a"] * size))


@cap(50_000, far=60_000)
async def gemini_batch_rows(size, folder):
    return max(await provider_batches(folder, "gemini", ["a"] * size))


@cap(100_000, far=100_002)
async def anthropic_batch_rows(size, folder):
    """With room for them: even the shortest requests reach 16 MB first."""
    with patch("flowmill.models.batches.anthropic.Api.most_bytes", 10**8):
        return max(await provider_batches(folder, "anthropic", ["a"] * size))


@cap(15, far=50)
async def anthropic_batch_mb(size, folder):
    """A row's text is sent twice, so that its request has a little over a million bytes."""
    return max(await provider_batches(folder, "anthropic", ["a" * 500_000] * size))


@cap(189, far=200, extra_memory=1000 * MB)
async def openai_batch_mb(size, folder):
    return max(await provider_batches(folder, "openai", ["a" * 500_000] * size))


@cap(189, far=200, extra_memory=1000 * MB)
async def gemini_batch_mb(size, folder):
    return max(await provider_batches(folder, "gemini", ["a" * 500_000] * size))


async def after(folder, mishaps, prompt):
    with Provider({"a": 1}) as provider:
        provider.script(*mishaps)
        prompt = {"prompt": {"name": "result", "instruction": "Reply.", **prompt}}
        assert await result(folder, ask("result", {}), others=[prompt], environ=provider.environ)
        assert len(provider.chats) == len(mishaps) + 1


@limit(6, "provider-down")
async def model_attempts(size, folder):
    await after(folder, [Say(status=503, headers={"Retry-After": "0"})] * (size - 1), {})


@limit(2, "schema-mismatch")
async def model_reasks(size, folder):
    await after(folder, ["no JSON"] * size, {"schema": {"type": "object"}})


@limit(99, "100 rows in a row", far=300)
async def failures_in_a_row(size, folder):
    async with batches_in(folder) as jobs:
        jobs.provider.script("fine", *[Say("no", status=400)] * size)
        jobs.put("a.jsonl", texts(size + 5))
        run = await jobs.run(batch(concurrency=1))
        if not run.error or run.error.code != "rows-failed":
            outputs_of(run)
        assert len(jobs.lines()) == size + 5


@limit(20 * MB, "20 MB", far=1500 * MB)
async def command_picture(size, folder):
    picture(folder / "a.png", size)
    drawing = {"name": "google-genai", "command": "invoke_image"}
    step = task("connector", "a", connector=drawing, inputs={"prompt": "'A cat'", "image_path": "'a.png'"})
    with Provider() as provider:
        await result(folder, step, environ=provider.environ)
        assert len(provider.requests) == 1


async def told(folder, text, *replies):
    """What the model hears from a tool that gives this text."""
    tool = workflow("tool", compute("a", {"text": text}), outputs=["text"])
    with Provider("done") as provider:
        provider.script(*replies)
        async with mill_in(folder, provider.environ) as mill:
            assert outputs_of(await asked(mill, tool, helper({"workflow": "tool"})))["answer"] == "done"
        return provider.chats[-1].results


@cap(32)
async def calls_in_a_round(size, folder):
    results = await told(folder, "'here'", Say(calls=[("tool", {})] * size))
    assert len(results) == size and all("here" in each or "at most 32" in each for each in results)
    return sum("here" in each for each in results)


@cap(32_000, far=10**7)
async def tool_result(size, folder):
    (heard,) = await told(folder, f"'x' * {size - 11}", calling("tool"))  # 11 for the JSON around it
    return len(heard.partition("\n(cut after")[0])


async def remembered(folder, questions):
    """The messages that come before one more question."""
    with Provider("y") as provider:
        async with mill_in(folder, provider.environ) as mill:
            definitions = [helper(thread="'t'")]
            for question in (*questions, "last"):
                outputs_of(await asked(mill, *definitions, question=question))
                definitions = []
        return [each["content"] for each in provider.chats[-1].messages[:-1] if each["role"] != "system"]


@cap(20)
async def thread_turns(size, folder):
    kept = await remembered(folder, texts(size))
    assert kept[-2].endswith(f"row {size - 1}")
    return len(kept) // 2


@cap(19)
async def thread_characters(size, folder):
    """In turns of a little over 10,000."""
    return len(await remembered(folder, ["x" * 10_000] * size)) // 2


@limit(199, "was streamed", over=201)
async def held_remark(size, folder):
    with Provider("done") as provider:
        provider.script(Say("x" * size, calls=[("tool", {})]))
        async with mill_in(folder, provider.environ) as mill:
            await install(mill, workflow("tool", compute("a", {})), helper({"workflow": "tool"}))
            async with streamed_turn(Operations(mill), "help", {"question": "?"}) as turn:
                text = "".join([piece async for piece in turn])
    assert text.endswith("done")
    if text != "done":
        raise Refused("the remark was streamed")


@limit(127, "result-too-large", over=129, far=160, extra_memory=1000 * MB)
async def mymagic_output_mb(size, folder):
    asking = {"model": "a", "question": "?", "list_inputs": texts(size), "return_output": True}
    with Provider("x" * MB) as provider:
        async with served(folder, provider.environ, models={"a": "openai/gpt-4o-mini"}) as server:
            reply = await server.http.post("/v1/completions", json=asking, timeout=None)
    if reply.is_error:
        raise Refused(reply.text)
    assert [len(line["output"]) for line in reply.json()["result"]["output"]] == [MB] * size
