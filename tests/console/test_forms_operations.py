"""The operations behind the run form, the inbox and the list of batches."""

import asyncio

import pytest

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.tasks.questions import ASKING
from tests.support.busy_project import asking
from tests.support.definitions import agent, ask, compute, install, task, workflow

DONE = compute("done", {"done": "True"})


@pytest.fixture
async def mill(tmp_path):
    async with Flowmill(tmp_path / "home", None, {}) as mill:
        yield mill


async def ops_of(mill, user, role="editor"):
    await mill.users.save(user, role)
    return Operations(mill, await mill.users.authenticate((await mill.users.issue(user))[1]))


async def paused(ops, name):
    run = await ops.runs.start(name, wait=False)
    while (await ops.runs.get(run["id"]))["state"] != "paused":
        await asyncio.sleep(0.01)
    return run["id"]


async def test_inputs_are_the_keys_and_defaults_that_expressions_read(mill):
    inputs = {
        "city": "$.get('town', 'Oslo (north)').upper()",
        "limit": "int($.get('limit', 5))",
        "tags": "$.get('tags', [])",
        "either": "$.get('this', $.get('that'))",
        "id": "$['id']",
        "fixed": "'always'",
        "size": {"type": "int", "required": True, "description": "In cm"},
    }
    await install(mill, workflow("w", DONE, inputs=inputs), agent("a", {"name": "w"}))
    schema = (await Operations(mill).definitions.inputs("w"))["schema"]
    assert schema["required"] == ["id", "size"]
    assert schema["properties"] == {
        "town": {"type": "string", "default": "Oslo (north)"},
        "limit": {"type": "number", "default": 5},
        "tags": {"type": "array"},
        "this": {},
        "that": {},
        "id": {},
        "size": {"type": "integer", "description": "In cm"},
    }
    assert (await Operations(mill).definitions.inputs("a"))["schema"]["properties"] == schema["properties"]


async def test_a_child_s_secret_is_missing_until_it_is_set(mill):
    child = workflow("child", ask("say", {"text": "'hi'"}), context_variables={"openai": {"api_key": "$SHOP_KEY"}})
    await install(mill, child, workflow("parent", task("workflow", "child")))
    ops = Operations(mill)
    assert (await ops.definitions.inputs("parent"))["missing_secrets"] == ["SHOP_KEY"]
    await ops.secrets.set("SHOP_KEY", "a-value")
    assert (await ops.definitions.inputs("parent"))["missing_secrets"] == []


async def test_the_inbox_holds_only_open_questions_that_one_may_answer(mill):
    await install(mill, asking("refund"), asking("payout", approvers=["finance"]))
    clerk, finance, viewer = [await ops_of(mill, *who) for who in (["clerk"], ["finance"], ["looker", "viewer"])]
    await clerk.definitions.save_body("workflow", asking("private")["workflow"])
    refund, payout, private = [await paused(clerk, name) for name in ("refund", "payout", "private")]

    async def inbox(ops):
        return [each["run"]["id"] for each in (await ops.runs.questions())["questions"]]

    assert [await inbox(ops) for ops in (clerk, finance, viewer)] == [[refund, private], [refund, payout], []]
    assert (await clerk.runs.questions(limit=1))["more"]
    assert (await finance.runs.unfinished())["paused"] == 2
    await clerk.runs.answer(refund, {"ok": True})
    await clerk.runs.cancel(private)
    for run in (refund, private):
        await clerk.runs.result(run)
    assert await inbox(clerk) == []
    assert len(await mill.store.shelf(ASKING).items()) == 1


async def test_batches_are_listed_by_page_for_those_who_see_their_runs(mill):
    owner, stranger = await ops_of(mill, "owner"), await ops_of(mill, "stranger")
    await install(mill, workflow("row", DONE, outputs=["done"]))
    rows = task("batch", "rows", config={"from": ["a", "b"], "workflow": "row"})
    await owner.definitions.save_body("workflow", workflow("own", rows)["workflow"])
    runs = [(await owner.runs.start("own"))["id"] for _ in range(3)]
    first = await owner.batches.list(limit=2)
    rest = await owner.batches.list(limit=2, before=first["next"])
    assert [job["of"]["id"] for job in first["jobs"] + rest["jobs"]] == runs[::-1]
    assert rest["next"] is None
    assert (await stranger.batches.list(limit=1))["jobs"] == []
    assert [row["output"] for row in await owner.batches.sample(runs[0])] == [{"done": True}] * 2
