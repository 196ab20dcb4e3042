"""The keys of a whole workflow, and waits."""

import asyncio
import os
from datetime import timedelta

import pytest

from flowmill import Flowmill
from flowmill.app.chat_source import find_source
from flowmill.app.operations import Operations
from flowmill.core.problem import FlowmillError
from flowmill.core.run import State
from flowmill.stores.runs import RunFilter
from tests.support.control import fail, group, ran, wait, waits
from tests.support.definitions import ask, compute, install, task, workflow
from tests.support.probe import probe

COUNT = compute("count", {"mark": "$.(mark) + 1"})
SLEEPERS = int(os.environ.get("FLOWMILL_TEST_SLEEPERS", "200"))


async def test_context_lies_under_the_payload_and_inputs_see_both(tmp_path):
    namespaces = {"shop": {"context": {"a": 1, "b": 1, "c": 1, "d": 1}}, "shop.eu": {"context": {"b": 2}}}
    async with Flowmill(home=tmp_path / "home", environ={}, namespaces=namespaces) as mill:
        keys = {"namespace": "shop.eu", "context": {"c": 3}, "inputs": {"c": "$.get('c')"}, "labels": {"team": "x"}}
        run = await ran(mill, compute("a", {}), given={"d": 4}, **keys)
        assert run.outputs["state"] == {"a": 1, "b": 2, "c": 3, "d": 4}
        runs = Operations(mill).runs
        assert len((await runs.list(labels={"namespace": "shop.eu", "team": "x"}))["runs"]) == 1
        assert (await runs.list(labels={"team": "y"}))["runs"] == []


async def test_a_workflow_that_is_off_or_given_bad_inputs_leaves_no_run(mill):
    schema = {"inputs": {"required": ["n"], "properties": {"n": {"type": "integer"}, "m": {"default": 5}}}}
    with pytest.raises(FlowmillError, match="workflow-disabled"):
        await ran(mill, compute("a", {}), enabled=False)
    with pytest.raises(FlowmillError, match=r"(?s)integer.*bad-input"):
        await ran(mill, compute("a", {}), schema=schema, given={"n": "one"})
    assert await mill.runs.find() == []
    assert (await mill.run("main", {"n": 1})).outputs["state"] == {"n": 1, "m": 5}


async def test_a_secret_input_is_masked_wherever_it_is_shown(mill):
    schema = {"inputs": {"properties": {"pin": {"type": "string", "format": "secret"}}}}
    say = task("log", "say", config={"message": "f'it is {$.(pin)}'"})
    run = await ran(mill, say, schema=schema, given={"pin": "open-sesame-123"})
    assert "sesame" not in repr([await mill.runs.get(run.id), await mill.runs.logs(run.id)])


async def test_keep_is_saved_only_by_a_run_that_succeeds_and_no_caller_sets_it(mill):
    schema = {"outputs": {"properties": {"state": {"not": {"required": ["bad"]}}}}}
    keys = {"keep": {"mark": 0, "other": "x"}, "schema": schema, "inputs": {"from": "$.get('mark')"}}
    await ran(mill, COUNT, fail("f", condition="$.get('fail')"), **keys)
    assert (await mill.run("main", {"fail": True})).state == "failed"
    assert (await mill.run("main", {"bad": True})).error.code == "bad-output"
    assert (await mill.run("main", {"mark": 100})).outputs["state"] == {"from": 1, "mark": 2, "other": "x"}
    runs = Operations(mill).runs
    assert await runs.reset_kept("main", keys=["other"]) == {"mark": 2, "other": "x"}
    assert await runs.reset_kept("main") == {"mark": 0, "other": "x"}


async def test_runs_that_keep_go_one_at_a_time_and_an_old_one_undoes_no_newer(mill, outside):
    outside.failing.add("call")
    old = await ran(mill, COUNT, probe("call"), keep={"mark": 0})
    outside.failing.clear()
    await asyncio.gather(*(mill.run("main") for _ in range(5)))
    assert (await mill.runs.resume(old.id)).state == "warning"
    assert await Operations(mill).runs.kept("main") == {"mark": 5}


@pytest.mark.parametrize(("excess", "state"), [("queue", "success"), ("cancel", "cancelled"), ("fail", "failed")])
async def test_runs_over_the_limit_for_their_key_queue_or_end(mill, excess, state):
    limit = {"limit": 2, "excess": excess, "key": "$.get('shop')"}
    await install(mill, workflow("main", wait("hold", {"resume": {}}, condition="$.get('hold')"), concurrency=limit))
    holding = [await mill.start("main", {"shop": "a", "hold": True}) for _ in range(2)]
    for active in holding:
        await waits(mill, active.run.id)
    third = await mill.start("main", {"shop": "a"})
    assert (await mill.run("main", {"shop": "b"})).state == "success"
    assert third.run.started is None
    if excess == "queue":
        await Operations(mill).runs.answer(holding[0].run.id, {})
    assert (await third.result()).state == state


async def test_the_run_knows_its_number_its_zone_and_when_the_last_one_started(mill):
    first = await ran(mill, compute("a", {}))
    keys = {"timezone": "Asia/Tokyo", "inputs": {"n": "$.run['number']"}}
    await ran(mill, compute("look", {"run": "$.run"}), **keys)
    state = (await mill.run("main")).outputs["state"]
    run = state["run"]
    assert (state["n"], run["number"], run["task"], run["event"], run["index"]) == (3, 3, "look", None, None)
    assert first.started < run["previous-start"].timestamp() < run["started"].timestamp()
    assert run["started"].utcoffset() == timedelta(hours=9)


async def test_holidays_go_by_country_and_region(mill):
    days = "[$.holiday('2030-01-06', c) for c in ('DE', 'de-by')] + [$.holiday(datetime(2030, 7, 4, 9), 'US')]"
    assert (await ran(mill, compute("a", {"days": days}))).outputs["state"]["days"] == [False, True, True]
    assert "ISO code" in (await ran(mill, compute("a", {"x": "$.holiday('2030-01-01', 'Narnia')"}))).error.cause


async def test_defaults_lie_under_a_tasks_own_keys_and_the_projects_under_the_workflows(tmp_path, outside):
    (tmp_path / "project").mkdir()
    settings = "defaults:\n  probe: {retry: {attempts: 4, delay: 0}, continue_on_error: true}\n"
    (tmp_path / "project/flowmill.yml").write_text(settings)
    outside.failing.update("abc", ["handler"])
    async with Flowmill(tmp_path / "home", tmp_path / "project", {}) as mill:
        tasks = group("g", probe("a")), probe("b", retry={"attempts": 3}, errors=[]), probe("c", retry=None, errors=[])
        run = await ran(mill, *tasks, defaults={"probe": {"retry": {"attempts": 2}, "errors": [probe("handler")]}})
    assert (run.state, outside.calls) == ("warning", {"a": 2, "handler": 2, "b": 3, "c": 1})


async def test_a_loop_reads_the_rows_of_a_file_that_the_definition_names_and_not_one_that_a_caller_does(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/shops.csv").write_bytes(b"\xef\xbb\xbfname;city\r\nMill;York\r\nKiln;Bath\r\n")
    async with Flowmill(tmp_path / "home", tmp_path / "project", {}) as mill:

        async def cities(value, **keys):
            each = compute("each", {"cities": "$.(item)['city']"}, foreach={"value": value})
            run = await ran(mill, each, given={"path": "shops.csv"}, **keys)
            return run.error.code if run.error else run.outputs["state"]["cities"]

        assert await cities("shops.csv") == await cities("f'{$.(path)}'") == ["York", "Bath"]
        assert await cities("$.(path)") == "not-a-list"
        declared = {"inputs": {"properties": {"path": {"format": "file"}}}}
        assert await cities("$.(path)", schema=declared) == ["York", "Bath"]


async def test_an_answer_is_checked_reaches_a_child_and_is_not_asked_for_twice(mill):
    question = {"resume": {"required": ["ok"], "properties": {"ok": {"type": "boolean"}}}, "message": "Ship it?"}
    await install(mill, workflow("child", wait("approve", question, outputs={"ok": "$['typo']"}), outputs=["ok"]))
    await install(mill, workflow("main", task("workflow", "child", outputs={"ok": "$['ok']"}), outputs=["ok"]))
    active, runs = await mill.start("main"), Operations(mill).runs
    [asked] = await waits(mill, active.run.id)
    assert (asked["task"], asked["reason"], asked["message"]) == ("child/approve", "answer", "Ship it?")
    with pytest.raises(FlowmillError, match="bad-answer"):
        await runs.answer(active.run.id, {"ok": "yes"})
    await runs.answer(active.run.id, {"ok": True})
    with pytest.raises(FlowmillError, match=r"no-question|already-answered"):  # by how far the child has got
        await runs.answer(active.run.id, {"ok": False})
    assert (await active.result()).state == "failed"
    await install(mill, workflow("child", wait("approve", question, outputs={"ok": "$['ok']"}), outputs=["ok"]))
    assert (await mill.runs.resume(active.run.id, latest=True)).outputs["ok"] is True


async def test_of_several_questions_one_must_be_named_and_one_may_lapse(mill):
    sides = [wait(name, {"resume": True}, outputs={name: "$"}) for name in "ab"]
    lapsing = wait("c", {"resume": {}, "for": "10ms"}, outputs={"c": "$"})
    await install(mill, workflow("main", group("g", *sides, config={"concurrency": 2}), lapsing, outputs="abc"))
    active, runs = await mill.start("main"), Operations(mill).runs
    await waits(mill, active.run.id, 2)
    with pytest.raises(FlowmillError, match="g/a, g/b"):
        await runs.answer(active.run.id, {})
    await runs.answer(active.run.id, {"n": 2}, task="b")
    await runs.answer(active.run.id, {"n": 1})
    assert [(await active.result()).outputs[key] for key in "abc"] == [{"n": 1}, {"n": 2}, {}]


@pytest.mark.one_machine("it inspects the process's own gate")
async def test_sleeping_runs_hold_no_place_and_survive_a_restart(tmp_path):
    async def asleep(mill):
        while await mill.store.runs.count(RunFilter(state=State.PAUSED)) < SLEEPERS or mill.engine.gate.queued:
            await asyncio.sleep(0.02)
        assert (await mill.run("quick")).state == "success"
        assert (mill.engine.gate.running, len(mill.engine.active)) == (0, SLEEPERS)

    async with Flowmill(home=tmp_path / "home", environ={}, max_runs=20) as mill:
        await install(mill, workflow("main", wait("nap", {"for": "$.(for)"})), workflow("quick", compute("a", {})))
        started = await asyncio.gather(*(mill.start("main", {"for": "1h"}) for _ in range(SLEEPERS)))
        await asleep(mill)
        before = await waits(mill, last := started[-1].run.id)
        short = await mill.start("main", {"for": "0.3s"})
        await waits(mill, short.run.id)
    async with Flowmill(home=tmp_path / "home", environ={}, max_runs=20) as mill:
        resumed = await asyncio.gather(*(mill.engine.resume(run.id) for run in await mill.runs.unfinished()))
        assert all(run.state == "success" for run in [await each.result() for each in resumed[SLEEPERS:]])
        await asleep(mill)
        assert await waits(mill, last) == before
        assert (await mill.runs.get(short.run.id)).state == "success"


@pytest.mark.parametrize(
    ("task_keys", "keys", "streams"),
    [
        ({"timeout": 30}, {"labels": {"a": "b"}}, True),
        ({"retry": {}}, {}, False),
        ({}, {"retry": {}}, False),
        ({"next": "$.get('to')"}, {}, False),
        ({"until": "$.get('response')"}, {}, False),
        ({"enabled": False}, {}, False),
    ],
)
async def test_a_chat_streams_no_reply_that_may_be_taken_back(mill, task_keys, keys, streams):
    reply = ask("reply", {"q": "$.get('messages')"}, {"response": "$"}, **task_keys)
    await install(mill, {"prompt": {"name": "reply", "instruction": "Reply."}})
    await install(mill, workflow("main", reply, outputs=["response"], **keys))
    assert bool(await find_source(mill.catalog, await mill.catalog.plan(None, "main"))) == streams
