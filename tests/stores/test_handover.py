"""What a store promises a cluster."""

import asyncio
from dataclasses import replace

import pytest

from flowmill import State
from flowmill.stores.handover import Ticket
from flowmill.stores.runs import Entry, LostRun
from flowmill.stores.write import Write
from tests.support.stores import a_run, create, creating, finish, stores

TICKET = Ticket("queue", "root", "channel", [["w", "t"]])


@pytest.fixture
async def open_store(tmp_path):
    async with stores("mongo", tmp_path, temporal="unused:7233") as open_one:
        yield open_one


async def release(store, run_id, **fields):
    run = a_run(run_id, state=State.QUEUED, **fields)
    await store.commit(store.together(creating(store, run), store.handover.releasing(run, TICKET)))
    return run


async def test_a_released_run_is_due_until_told_or_seized(store):
    handover = store.handover
    run, _, _ = await release(store, "a"), await release(store, "b"), await create(store, "own")

    assert [await handover.ticket(each) for each in ("a", "own", "none")] == [TICKET, None, None]
    assert [await handover.untold(60, 9), await handover.untold(0, 1)] == [{}, {"a": TICKET}]
    await handover.told(["a", "b"], 60)
    await handover.told(["b", "none"], 0)
    assert list(await handover.untold(0, 9)) == ["a"]
    assert await handover.seize(run, 1, 1.0)
    assert [await handover.untold(0, 9), await store.runs.unowned()] == [{}, []]
    assert await handover.states(["a", "own", "none"]) == {"a": State.QUEUED, "own": State.RUNNING}


async def test_a_seizure_needs_the_run_as_it_is_and_a_lease_that_is_not_older(open_store):
    first, second = await open_store(), await open_store()
    run = await release(first, "a")
    assert await first.handover.seize(run, 1, 5.0)

    for stale, length, lease in [(run, 1, 4.0), (run, 2, 6.0), (replace(run, fence=0), 1, 6.0)]:
        assert not await second.handover.seize(replace(stale), length, lease)
    taken = replace(run)
    assert await second.handover.seize(taken, 1, 6.0)
    with pytest.raises(LostRun):
        await first.handover.park(run)

    await finish(second, taken)
    assert await first.handover.seize(await first.runs.get("a"), 1, 7.0)
    assert [await first.handover.states(["a"]), await first.runs.totals([], 0, 1)] == [{"a": State.QUEUED}, {}]


async def test_a_write_whose_fence_was_checked_before_a_seizure_does_not_land(open_store):
    first, second = await open_store(), await open_store()
    run = await create(first, "a")

    async def be_overtaken(_):
        assert await second.handover.seize(replace(run), 1, 1.0)

    with pytest.raises(LostRun):
        await first.commit(
            first.runs.fenced(run, first.together(Write(be_overtaken), first.shelf("s").putting("k", b"")))
        )
    assert await second.shelf("s").items() == {}


async def test_a_letter_or_a_nudge_calls_for_a_worker(open_store):
    worker, server = await open_store(), await open_store()
    run = await release(server, "a")
    await worker.handover.seize(run, 1, 1.0)
    assert await server.handover.nudge("a") is None
    assert await worker.handover.park(run)
    await worker.handover.seize(run := await worker.runs.get("a"), 1, 1.0)
    assert not await worker.handover.park(run)
    with pytest.raises(LostRun):
        await worker.commit(worker.runs.appending(run, [Entry("t", b"")], [], update=False))
    assert await server.handover.nudge("a") == TICKET

    await worker.handover.seize(run := await worker.runs.get("a"), 1, 2.0)
    await server.runs.post("a", "k", b"")
    assert [await worker.runs.mail(), await server.runs.mail()] == [[("a", "k")], []]
    assert await server.handover.untold(0, 9) == {}
    assert await worker.handover.park(run)
    assert [await worker.runs.mail(), await server.handover.untold(0, 9)] == [[], {"a": TICKET}]


async def test_only_a_run_that_no_worker_has_begun_or_that_has_finished_is_claimed(store):
    run = await release(store, "a")
    assert not await store.runs.claim(await create(store, "own"), 1)
    assert await store.runs.claim(run, 1)
    await store.handover.seize(run, 1, 1.0)
    await store.handover.park(run)
    run = await store.runs.get("a")
    assert not await store.runs.claim(run, 1)

    await finish(store, run, State.FAILED)
    assert await store.runs.claim(await store.runs.get("a"), 1)
    assert await store.handover.untold(0, 9) == {"a": TICKET}


async def test_turns_go_to_the_oldest(store):
    a, b, c = [await release(store, run_id, lane="l") for run_id in "abc"]
    for run in (c, b):
        await store.handover.seize(run, 1, 1.0)
        assert not await store.runs.take_turn(run, 1)
    await store.handover.seize(a, 1, 1.0)
    assert not await store.runs.take_turn(b, 1)
    assert await store.runs.take_turn(a, 1)
    await finish(store, a)

    assert await store.handover.next_in_lane("l") == "b"
    assert await asyncio.gather(*(store.runs.take_turn(run, 1) for run in (c, b))) == [False, True]
    await store.handover.park(b)
    assert not await store.runs.take_turn(c, 1)
    assert [await store.handover.next_in_lane(lane) for lane in ("l", "other")] == ["c", None]


async def test_news_is_taken_once_and_in_order(store):
    news = [("a", b"2"), ("ab", b""), ("a", b"1"), ("c", b"")]
    await asyncio.gather(*(store.commit(store.handover.announcing(*each)) for each in news))

    assert await store.handover.news(["a", "c"]) == [("a", b"2"), ("a", b"1"), ("c", b"")]
    assert [await store.handover.news(["a", "ab"]), await store.handover.news([])] == [[("ab", b"")], []]
