"""A store that is down is not the task's failure."""

import asyncio

import pytest

from flowmill.app.operations import Operations
from flowmill.core.problem import StoreDown
from tests.support.control import wait, waits
from tests.support.definitions import install, task, workflow
from tests.support.probe import probe

BATCH = task("batch", "all", config={"from": "[{'n': $.get('n', 1)}]", "workflow": "row"})
ASK = wait("approve", {"resume": {}})


@pytest.mark.parametrize("step", [probe("read"), BATCH], ids=["task", "row"])
@pytest.mark.one_machine("in a cluster the run goes on by itself, and its starter sees no fault")
async def test_the_run_stops_and_goes_on_later(mill, outside, step):
    def down(key):
        raise StoreDown("store-unavailable", "the store does not answer")

    await install(mill, workflow("row", probe("read")), workflow("reading", step))
    outside.delay = down
    active = await mill.start("reading")
    with pytest.raises(StoreDown):
        await active.result()
    assert [run.id for run in await mill.runs.unfinished()] == [active.run.id]
    outside.delay = lambda key: 0
    assert (await mill.runs.resume(active.run.id)).state == "success"


@pytest.mark.parametrize("step", [ASK, task("workflow", "asking")], ids=["task", "child"])
@pytest.mark.one_machine("it reaches into the run's journal")
async def test_a_run_whose_commit_fails_as_it_waits_stops_and_can_be_resumed(mill, step):
    await install(mill, workflow("asking", ASK), workflow("main", step))
    active = await mill.start("main")
    await waits(mill, active.run.id)

    await active.walk.journal.flush()  # a commit that landed after the fault would look like a live owner's
    active.walk.journal.fail(StoreDown("store-unavailable", "the store does not answer"))
    with pytest.raises(StoreDown):
        await active.result()
    resumed = await mill.engine.resume(active.run.id)
    while resumed.run.state != "paused":
        await asyncio.sleep(0.01)
    assert mill.engine.gate.running == 0

    await Operations(mill).runs.answer(active.run.id, {})
    assert (await resumed.result()).state == "success"
    assert (mill.engine.gate.running, mill.engine.gate.queued) == (0, 0)
