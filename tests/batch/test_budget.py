"""A batch's `budget` and the project's `daily-budget`. Here a token of output costs $0.001, and input is free."""

import asyncio
import re
from contextlib import AsyncExitStack

import pytest

from flowmill import State
from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError
from flowmill.models import Chat, ModelChoice, daily
from tests.support.batches import batch, texts
from tests.support.definitions import install, task, workflow
from tests.support.provider import Say
from tests.support.provider_jobs import job, jobs_in

PRICES = "{openai/gpt-4o-mini: {input: 0, output: 1000}}"
CENT = Say("fine", tokens=(5, 10))
CHOICE = ModelChoice("openai", "gpt-4o-mini")


@pytest.fixture
async def project(tmp_path):
    async with AsyncExitStack() as stack:

        async def make(rows=0, **settings):
            jobs = await stack.enter_async_context(jobs_in(tmp_path, **{"prices": PRICES} | settings))
            jobs.provider.reply = CENT
            jobs.put("a.jsonl", texts(rows))
            return jobs

        yield make


def answered(jobs):
    return sum(line["error"] is None for line in jobs.lines())


async def ask(mill, max_tokens=10):
    chat = Chat([{"role": "user", "content": "Hello"}], max_tokens=max_tokens)
    return await mill.services.models.chat(CHOICE, chat, Caller())


@pytest.mark.parametrize("mode", ["direct", "provider"])
@pytest.mark.parametrize("max_tokens", [10, None])
async def test_a_small_budget_buys_the_rows_that_it_can_afford_and_a_larger_one_the_rest(project, mode, max_tokens):
    jobs = await project(rows=40)
    limit = {"max_tokens": max_tokens} if max_tokens else {}
    budget = 0.075 if mode == "direct" else 0.0375

    run = await jobs.run(job(mode=mode, budget=budget, **limit))

    assert (run.error.code, answered(jobs), run.usage[0].calls) == ("over-budget", 7, 7)
    assert f"${budget}" in run.error.cause and "`budget`" in run.error.fix
    assert {line["error"] for line in jobs.lines()} == {None, "budget"}
    await install(jobs.mill, job(mode=mode, budget=1, **limit))
    run = await jobs.mill.runs.resume(run.id, latest=True)
    assert (run.state, answered(jobs), run.usage[0].calls) == (State.SUCCESS, 40, 40)


@pytest.mark.parametrize("mode", ["direct", "provider"])
async def test_with_max_tokens_replies_that_grow_cannot_pass_the_budget(project, mode):
    jobs = await project(rows=200)
    jobs.provider.script(*[Say("short", tokens=(5, 1))] * 20)
    jobs.provider.reply = Say("long", tokens=(5, 100))

    run = await jobs.run(job(mode=mode, budget=1, max_tokens=100))

    assert 0.9 < run.usage[0].cost <= 1


async def test_a_resume_does_not_get_the_budget_again(project):
    jobs = await project(rows=10)
    run = await jobs.run(batch(budget=0.035))

    run = await jobs.mill.runs.resume(run.id)

    assert (run.error.code, len(jobs.asked())) == ("over-budget", 3)


@pytest.mark.parametrize(("config", "settings"), [({"budget": 100}, {}), ({}, {"daily_budget": 100})])
async def test_a_large_budget_holds_no_call_back(project, config, settings):
    jobs = await project(rows=33, **settings)
    jobs.provider.script(CENT)

    async def once_all_are_in(request):
        while jobs.provider.peak < 32:
            await asyncio.sleep(0.01)
        return CENT

    jobs.provider.reply = once_all_are_in

    assert (await jobs.run(batch(concurrency=32, **config))).state is State.SUCCESS


async def test_the_budget_covers_a_rows_workflow_and_its_children(project):
    jobs = await project(rows=10)
    connector = {"name": "openai", "model": "gpt-4o-mini", "max_tokens": 10}
    text = {"text": "$.get('text')"}
    child = workflow("child", task("prompt", "label", connector=connector, inputs=text), inputs=text)
    row = workflow("row", task("workflow", "child", inputs=text), inputs=text)

    run = await jobs.run(child, row, batch(workflow="row", budget=0.045))

    assert (run.error.code, len(jobs.provider.chats)) == ("over-budget", 4)


@pytest.mark.parametrize("mode", ["direct", "provider"])
async def test_a_budget_needs_a_price_before_any_call(project, mode):
    jobs = await project(rows=5)

    run = await jobs.run(job(mode=mode, budget=1, model="openai/home-made"))

    assert (run.error.code, jobs.provider.chats, jobs.provider.batches) == ("no-price", [], [])
    assert "prices: {openai/home-made:" in run.error.fix


async def test_a_price_that_lacks_a_side_is_refused_before_any_call(project):
    jobs = await project(prices="{gpt-4o-mini: {input: 1, ouput: 2}}")

    with pytest.raises(FlowmillError, match="bad-setting"):
        await ask(jobs.mill)
    assert not jobs.provider.chats


async def test_processes_share_the_daily_budget_which_outlasts_them_and_ends_with_the_day(project, monkeypatch):
    jobs = await project(daily_budget=0.105)
    async with jobs.another() as other:
        results = await asyncio.gather(*(ask(mill) for mill in [jobs.mill, other] * 15), return_exceptions=True)

    assert len(jobs.provider.chats) == 10
    assert [result.code for result in results if isinstance(result, Exception)] == ["over-budget"] * 20
    async with jobs.another() as later:
        with pytest.raises(FlowmillError, match=re.escape("daily budget is $0.105, of which $0.10 is used")):
            await ask(later)
        monkeypatch.setattr(daily, "today", lambda: "2999-01-01")
        assert (await ask(later)).text == "fine"


async def test_calls_wait_for_the_room_that_those_in_flight_leave(project):
    jobs = await project(daily_budget=1)

    await asyncio.gather(*(ask(jobs.mill, max_tokens=400) for _ in range(20)))

    assert jobs.provider.peak <= 2 and len(jobs.provider.chats) == 20


async def test_a_refused_call_costs_nothing_and_one_that_is_given_up_what_it_may_be_billed(project):
    jobs = await project(daily_budget=1)
    jobs.provider.script(Say(status=400), Say(delay=30))
    with pytest.raises(FlowmillError, match="model-refused"):
        await ask(jobs.mill)
    asking = asyncio.ensure_future(ask(jobs.mill, max_tokens=30))
    await jobs.provider.until(lambda: len(jobs.provider.chats) == 2)

    asking.cancel()
    await asyncio.wait([asking])

    with pytest.raises(FlowmillError, match=re.escape("$0.03 is used")):
        await ask(jobs.mill, max_tokens=2000)


async def test_a_pending_batch_holds_its_share_of_the_daily_budget_until_it_is_collected(project):
    jobs = await project(rows=10, daily_budget=0.6)
    jobs.provider.hold = True
    await install(jobs.mill, job(max_tokens=100))
    active = await jobs.mill.start("w")
    await jobs.provider.until(lambda: jobs.provider.batches)

    assert await jobs.mill.services.models.daily.used() == pytest.approx(0.5)
    jobs.provider.end(jobs.provider.batches[0])
    await active.result()
    assert await jobs.mill.services.models.daily.used() == pytest.approx(0.05)


async def test_the_daily_budget_stops_a_provider_batch(project):
    jobs = await project(rows=10, daily_budget=0.022)

    run = await jobs.run(job(max_tokens=10))

    assert (answered(jobs), "daily budget" in run.error.cause) == (4, True)


@pytest.mark.parametrize("mode", ["direct", "provider"])
async def test_a_row_dearer_than_the_whole_budget_holds_up_no_other(project, mode):
    jobs = await project(prices="{openai/gpt-4o-mini: {input: 1000, output: 0}}")
    jobs.put("a.jsonl", ["dear " * 5000, "cheap 1", "dear " * 6000, "cheap 2"])

    run = await jobs.run(job(mode=mode, budget=1, max_tokens=10))

    assert (run.error.code, [line["error"] for line in jobs.lines()]) == ("over-budget", ["budget", None] * 2)
