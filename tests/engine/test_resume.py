import asyncio
import sqlite3

import pytest

from flowmill import Flowmill, FlowmillError, State
from flowmill.stores.runs import RunFilter
from tests.support.definitions import agent, compute, install, task, workflow
from tests.support.probe import probe

THREE = workflow("w", probe("a"), probe("b"), probe("c"), outputs=["a", "b", "c"])


def reopened(mill, **settings):
    return Flowmill(home=mill.settings.home, environ={}, **settings)


async def test_p4_resuming_a_failed_run_repeats_only_the_failed_task(mill, outside):
    await install(mill, THREE)
    outside.failing = {"c"}
    failed = await mill.run("w")
    assert failed.outputs == {
        "workflow-status": "failed",
        "workflow-error": {"message": "task 'c' failed: the service refused c"},
    }

    outside.failing = set()
    resumed = await mill.runs.resume(failed.id)

    assert outside.calls == {"a": 1, "b": 1, "c": 2}
    assert (resumed.id, resumed.state, resumed.error) == (failed.id, State.SUCCESS, None)
    assert resumed.usage == [("test/probe", 9, 6, 0.75, 3)]
    attempts = [(record.path, record.attempt, record.state) for record in await mill.runs.tasks(failed.id)]
    assert attempts == [("a", 1, "success"), ("b", 1, "success"), ("c", 1, "failed"), ("c", 2, "success")]
    assert resumed.outputs == (await mill.run("w")).outputs


async def test_a_paid_result_outlives_a_mistake_in_the_outputs(mill, outside):
    await install(mill, workflow("w", probe("a", outputs={"a": "$['ecko']"}), outputs=["a"]))
    run = await mill.run("w")
    await install(mill, workflow("w", probe("a"), outputs=["a"]))

    pinned = await mill.runs.resume(run.id)
    assert (pinned.state, pinned.revision) == (State.FAILED, 1)
    edited = await mill.runs.resume(run.id, latest=True)

    assert (edited.outputs["a"], edited.revision) == ("a", 2)
    assert outside.calls == {"a": 1}


async def test_fresh_makes_the_failed_task_call_again(mill, outside):
    await install(mill, workflow("w", probe("a"), probe("b", outputs={"b": "$['ecko']"})))
    run = await mill.run("w")

    await mill.runs.resume(run.id, fresh=True)

    assert outside.calls == {"a": 1, "b": 2}


async def test_a_run_keeps_the_revisions_it_started_with(mill, outside):
    def version(number):
        return {"mapping": {"name": "m", "outputs": {"v": str(number)}}}

    use = task("mapping", "m", outputs={"v": "$.get('v')"})
    call = task("workflow", "child", outputs={"child": "$.get('v')"})
    await install(mill, version(1), workflow("child", use, outputs=["v"]))
    await install(mill, workflow("w", probe("a"), use, call, outputs=["v", "child"]))
    outside.failing = {"a"}
    run = await mill.run("w")
    await install(mill, version(2))
    outside.failing = set()

    assert (await mill.runs.resume(run.id)).outputs == {"workflow-status": "executed", "v": 1, "child": 1}
    assert (await mill.run("w")).outputs == {"workflow-status": "executed", "v": 2, "child": 2}


async def test_a_missing_definition_can_be_installed_before_resuming(mill, outside):
    await install(mill, workflow("w", probe("a"), task("workflow", "child", outputs={"b": "$['b']"}), outputs=["b"]))
    run = await mill.run("w")
    assert run.error.code == "unknown-workflow"

    await install(mill, workflow("child", probe("b"), outputs=["b"]))

    assert (await mill.runs.resume(run.id)).outputs["b"] == "b"
    assert outside.calls == {"a": 1, "b": 1}


async def test_resuming_an_agent_redoes_what_ran_on_the_failure_but_pays_for_no_equal_call(mill, outside):
    await install(
        mill,
        workflow("first", probe("early"), probe("flaky"), outputs=["flaky"]),
        workflow("second", probe("fixed"), probe("derived", "f'got {$.(flaky)}'"), outputs=["derived"]),
        workflow("third", probe("gated"), outputs=["gated"]),
        agent(
            "agent",
            {"name": "first", "outputs": {"flaky": "$.get('flaky')", "status": "$.get('workflow-status')"}},
            {"name": "second", "outputs": {"derived": "$.get('derived')"}},
            {"name": "third", "condition": "$.get('status') == 'executed'", "outputs": {"gated": "$.get('gated')"}},
        ),
    )
    outside.failing = {"flaky"}
    run = await mill.run("agent")
    assert (run.state, run.outputs) == (State.FAILED, {"flaky": None, "status": "failed", "derived": "got None"})

    outside.failing = set()
    resumed = await mill.runs.resume(run.id)

    assert resumed.outputs == {"flaky": "flaky", "status": "executed", "derived": "got flaky", "gated": "gated"}
    assert outside.calls == {"early": 1, "flaky": 2, "fixed": 1, "got None": 1, "got flaky": 1, "gated": 1}
    assert resumed.usage[0].calls == 6
    assert len(await mill.runs.find(RunFilter(parent=run.id))) == 3


async def test_nothing_recorded_is_evaluated_again(mill, outside):
    now = "datetime.now()"
    tasks = [compute("t", {"b": now}, inputs={"c": now}), probe("p", "str([$.(a), $.(b), $.(c)])")]
    await install(mill, workflow("w", *tasks, inputs={"a": now}))
    outside.delay = lambda key: 3600
    async with reopened(mill) as other:
        active = await other.start("w")
        await outside.until_in_flight()
    outside.delay = lambda key: 0

    await mill.runs.resume(active.run.id)

    assert list(outside.calls.values()) == [2]


@pytest.mark.one_machine("it locks the SQLite file")
async def test_p5_stranded_runs_all_finish_though_the_store_is_locked_during_recovery(mill, outside):
    await install(mill, THREE)
    outside.hanging = {"b"}
    async with reopened(mill) as other:
        await asyncio.gather(*(other.start("w") for _ in range(250)))
        assert await mill.runs.unfinished() == []
    outside.hanging = set()
    stranded = await mill.runs.unfinished()
    lock = sqlite3.connect(mill.settings.home / "flowmill.db")
    lock.execute("BEGIN IMMEDIATE")
    asyncio.get_running_loop().call_later(0.3, lock.close)

    runs = await asyncio.gather(*(mill.runs.resume(run.id) for run in stranded))

    assert [run.state for run in runs] == [State.SUCCESS] * 250
    assert await mill.runs.unfinished() == []


@pytest.mark.one_machine("it locks the SQLite file")
async def test_a_run_outlived_by_a_store_fault_is_not_failed_but_left_to_resume(mill, outside):
    await install(mill, THREE)
    outside.delay = lambda key: 0.05
    async with reopened(mill, store_patience=0.1) as impatient:
        active = await impatient.start("w")
        await outside.until_in_flight()
        lock = sqlite3.connect(mill.settings.home / "flowmill.db")
        lock.execute("BEGIN IMMEDIATE")
        with pytest.raises(FlowmillError, match="database is locked"):
            await active.result()
        lock.close()
        assert "b" not in outside.calls

        (run,) = await impatient.runs.unfinished()
        assert (await impatient.runs.resume(run.id)).state is State.SUCCESS


async def test_only_one_of_two_processes_resumes_a_run(mill, outside):
    await install(mill, THREE)
    outside.failing = {"c"}
    run = await mill.run("w")
    outside.failing, outside.delay = set(), lambda key: 0.1

    async with reopened(mill) as other:
        results = await asyncio.gather(mill.runs.resume(run.id), other.runs.resume(run.id), return_exceptions=True)

    assert sorted(getattr(result, "code", "resumed") for result in results) == ["resumed", "run-running"]
    assert outside.calls["c"] == 2


async def test_a_run_that_succeeded_is_not_resumed(mill, outside):
    await install(mill, THREE)
    run = await mill.run("w")

    with pytest.raises(FlowmillError, match="had already finished, as success"):
        await mill.runs.resume(run.id[:20])


async def test_a_resumed_agent_reads_and_writes_on_the_corrected_state(mill, outside):
    def document(action, **keys):
        return task("document", action, config={"action": action}, **keys)

    save = document("save", documents={"fetched": "1"})
    count = document("search", filters={"name": "'fetched'"}, outputs={"n": "len($['documents'])"})
    store = document("update", documents={"report": "{'n': $.get('n')}"})
    steps = [{"name": "fetch"}, {"name": "report", "outputs": {"n": "$.get('n')"}}]
    await install(mill, workflow("fetch", probe("a"), save), workflow("report", count, store, outputs=["n"]))
    await install(mill, agent("agent", *steps))
    outside.failing = {"a"}
    run = await mill.run("agent")
    outside.failing = set()

    assert (await mill.runs.resume(run.id)).outputs == {"n": 1}
    assert [found["value"] for found in await mill.documents.search({"name": "report"})] == [{"n": 1}]


@pytest.mark.parametrize("edited", ["list", "inputs", "foreach"])
async def test_latest_takes_in_an_edit_to_what_failed(mill, outside, edited):
    def version(good):
        loop = {"name": "n", "value": "['kept', $.(last)]" if edited != "list" or not good else "['kept', 'good']"}
        first = probe("first", foreach={"value": "[1]"}) if edited == "foreach" and good else probe("first")
        last = "'good'" if good and edited != "list" else "'bad'"
        return workflow("w", first, probe("all", "$.(n)", foreach=loop), inputs={"last": last}, outputs=["all"])

    outside.failing = {"bad"}
    await install(mill, version(False))
    run = await mill.run("w")
    await install(mill, version(True))

    assert (await mill.runs.resume(run.id, latest=True)).outputs["all"] == ["kept", "good"]
    assert outside.calls["kept"] == 1


async def test_a_paid_result_is_kept_though_its_request_held_the_time(mill, outside):
    await install(mill, workflow("w", probe("a", "datetime.now()", outputs={"a": "$['ecko']"})))
    run = await mill.run("w")
    await install(mill, workflow("w", probe("a", "datetime.now()")))

    assert (await mill.runs.resume(run.id, latest=True)).state is State.SUCCESS
    assert outside.calls.total() == 1


async def test_the_idempotency_key_changes_only_with_the_work(mill, outside):
    outside.failing = {"a", "b"}
    await install(mill, workflow("w", probe("p", "'a'")))
    run = await mill.run("w")
    await mill.runs.resume(run.id)
    await install(mill, workflow("w", probe("p", "'b'")))
    await mill.runs.resume(run.id, latest=True)
    await mill.runs.resume(run.id)
    await mill.runs.resume(run.id, fresh=True)

    assert [outside.keys.index(key) for key in outside.keys] == [0, 0, 2, 2, 4]


async def test_a_cut_emoji_in_an_error_is_recorded_like_any_other(mill, outside):
    outside.failing = {"\ud83d"}
    await install(mill, workflow("w", probe("p", "$.get('text')")))

    run = await mill.run("w", {"text": "\ud83d"})

    assert (await mill.runs.get(run.id)).state is State.FAILED


async def test_outputs_too_large_to_store_never_reach_the_state(mill):
    large = compute("t", {"text": "'x' * 2_000_000"}, continue_on_error=True)
    await install(mill, workflow("w", large, outputs={"size": "len($.get('text', ''))"}))

    async with reopened(mill, max_result_mb=1) as strict:
        assert (await strict.run("w")).outputs["size"] == 0


@pytest.mark.parametrize("meanwhile", ["nothing", "another process writes"])
@pytest.mark.one_machine("only SQLite gives a write's result ahead of its commit")
async def test_a_write_that_was_used_ahead_of_a_failed_commit_lands_only_as_it_was_seen(mill, meanwhile):
    put = task(
        "document", "put", config={"action": "update"}, documents={"d": "1"}, outputs={"id": "$['documents'][0]['_id']"}
    )
    await install(mill, workflow("w", put, outputs=["id"]))
    database = mill.store._database
    commit = database._commit

    async def fail_once(batch):
        del database._commit
        database._roll_back()
        if meanwhile != "nothing":
            async with reopened(mill) as other:
                await other.documents.upsert("d", 0)
        return await commit(batch)

    database._commit = fail_once
    active = await mill.start("w")
    if meanwhile != "nothing":
        with pytest.raises(FlowmillError, match="changed the same data"):
            await active.result()
        active = await mill.engine.resume((await mill.runs.unfinished())[0].id)

    run = await active.result()
    assert [(found["_id"], found["value"]) for found in await mill.documents.search()] == [(run.outputs["id"], 1)]
