import asyncio

import pytest

from flowmill import Flowmill, FlowmillError, State
from flowmill.stores.runs import RunFilter
from tests.support.definitions import install, task, workflow
from tests.support.probe import probe

LOOP = probe("items", "$.get('n')", foreach={"name": "n", "value": "list(range(10))"})
CHILD = workflow("child", LOOP, probe("later"), outputs=["items"])
PARENT = workflow(
    "parent", task("workflow", "child", outputs={"items": "$['items']"}), probe("last"), outputs=["items"]
)


async def start_until_item_five(mill, outside, name="parent"):
    await install(mill, CHILD, PARENT)
    outside.hanging = {5}
    active = await mill.start(name)
    while 5 not in outside.in_flight:
        await asyncio.sleep(0.005)
    return active


async def states(mill):
    return [run.state for run in await mill.runs.find(RunFilter(children=True))]


@pytest.mark.parametrize("from_elsewhere", [False, True])
async def test_cancel_stops_the_run_and_its_children_for_good(mill, outside, from_elsewhere):
    active = await start_until_item_five(mill, outside)

    async with Flowmill(home=mill.settings.home, environ={}) as other:
        cancelled = await (other if from_elsewhere else mill).runs.cancel(active.run.id)

        assert cancelled.state is (await active.result()).state is State.CANCELLED
        assert await states(other) == [State.CANCELLED] * 2
        assert await other.runs.unfinished() == []
    assert list(outside.calls) == [0, 1, 2, 3, 4, 5]
    assert not outside.in_flight
    assert cancelled.usage[0].calls == 5


async def test_a_run_whose_owner_is_dead_can_be_cancelled(mill, outside):
    async with Flowmill(home=mill.settings.home, environ={}) as other:
        active = await start_until_item_five(other, outside)

    await mill.runs.cancel(active.run.id)

    assert await states(mill) == [State.CANCELLED] * 2


async def test_a_cancelled_run_can_be_resumed(mill, outside):
    active = await start_until_item_five(mill, outside)
    await mill.runs.cancel(active.run.id)
    outside.hanging = set()

    run = await mill.runs.resume(active.run.id)

    assert run.outputs["items"] == list(range(10))
    assert {key for key, times in outside.calls.items() if times > 1} == {5}
    assert run.usage[0].calls == 12


async def test_cancelling_a_child_fails_the_task_that_waits_for_it(mill, outside):
    active = await start_until_item_five(mill, outside)
    (child,) = await mill.runs.find(RunFilter(parent=active.run.id))

    await mill.runs.cancel(child.id)

    assert (await active.result()).error.code == "child-cancelled"


async def test_cancelling_a_finished_run_says_so(mill, outside):
    await install(mill, CHILD)
    run = await mill.run("child")

    with pytest.raises(FlowmillError, match="had already finished, as success"):
        await mill.runs.cancel(run.id)
