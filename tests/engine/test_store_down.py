"""A read that finds the store down is not the task's failure."""

import pytest

from flowmill.core.problem import StoreDown
from tests.support.definitions import install, task, workflow
from tests.support.probe import probe

BATCH = task("batch", "all", config={"from": "[{'n': $.get('n', 1)}]", "workflow": "row"})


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
