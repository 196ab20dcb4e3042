"""Providers' batch APIs, through each vendor's SDK, against a stand-in on loopback."""

import asyncio

import pytest

from flowmill import State
from flowmill.models.batches.api import BatchApi
from tests.support.batches import text_of, texts
from tests.support.definitions import install
from tests.support.provider import Say
from tests.support.provider_batches import LOST
from tests.support.provider_jobs import MODELS, job, jobs_in, sent

every_vendor = pytest.mark.parametrize("vendor", MODELS)
NO_CREDIT = Say(status=429, code="insufficient_quota")


@pytest.fixture
async def jobs(tmp_path):
    async with jobs_in(tmp_path) as jobs:
        yield jobs


def outputs(jobs):
    return [line["output"] for line in jobs.lines()]


def upper(count):
    return [text.upper() for text in texts(count)]


async def paused(mill, active):
    async with asyncio.timeout(20):
        while (await mill.runs.get(active.run.id)).state is not State.PAUSED:
            await asyncio.sleep(0.01)


async def pending(jobs, definition, rows, mill=None):
    """Starts a run, and returns once it waits for the provider."""
    jobs.put("a.jsonl", texts(rows))
    jobs.provider.hold = True
    await install(jobs.mill, definition)
    active = await (mill or jobs.mill).start("w")
    await paused(jobs.mill, active)
    jobs.provider.hold = False
    return active


@every_vendor
async def test_rows_cost_half_and_leave_nothing_with_the_provider(jobs, vendor):
    rows = [*texts(3), "row 0", "né 世界"]
    jobs.put("a.jsonl", rows)
    jobs.provider.reply = lambda request: Say(text_of(request).upper(), tokens=(1000, 100))

    run = await jobs.run(job(vendor, max_tokens=200))

    assert run.error is None
    assert outputs(jobs) == [row.upper() for row in rows]
    (batch,) = jobs.provider.batches
    assert {(each.system.split()[0], each.max_tokens) for each in batch.requests.values()} == {("Label", 200)}
    full = {"openai": 0.00021, "anthropic": 0.0015, "gemini": 0.00055}[vendor]
    assert run.outputs["result"]["cost"] == run.usage[0].cost == pytest.approx(5 * full / 2)
    assert not jobs.provider.chats and not jobs.provider.files


@every_vendor
async def test_p7_only_what_an_expired_batch_left_is_sent_again(jobs, vendor):
    active = await pending(jobs, job(vendor), 100)

    jobs.provider.end(jobs.provider.batches[0], "expired", answered=70)
    run = await active.result()

    assert [sent(batch) for batch in jobs.provider.batches[1:]] == [texts(100)[70:]]
    assert (outputs(jobs), run.usage[0].calls) == (upper(100), 100)


@every_vendor
async def test_p7_a_restart_picks_up_the_pending_batch(jobs, vendor):
    async with jobs.another() as first:
        active = await pending(jobs, job(vendor), 10, first)
    (batch,) = jobs.provider.batches
    assert batch.state == "pending"
    jobs.provider.end(batch)

    await jobs.mill.runs.resume(active.run.id)

    assert (outputs(jobs), len(jobs.provider.batches)) == (upper(10), 1)


@every_vendor
async def test_p8_results_join_by_key_and_a_missing_one_fails_alone(jobs, vendor):
    active = await pending(jobs, job(vendor), 50)

    jobs.provider.end(jobs.provider.batches[0], missing=[17])

    assert (await active.result()).state is State.WARNING
    assert outputs(jobs) == [*upper(17), None, *upper(50)[18:]]
    assert "missing" in jobs.lines()[17]["error"]
    await jobs.mill.runs.resume(active.run.id)
    assert (sent(jobs.provider.batches[1]), outputs(jobs)) == (["row 17"], upper(50))


@every_vendor
@pytest.mark.parametrize("refused", ["at create", "row by row"])
async def test_p10_an_empty_account_stops_the_job_once_and_resumably(jobs, vendor, refused):
    jobs.put("a.jsonl", texts(1000))
    if refused == "at create":
        jobs.provider.creates.append(NO_CREDIT)
    else:
        jobs.provider.script(*[lambda request: text_of(request).upper()] * 400, *[NO_CREDIT] * 600)

    run = await jobs.run(job(vendor))

    assert (run.state, run.error.code) == (State.FAILED, "no-credit")
    assert [action for action, _ in jobs.provider.calls].count("create") == 1
    await jobs.mill.runs.resume(run.id)
    assert len(jobs.provider.batches[-1].requests) == (1000 if refused == "at create" else 600)
    assert (outputs(jobs), jobs.provider.files) == (upper(1000), {})


@every_vendor
@pytest.mark.parametrize("killed", ["between intent and create", "between create and noting its id"])
async def test_a_kill_around_the_create_makes_one_batch(jobs, vendor, killed):
    provider, reached = jobs.provider, []
    jobs.put("a.jsonl", texts(5))
    await jobs.run(job(vendor, to="earlier.jsonl"))  # a batch of the same size, which is not ours

    async def hang():
        reached.append(True)
        await asyncio.Future()

    if killed == "between intent and create":
        provider.creates.append(hang)
    else:
        provider.after_create = hang
    await install(jobs.mill, job(vendor))
    async with jobs.another() as first:
        active = await first.start("w")
        await provider.until(lambda: reached)
        await first.engine.close()
    provider.after_create = None
    await jobs.run(job(vendor, to="later.jsonl"))
    assert len(provider.batches) == (2 if killed == "between intent and create" else 3)

    run = await jobs.mill.runs.resume(active.run.id)

    assert (outputs(jobs), len(provider.batches), run.usage[0].calls) == (upper(5), 3, 5)
    assert not provider.files


@every_vendor
async def test_a_create_whose_reply_is_lost_is_not_repeated(jobs, vendor):
    jobs.provider.creates.append(LOST)
    active = await pending(jobs, job(vendor), 5)
    await asyncio.sleep(0.2)

    jobs.provider.end(jobs.provider.batches[0])
    await active.result()

    assert (outputs(jobs), len(jobs.provider.batches)) == (upper(5), 1)


@every_vendor
async def test_passing_faults_lose_no_batch(jobs, vendor):
    jobs.put("a.jsonl", texts(5))
    jobs.provider.creates.extend([Say(status=500), Say(status=429)])
    jobs.provider.faults.extend([500, 429, 503])

    await jobs.run(job(vendor))

    assert outputs(jobs) == upper(5)
    assert sorted(text for batch in jobs.provider.batches for text in sent(batch)) == texts(5)


@every_vendor
async def test_only_new_holds_rows_while_their_batch_is_pending_and_the_run_is_paused(jobs, vendor):
    active = await pending(jobs, job(vendor, only_new=True, to="out/"), 3)
    jobs.put("b.jsonl", ["late"])

    second = await jobs.run()

    assert [sent(batch) for batch in jobs.provider.batches] == [texts(3), ["late"]]
    assert (second.state, (await jobs.mill.runs.get(active.run.id)).state) == (State.SUCCESS, State.PAUSED)
    jobs.provider.end(jobs.provider.batches[0])
    assert (await active.result()).outputs["result"]["total"] == 3
    assert (await jobs.run()).outputs["result"]["total"] == 0


@every_vendor
async def test_a_cancel_reaches_the_provider_and_a_resume_keeps_what_was_finished(jobs, vendor):
    active = await pending(jobs, job(vendor), 10)

    await jobs.mill.runs.cancel(active.run.id)

    assert jobs.provider.batches[0].state == "cancelled"
    await jobs.mill.runs.resume(active.run.id)
    assert (sent(jobs.provider.batches[1]), outputs(jobs)) == (texts(10)[5:], upper(10))


async def test_a_later_run_collects_an_inherited_batch_from_the_provider_that_has_it(jobs):
    active = await pending(jobs, job("anthropic", only_new=True), 4)
    jobs.provider.faults.append(401)
    assert (await active.result()).error.code == "bad-credential"
    jobs.provider.end(jobs.provider.batches[0])

    run = await jobs.run(job("openai", only_new=True, mode="direct"))

    assert (outputs(jobs), jobs.asked()) == (upper(4), [])
    assert [usage.model for usage in run.usage] == ["anthropic/claude-haiku-4-5"]


async def test_a_batch_that_the_provider_does_not_know_is_sent_again_only_after_a_warning(jobs):
    active = await pending(jobs, job(), 3)
    jobs.provider.batches.clear()

    assert (await active.result()).error.code == "provider-batch-lost"
    await jobs.mill.runs.resume(active.run.id)
    assert outputs(jobs) == upper(3)


@every_vendor
async def test_each_bad_row_fails_alone_and_an_unanswered_one_after_three_rounds(jobs, vendor):
    replies = {
        "good": {"n": 1},
        "misfit": {"n": "one"},
        "cut": Say('{"n"', finish="length"),
        "refused": Say("Too long", status=400),
        "unlucky": Say(status=500),
    }
    jobs.put("a.jsonl", [*replies, ""])
    jobs.provider.reply = lambda request: replies[text_of(request)]
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}

    await jobs.run({"prompt": {"name": "label", "instruction": "Count.", "schema": schema}}, job(vendor))

    good, *bad = jobs.lines()
    assert good["output"] == {"n": 1}
    for line, words in zip(bad, ["schema", "output limit", "Too long", "500", "no input"], strict=True):
        assert words in line["error"]
    assert [len(batch.requests) for batch in jobs.provider.batches] == [5, 1, 1]
    request, *_ = jobs.provider.batches[0].requests.values()
    assert "integer" in str(request.schema or request.system)


@every_vendor
async def test_a_wrong_model_stops_the_job(jobs, vendor):
    jobs.put("a.jsonl", texts(5))
    jobs.provider.reply = Say(status=404)

    assert (await jobs.run(job(vendor))).error.code == "model-not-found"
    assert len(jobs.provider.batches) == 1


@pytest.mark.parametrize(("limit", "value", "parts"), [("most_requests", 4, 3), ("most_bytes", 600, 5)])
async def test_rows_are_split_to_the_providers_limits(jobs, monkeypatch, limit, value, parts):
    monkeypatch.setattr(BatchApi, limit, value)
    jobs.put("a.jsonl", ["same"] * 10)

    await jobs.run(job())

    assert (len(jobs.provider.batches), outputs(jobs)) == (parts, ["SAME"] * 10)


async def test_a_job_too_large_for_the_queue_goes_in_smaller_batches(jobs):
    jobs.put("a.jsonl", texts(100))
    jobs.provider.queue_rows = 30

    run = await jobs.run(job())

    assert (outputs(jobs), run.usage[0].calls) == (upper(100), 100)


async def test_a_queue_that_stays_full_stops_the_job_resumably(jobs):
    jobs.put("a.jsonl", texts(3))
    jobs.provider.creates.extend([Say(status=429)] * 10)

    run = await jobs.run(job())

    assert (run.error.code, jobs.provider.files) == ("rate-limited", {})
    assert (await jobs.mill.runs.resume(run.id)).state is State.SUCCESS


async def test_a_model_that_refuses_temperature_is_asked_without_it(jobs):
    jobs.put("a.jsonl", texts(3))
    unsupported = Say("Unsupported value: 'temperature'", status=400)
    jobs.provider.reply = lambda request: "fine" if request.temperature is None else unsupported

    await jobs.run(job())

    assert outputs(jobs) == ["fine"] * 3


async def test_a_server_with_no_batch_api_gets_single_calls_under_auto_and_none_under_provider(batches):
    batches.put("a.jsonl", texts(3))

    assert (await batches.run(job())).error.code == "no-batch-api"
    assert batches.asked() == []
    assert (await batches.run(job(mode="auto"))).state is State.SUCCESS
    assert batches.asked() == texts(3)


async def test_a_definitions_server_gets_nothing_of_the_operators(jobs, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "operators-own")
    jobs.put("a.jsonl", texts(2))
    definition = job()
    definition["workflow"]["context-variables"] = {"openai": {"base_url": f"{jobs.provider.url}/v1"}}

    await jobs.run(definition)

    assert outputs(jobs) == upper(2)
    assert "operators-own" not in str(jobs.provider.calls) and jobs.provider.KEY not in str(jobs.provider.calls)
