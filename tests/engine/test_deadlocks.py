"""Limited runs that wait for each other."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.engine import deadlocks
from tests.support.flows import flow_text, save, until

CALLER = """
    concurrency: {limit: 1}
    inputs: [{id: calls, type: STRING, defaults: ""}, {id: first, type: BOOLEAN, defaults: false}]
    tasks:
      - {id: hold, type: core.flow.Pause, runIf: "{{ inputs.first }}"}
      - {id: call, type: core.flow.Subflow, namespace: acme, flowId: "{{ inputs.calls }}", runIf: "{{ inputs.calls }}"}
"""


@pytest.mark.parametrize(
    ("calls", "processes", "codes"),
    [
        ({"a": "b", "b": "a"}, 1, [None, "subflow-failed"]),
        ({"a": "b", "b": "c", "c": "a", "d": "a"}, 2, [None, None, "subflow-failed", None]),
        ({"a": "a"}, 1, ["subflow-failed"]),
        ({"a": "b", "b": "c", "c": ""}, 1, [None, None, None]),
    ],
)
async def test_the_youngest_of_a_ring_fails_and_all_others_finish(
    request, tmp_path, monkeypatch, calls, processes, codes
):
    monkeypatch.setattr(deadlocks, "LOOK_EVERY", 1 if request.config.option.cluster else 0.15)
    async with AsyncExitStack() as stack:
        mills = [await stack.enter_async_context(Flowmill(tmp_path, environ={})) for _ in range(processes)]
        for name in calls:
            await save(mills[0], flow_text(CALLER, name))
        started = [
            await mills[number % processes].start(f"acme/{name}", {"calls": other, "first": True})
            for number, (name, other) in enumerate(calls.items())
        ]
        for each in started:  # so that each has its own turn before any asks for another's
            await until(mills[0], each.run.id, ("PAUSED",))
        await asyncio.gather(*(Operations(mills[0]).executions.resume(each.run.id, {}) for each in started))
        runs = await asyncio.gather(*(each.result() for each in started))

    assert [run.error and run.error.code for run in runs] == codes
    assert all("could never get its turn" in run.error.cause for run in runs if run.error)
