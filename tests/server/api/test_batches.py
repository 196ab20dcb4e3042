import asyncio

import pytest

from flowmill import AsyncClient
from flowmill.core.problem import Conflict, Denied, FlowmillError
from tests.support.batches import PROMPT, batch, text_of, texts
from tests.support.definitions import agent, install
from tests.support.provider import Provider, Say
from tests.support.server import ADMIN_KEY, served

JOB = {"from": texts(10), "prompt": "label", "model": "openai/gpt-4o-mini"}


@pytest.fixture
def provider():
    with Provider(lambda request: text_of(request).upper()) as provider:
        yield provider


@pytest.fixture
async def server(tmp_path, provider):
    (tmp_path / "project/in").mkdir(parents=True)
    async with served(tmp_path, provider.environ, tmp_path / "project", model_attempts=1) as server:
        await install(server.mill, PROMPT)
        yield server


@pytest.fixture
async def client(server):
    async with AsyncClient(server.url, ADMIN_KEY) as client:
        yield client


async def test_failed_rows_come_by_page_and_only_they_are_retried(client, provider):
    provider.reply = lambda request: Say("no", status=400) if text_of(request)[-1] in "258" else "yes"
    run = await client.batches.start(JOB)
    assert (run["state"], run["jobs"][0]["failed"]) == ("warning", 3)
    first = await client.batches.failures(run["id"], limit=2)
    last = await client.batches.failures(run["id"], start=first["next"], limit=2)
    assert ([row["input"] for row in first["rows"] + last["rows"]], last["next"]) == (["row 2", "row 5", "row 8"], None)

    provider.reply = "yes"
    assert (await client.batches.retry(run["id"]))["state"] == "success"
    assert len(provider.chats) == 13


async def test_a_batch_inside_any_run_shows_live_counts(server, client, provider):
    release = asyncio.Event()

    async def reply(request):
        while text_of(request) == "row 9" and not release.is_set():
            await asyncio.sleep(0.01)

    provider.reply = reply
    await install(server.mill, batch(from_=texts(10)), agent("a", {"name": "w"}))
    run = await client.runs.start("a", wait=False)
    while [job["done"] for job in (await client.batches.get(run["id"]))["jobs"]] != [9]:
        await asyncio.sleep(0.01)
    (job,) = (await client.batches.get(run["id"]))["jobs"]
    assert (job["task"], job["total"], job["cost"] > 0, job["file"]) == ("rows", 10, True, None)
    release.set()


async def test_a_job_sent_twice_is_paid_for_once(client, provider):
    provider.delay = 0.1
    both = await asyncio.gather(client.batches.start(JOB), client.batches.start(JOB))
    assert (both[0]["id"], len(provider.chats)) == (both[1]["id"], 10)
    assert (await client.batches.estimate(JOB))["estimate"]["rows"] == 10
    assert await client.batches.get(both[0]["id"]) == both[0]


async def test_an_idempotency_key_starts_a_job_once(client, provider):
    provider.reply = lambda request: Say("no", status=400) if text_of(request) == "row 1" else "yes"
    first = await client.batches.start(JOB, idempotency_key="k")
    assert await client.batches.start(JOB, idempotency_key="k") == first
    assert len(provider.chats) == 10
    with pytest.raises(Conflict, match="key-reused"):
        await client.batches.start(JOB | {"limit": 1}, idempotency_key="k")


async def test_a_workflows_record_lists_rows_given_up_and_can_be_reset(server, client, provider, tmp_path):
    (tmp_path / "project/in/a.jsonl").write_text('{"text": "good"}\n{"text": "bad"}\n')
    provider.reply = lambda request: Say("never", status=400) if text_of(request) == "bad" else "yes"
    await install(server.mill, batch(only_new=True, to="out/"))
    for _ in range(3):
        await client.run("w")
    assert await client.batches.records() == [{"name": "w/rows", "files": 1, "open_files": 0, "done": 1, "given_up": 1}]
    (file,) = await client.batches.record("w/rows")
    assert [(row["row"], "never" in row["error"]) for row in file["given_up"]] == [(1, True)]
    assert await client.batches.reset("w/rows") == 1
    assert await client.batches.records() == []


async def test_a_request_reaches_no_file_outside_the_project(client, provider, tmp_path):
    (outside := tmp_path / "outside.jsonl").write_text('{"text": "private"}\n')
    for places in ({"from": str(outside)}, {"to": str(tmp_path / "written.jsonl")}):
        assert (await client.batches.start(JOB | places))["state"] == "failed"
    assert provider.requests == []


async def test_a_runner_cannot_start_or_retry_one_by_the_workflows_name(server, client):
    run = await client.batches.start(JOB)
    async with AsyncClient(server.url, await server.token("runner")) as runner:
        for attempt in (runner.run("flowmill-batch", JOB), runner.runs.replay(run["id"])):
            with pytest.raises(Denied, match="editor"):
                await attempt


async def test_wrong_options_start_no_run(client):
    for wrong in ({"workflow": "too"}, {"concurrency": 0}, {"bugdet": 1}):
        with pytest.raises(FlowmillError):
            await client.batches.start(JOB | wrong)
    assert (await client.runs.list())["runs"] == []
