"""A tool loop in each row of a batch."""

import asyncio

import pytest

from tests.support.agents import ORDER, calling, helper
from tests.support.definitions import install, workflow
from tests.support.provider import Say

ROWS = {"from": [{"question": "a"}, {"question": "b"}], "workflow": "help"}
BATCH = workflow("all", {"type": "batch", "name": "rows", "config": ROWS})


async def test_a_row_that_is_tried_again_repeats_no_round_and_no_call(mill, provider):
    provider.reply = lambda request: Say(status=400) if request.results else calling("order", number=7)
    await install(mill, ORDER, helper({"workflow": "order"}), BATCH)
    run = await mill.run("all", {})
    assert (run.state, len(provider.chats)) == ("failed", 4)
    provider.reply = "ok"
    assert (await mill.runs.resume(run.id)).state == "success"
    assert [len(chat.results) for chat in provider.chats[4:]] == [1, 1]


@pytest.mark.parametrize(
    "waiting",
    [
        helper({"workflow": "order", "approve": True}),
        workflow("help", {"type": "wait", "name": "w", "config": {"resume": {}}}),
    ],
)
async def test_a_row_that_would_ask_a_person_fails_and_does_not_hang(mill, provider, waiting):
    provider.reply = calling("order", number=7)
    await install(mill, ORDER, waiting, BATCH)
    run = await asyncio.wait_for(mill.run("all", {}), 15)
    assert run.state == "failed" and "cannot ask a person" in run.error.cause


@pytest.mark.parametrize("asks", ["help", "inner"], ids=["approval", "wait"])
async def test_so_does_a_row_whose_child_would_ask(mill, provider, asks):
    provider.reply = calling("order", number=7)
    waiting = workflow("inner", {"type": "wait", "name": "w", "config": {"resume": {}}})
    middle = workflow("outer", {"type": "workflow", "name": asks, "inputs": {"question": "'a'"}})
    row = workflow("row", {"type": "workflow", "name": "outer"})
    batch = workflow("all", {"type": "batch", "name": "rows", "config": ROWS | {"workflow": "row"}})
    await install(mill, ORDER, helper({"workflow": "order", "approve": True}), waiting, middle, row, batch)
    run = await asyncio.wait_for(mill.run("all", {}), 15)
    assert run.state == "failed" and "cannot ask a person" in run.error.cause
