import asyncio

import pytest

from flowmill import Flowmill, FlowmillError, State
from tests.support.definitions import agent, install, workflow
from tests.support.probe import probe

TURN = workflow("turn", probe("a", "$.get('n')"), probe("b", "f'{$.(n)} again'"), outputs=["a"])


def another(mill, **settings):
    return Flowmill(home=mill.settings.home, environ={}, **settings)


async def test_runs_past_the_limit_wait_on_disk_and_children_do_not(mill, outside):
    await install(mill, TURN, agent("agent", {"name": "turn"}))
    outside.answering.clear()
    async with another(mill, max_runs=2) as limited:
        started = await asyncio.gather(*(limited.start("agent", {"n": n}) for n in range(6)))
        await outside.until_in_flight(2)
        assert [run.state for run in await mill.runs.find()].count(State.QUEUED) == 4
        outside.answering.set()

        assert [(await active.result()).state for active in started] == [State.SUCCESS] * 6
    assert outside.peak == 2


async def test_turns_of_one_thread_go_in_the_order_of_their_starts(mill, outside):
    await install(mill, TURN)
    outside.answering.clear()
    async with another(mill) as other:
        started = [await (other if n % 2 else mill).start("turn", {"n": n, "thread_id": "t"}) for n in range(8)]
        outside.answering.set()
        await asyncio.gather(*(active.result() for active in started))

    calls = list(outside.calls)
    assert calls[1::2] == [f"{n} again" for n in calls[::2]]
    assert sorted(calls[::2], key=lambda n: n % 2) == [0, 2, 4, 6, 1, 3, 5, 7]


@pytest.mark.one_machine("on MongoDB, runs that are asked for at once may be stored in any order")
async def test_turns_of_one_thread_run_one_at_a_time_in_order_across_processes(mill, outside):
    await install(mill, TURN)
    outside.delay = lambda key: 0.005
    async with another(mill) as other:
        await asyncio.gather(*((other if n % 2 else mill).run("turn", {"n": n, "thread_id": "t"}) for n in range(8)))

    calls = list(outside.calls)
    assert calls[1::2] == [f"{n} again" for n in calls[::2]]
    assert [n for n in calls[::2] if n % 2] == [1, 3, 5, 7]


@pytest.mark.one_machine("in a cluster, a dead process's run goes on and keeps its turn")
async def test_a_thread_is_not_held_by_a_dead_process_or_a_cancelled_turn(mill, outside):
    await install(mill, TURN)
    outside.hanging = {0, 1}
    async with another(mill) as other:
        await other.start("turn", {"n": 0, "thread_id": "t"})
        await outside.until_in_flight()
    first, second, third = [await mill.start("turn", {"n": n, "thread_id": "t"}) for n in (1, 2, 3)]
    assert (await mill.run("turn", {"n": 4, "thread_id": "another"})).state is State.SUCCESS

    await mill.runs.cancel(second.run.id)
    await mill.runs.cancel(first.run.id)

    assert (await third.result()).state is State.SUCCESS
    assert 2 not in outside.calls


@pytest.mark.one_machine("it drains the starter, and tests/cluster/test_handover.py drains a worker")
async def test_a_drain_lets_calls_in_flight_finish_and_starts_no_other(mill, outside):
    await install(mill, TURN)
    outside.delay = lambda key: 0.1
    async with another(mill) as leaving:
        active = await leaving.start("turn", {"n": 1})
        await outside.until_in_flight()
        await leaving.engine.gate.drain(5, finish=0)
    with pytest.raises(FlowmillError, match="shut down during run"):
        await active.result()
    assert outside.calls == {1: 1}

    await mill.runs.resume(active.run.id)

    assert outside.calls == {1: 1, "1 again": 1}
