import json
import os
from pathlib import Path

import pytest

from flowmill import Flowmill
from flowmill.gallery.library import builtin
from flowmill.triggers.sources import schedules_of
from tests.support.batch_agent import AGENT, agent_project
from tests.support.needs import missing
from tests.support.provider import Provider, Say
from tests.support.provider_batches import BatchProvider

SAMPLES = 4


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
async def mill(tmp_path, provider):
    project = agent_project(tmp_path / "project", {"mode": "direct"})
    async with Flowmill(tmp_path / "home", project, provider.environ) as mill:
        yield mill


def lines(run):
    assert run.error is None
    return [json.loads(line) for line in Path(run.outputs["result"]["file"]).read_text().splitlines()]


def test_the_agent_comes_scheduled_and_switched_off():
    [schedule] = schedules_of(builtin("agent", AGENT))
    assert schedule.timetable.next(0) and schedule.off == ("inactive",)


def test_a_new_project_has_what_its_user_edits_and_a_daily_budget(tmp_path):
    agent_project(tmp_path)
    assert len(list(tmp_path.glob("prompts/*.yml"))) == 4 and (tmp_path / "mappings/check-lead.yml").exists()
    assert [file.name for file in tmp_path.glob("workflows/*")] == ["find-lead.yml"]
    assert "\ndaily-budget: 5" in (tmp_path / "flowmill.yml").read_text()


async def test_each_run_takes_only_the_rows_that_are_new(mill, provider):
    assert (await mill.run(AGENT, {"estimate": True})).outputs["result"]["rows"] == SAMPLES
    assert provider.requests == []
    assert len(lines(await mill.run(AGENT, {"limit": 1}))) == 1
    assert len(lines(await mill.run(AGENT))) == SAMPLES - 1
    assert (await mill.run(AGENT)).outputs["result"]["file"] is None
    (mill.settings.project / "data/incoming/more.jsonl").write_text('{"text": "Fine."}\n')
    assert [line["input"] for line in lines(await mill.run(AGENT))] == [{"text": "Fine."}]
    assert len(provider.chats) == SAMPLES + 1


async def test_as_it_comes_the_agent_uses_the_providers_batch_api(tmp_path):
    with BatchProvider() as provider:
        async with Flowmill(tmp_path / "home", agent_project(tmp_path / "project"), provider.environ) as mill:
            assert [line["error"] for line in lines(await mill.run(AGENT))] == [None] * SAMPLES
    assert [len(batch.requests) for batch in provider.batches] == [SAMPLES]


async def test_rows_beyond_the_budget_wait_for_the_next_run(mill, provider):
    assert "budget" in (await mill.run(AGENT, {"budget": 1e-9})).error.cause
    assert provider.requests == []
    assert len(lines(await mill.run(AGENT))) == SAMPLES


@pytest.mark.parametrize(
    ("prompt", "key"),
    [("sentiment", "sentiment"), ("categorise", "category"), ("summary", "summary"), ("lead-extraction", "is_lead")],
)
async def test_a_built_in_prompt_takes_a_row_of_any_shape(tmp_path, provider, prompt, key):
    rows = ["first", {"Review Body": "second", "stars": 2}, {"post": {"parts": ["third"]}}]
    async with Flowmill(tmp_path, environ=provider.environ) as mill:
        run = await mill.run("flowmill-batch", {"from": rows, "prompt": prompt, "concurrency": 1})
    assert [key in line["output"] for line in lines(run)] == [True] * 3
    assert all(word in chat.user for word, chat in zip(("first", "second", "third"), provider.chats, strict=True))


async def test_a_contact_detail_that_the_row_does_not_hold_is_dropped(mill, provider):
    true = {"name": None, "role": "buyer", "email": "Orders@bakery.example", "interest": "rye", "is_lead": True}
    provider.reply = Say({**true, "company": "Made Up Ltd", "phone": "555 0100"})
    run = await mill.run(AGENT, {"prompt": None, "workflow": "find-lead"})
    leads = [line["output"]["lead"] for line in lines(run)]
    assert leads[-1] == {**true, "company": None, "phone": None}
    assert leads[0]["email"] is None


@pytest.mark.timeout(600)
async def test_the_real_local_model_labels_the_samples(tmp_path):
    environ = {name: value for name, value in os.environ.items() if name == "HF_TOKEN"}
    async with Flowmill(tmp_path / "home", agent_project(tmp_path / "project"), environ) as mill:
        run = await mill.run(AGENT)
    if run.error and run.error.code in ("download-failed", "model-not-found"):
        missing("the local model cannot be downloaded")
    assert [line["output"]["sentiment"] for line in lines(run)] == ["positive", "negative", "negative", "positive"]
