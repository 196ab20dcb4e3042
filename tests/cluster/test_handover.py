"""Runs pass from the process that starts them to workers, and from one worker to the next."""

import asyncio
import json
import os
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
import pytest_asyncio
from temporalio import activity

from flowmill import Flowmill
from flowmill.app.chat import streamed_turn
from flowmill.app.operations import Operations
from flowmill.cluster import worker as worker_module
from flowmill.cluster.workflows import DRIVE, LONGEST_HISTORY
from flowmill.core.problem import FlowmillError
from flowmill.core.run import State
from flowmill.stores.runs import RunFilter
from tests.support.cluster import cluster_environ, until, worker
from tests.support.definitions import ask, compute, install, task, workflow
from tests.support.flows import flow_text, save
from tests.support.probe import probe
from tests.support.provider import Provider, Say

pytestmark = pytest.mark.asyncio(loop_scope="module")
WAITS = int(os.environ.get("FLOWMILL_TEST_WAITS", "14"))
APPROVE = task("wait", "approve", config={"resume": {}}, outputs={"ok": "$['ok']"})


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with pytest.MonkeyPatch.context() as patch, cluster_environ() as environ, Provider() as provider:
        patch.setattr(worker_module, "TICK", 0.1)
        patch.setattr(worker_module, "LINGER", 0.3)
        environ |= provider.environ
        async with AsyncExitStack() as stack:
            mill = await stack.enter_async_context(Flowmill(folder / "home", None, environ))
            workers = [await stack.enter_async_context(worker(folder / "home", environ)) for _ in range(2)]
            yield SimpleNamespace(mill=mill, ops=Operations(mill), workers=workers, environ=environ, provider=provider)


async def parked(cluster, run_id):
    async def is_parked():
        run = await cluster.mill.store.runs.get(run_id)
        return run.state == "paused" and not any(run_id in each.engine.active for each in cluster.workers)

    await until(is_parked)


async def handle_of(cluster, run_id, stretch=None):
    temporal = cluster.mill.cluster.temporal
    return (await temporal.client()).get_workflow_handle(f"{temporal._prefix}/{run_id}", run_id=stretch)


async def history_of(cluster, run_id, stretch=None):
    return await (await handle_of(cluster, run_id, stretch)).fetch_history()


async def test_a_waiting_run_leaves_its_worker_and_temporal_holds_none_of_its_values(cluster, outside):
    await install(cluster.mill, workflow("approved", probe("first", "$.get('text')"), APPROVE, outputs=["first", "ok"]))
    active = await cluster.mill.start("approved", {"text": "a private value"})
    await parked(cluster, active.run.id)
    await cluster.ops.runs.answer(active.run.id, {"ok": "a private answer"})
    run = await active.result()
    assert (run.state, run.outputs["first"], run.outputs["ok"]) == ("success", "a private value", "a private answer")
    assert outside.calls == {"a private value": 1} and not cluster.mill.engine.active
    tasks = await cluster.mill.runs.tasks(run.id)
    assert [(each.path, each.attempt, each.state) for each in tasks][1:] == [("approve", 1, "success")]
    events = (await history_of(cluster, run.id)).events
    assert any(event.HasField("timer_started_event_attributes") for event in events)
    assert not any(b"private" in event.SerializeToString() for event in events)


async def test_a_timeout_wakes_a_run_that_has_left_its_worker(cluster):
    await install(cluster.mill, workflow("impatient", APPROVE | {"timeout": "4s"}))
    assert (await cluster.mill.run("impatient")).error.code == "timeout"


async def test_a_timeout_on_a_child_stands_while_both_have_left_their_workers(cluster):
    call = task("workflow", "patient", timeout="5s")
    await install(cluster.mill, workflow("patient", APPROVE), workflow("hasty", call))
    assert (await cluster.mill.run("hasty")).error.code == "timeout"


async def test_temporals_history_starts_anew_for_a_run_that_waits_again_and_again(cluster):
    """A stand-in for the worker's drive, since a real wait is worth parking only if it takes seconds."""
    temporal, drives = cluster.mill.cluster.temporal, []

    @activity.defn(name=DRIVE)
    async def drive(run_id):
        drives.append(activity.info().workflow_run_id)
        return 0.001 if len(drives) < WAITS else None

    async with await temporal.worker("restless", drive, 1):
        await temporal.wake("restless", "restless")
        await (await handle_of(cluster, "restless")).result()
    lengths = [len((await history_of(cluster, "restless", each)).events) for each in set(drives)]
    assert len(drives) >= WAITS and len(lengths) > 1 and max(lengths) < LONGEST_HISTORY + 30


async def test_a_flow_names_its_queue_as_a_worker_group(cluster):
    name = await save(cluster.mill, flow_text("workerGroup: {key: far}\ntasks: [{id: a, type: core.debug.Return}]"))
    active = await cluster.mill.start(name)
    assert (await cluster.mill.store.handover.ticket(active.run.id)).queue == "far"
    assert (await cluster.mill.runs.cancel(active.run.id)).state == "cancelled"


async def test_a_queue_with_a_name_that_could_be_anothers_is_refused(cluster):
    with pytest.raises(FlowmillError, match="cannot be a queue's name"):
        await install(cluster.mill, workflow("odd", APPROVE, queue="default:short"))
    with pytest.raises(FlowmillError, match="cannot be a queue's name"):
        async with worker(cluster.mill.settings.home, cluster.environ, "(servers)"):
            pass


async def test_a_parent_rests_with_its_child_and_a_cancel_reaches_both(cluster):
    call = task("workflow", "asking", outputs={"ok": "$['ok']"})
    await install(cluster.mill, workflow("asking", APPROVE, outputs=["ok"]), workflow("parent", call, outputs=["ok"]))
    answered, cancelled = [await cluster.mill.start("parent") for _ in range(2)]
    for active in (answered, cancelled):
        await parked(cluster, active.run.id)
    await cluster.ops.runs.answer(answered.run.id, {"ok": 1})
    await cluster.mill.runs.cancel(cancelled.run.id)
    assert ((await answered.result()).outputs["ok"], (await cancelled.result()).state) == (1, "cancelled")
    await until(lambda: cluster.mill.runs.find(RunFilter(parent=cancelled.run.id, state=State.CANCELLED)))


async def test_a_parked_run_keeps_its_turn(cluster):
    count = compute("count", {"count": "$.get('count') + 1"})
    await install(cluster.mill, workflow("counting", count, APPROVE, outputs=["count"], keep={"count": 0}))
    runs = [await cluster.mill.start("counting") for _ in range(3)]
    for number, active in enumerate(runs, 1):
        await parked(cluster, active.run.id)
        await cluster.ops.runs.answer(active.run.id, {"ok": True})
        assert (await active.result()).outputs["count"] == number


async def test_a_queue_is_served_by_its_own_workers_and_a_drain_repeats_no_call(cluster, outside):
    mill, outside.delay = cluster.mill, lambda key: 0.5
    await install(mill, workflow("heavy", probe("one"), probe("two"), queue="gpu"))
    active = await mill.start("heavy")
    await asyncio.sleep(1)
    assert not outside.calls
    async with worker(mill.settings.home, cluster.environ, "gpu"):
        await outside.until_in_flight()
    assert outside.calls == {"one": 1}
    async with worker(mill.settings.home, cluster.environ, "gpu"):
        assert (await active.result()).state == "success"
    assert outside.calls == {"one": 1, "two": 1}


async def test_a_run_that_temporal_never_heard_of_is_started_by_a_worker(cluster, monkeypatch):
    async def unheard(run_id, queue):
        return False

    monkeypatch.setattr(cluster.mill.cluster.temporal, "wake", unheard)
    monkeypatch.setattr(worker_module, "UNTOLD_AFTER", 0.5)
    await install(cluster.mill, workflow("plain", compute("one", {"x": "1"}), outputs=["x"]))
    assert (await cluster.mill.run("plain")).outputs["x"] == 1


async def test_a_chat_streams_from_a_worker(cluster):
    answer = ask("answer", {"question": "$.get('question')"}, {"message": "$"})
    prompt = {"prompt": {"name": "answer", "instruction": "Answer."}}
    await install(cluster.mill, prompt, workflow("chatting", answer, outputs=["message"]))
    cluster.provider.script(Say("one two three four five six", gap=0.3))
    async with streamed_turn(cluster.ops, "chatting", {"question": "Count."}) as turn:
        pieces = [piece async for piece in turn]
    assert "".join(pieces) == "one two three four five six" and len(pieces) > 1


async def test_a_batch_is_spread_in_shards_and_a_resume_sends_only_what_failed(cluster, outside):
    outside.delay, outside.failing = lambda key: 0.05, {7, 207}
    config = {"from": "[{'n': n} for n in range($.get('rows'))]", "workflow": "row", "concurrency": 16}
    batch = task("batch", "all", config=config, outputs={"result": "$"})
    siblings = task("group", "both", config={"concurrency": 2}, tasks=[probe("beside"), batch])
    row = workflow("row", probe("echo", "$.get('n')"), outputs=["echo"])
    await install(cluster.mill, row, workflow("spreading", siblings, outputs=["result"]))

    run = await cluster.mill.run("spreading", {"rows": 300})
    assert (run.state, run.outputs["result"]["failed"]) == ("warning", 2)
    shards = await cluster.mill.runs.find(RunFilter(parent=run.id))
    assert len(shards) >= 5 and "rows" not in (await cluster.mill.engine.with_values(shards[0])).inputs
    (job,) = await cluster.mill.store.batches.states(run.id)
    assert not await cluster.mill.store.shelf(job).items()
    outside.failing = set()
    run = await cluster.mill.runs.resume(run.id)

    with open(run.outputs["result"]["file"]) as file:
        assert [json.loads(line)["output"]["echo"] for line in file] == list(range(300))
    assert {key: count for key, count in outside.calls.items() if count > 1} == {7: 2, 207: 2}
    assert (run.state, run.usage[0].calls, outside.peak <= 2 * 16 + 1) == ("success", 301, True)


async def test_a_batchs_progress_moves_while_its_shards_are_at_work(cluster, outside):
    outside.hanging = {15, 31, 47, 63, 79}  # one in each shard
    config = {"from": "[{'n': n} for n in range($.get('rows', 81))]", "workflow": "slow-row", "concurrency": 16}
    row = workflow("slow-row", probe("echo", "$.get('n')"))
    await install(cluster.mill, row, workflow("watched", task("batch", "all", config=config)))
    active = await cluster.mill.start("watched")

    async def shows_the_rest():
        return [job["done"] for job in (await cluster.ops.batches.get(active.run.id))["jobs"]] == [76]

    await outside.until_in_flight()
    await until(shows_the_rest)
    assert (await cluster.mill.runs.cancel(active.run.id)).state == "cancelled"


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"FLOWMILL_TEMPORAL": "no port"}, "bad-setting"),
        ({"FLOWMILL_TEMPORAL": "{temporal}/nowhere"}, "unknown-temporal-namespace"),
        ({"FLOWMILL_TEMPORAL": "{provider}"}, "temporal-unavailable"),
        ({"FLOWMILL_VAULT_KEY": ""}, "bad-setting"),
        ({"FLOWMILL_STORE": ""}, "bad-setting"),
    ],
)
async def test_a_wrong_service_is_one_clear_error_at_the_start(cluster, tmp_path, change, code):
    places = {"temporal": cluster.environ["FLOWMILL_TEMPORAL"], "provider": cluster.provider.url.split("/")[2]}
    environ = cluster.environ | {name: value.format(**places) for name, value in change.items()}
    with pytest.raises(FlowmillError) as refusal:
        async with worker(cluster.mill.settings.home, environ):
            pass
    assert refusal.value.code == code
