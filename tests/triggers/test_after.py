import time

import pytest

from flowmill import Flowmill
from flowmill.core.problem import Unavailable
from flowmill.triggers.outbox import Outbox
from tests.support.definitions import compute, install, task, workflow
from tests.support.events import ended, events, listed, reacting, relayed
from tests.support.flows import execution, flow_text, save, task_run

LOAD = workflow("load", compute("count", {"n": "6 // $.get('by', 1)"}), outputs=["n"], labels={"team": "a"})
OTHER = workflow("other", compute("count", {"n": "0"}), outputs=["n"])
SAY = "tasks: [{id: say, type: core.debug.Return, format: '%s'}]\n"


async def test_the_end_of_a_run_is_the_event_and_a_new_job_has_no_past(mill):
    await install(mill, LOAD)
    await mill.run("load")
    await install(mill, reacting(after="load"))
    run = await mill.run("load", {"by": 2})
    await mill.run("load", {"by": 0})
    (event,) = await relayed(mill)
    assert (event["run"], event["workflow"], event["state"], event["outputs"]["n"]) == (run.id, "load", "success", 3)
    assert ((view := await listed(mill))["trigger"], view["last"]["state"]) == ("after", "success")


async def test_a_job_still_hears_of_runs_once_the_clock_is_set_back(mill, monkeypatch):
    await install(mill, LOAD, reacting(after="load"))
    monkeypatch.setattr(time, "time", lambda real=time.time: real() - 600)
    run = await mill.run("load")
    assert [event["run"] for event in await relayed(mill)] == [run.id]


@pytest.mark.parametrize(
    ("job", "counts"),
    [
        ({"after": ["load", "other"]}, [6, 3, 0]),
        ({"after": ["load"], "states": ["failed"]}, [None]),
        ({"after": {"workflows": ["load", "other"], "labels": {"team": "a"}}}, [6, 3]),
        ({"after": {"workflows": ["load"], "outputs": {"n": 3}}}, [3]),
        ({"after": "load", "condition": "$['outputs']['n'] > 5"}, [6]),
        ({"after": "load", "start": "2100-01-01"}, []),
    ],
)
async def test_a_job_picks_among_runs(mill, job, counts):
    await install(mill, LOAD, OTHER, reacting(**job))
    for name, by in (("load", 1), ("load", 2), ("load", 0), ("other", 1)):
        await mill.run(name, {"by": by})
    assert [event["outputs"].get("n") for event in await relayed(mill)] == counts


async def test_a_window_waits_for_each_workflow_and_then_starts_afresh(mill, monkeypatch):
    await install(mill, LOAD, OTHER, reacting(after=["load", "other"], window="1h"))
    await mill.run("load")
    later = time.time() + 3700
    monkeypatch.setattr("flowmill.triggers.outbox.time.time", lambda: later)
    await mill.run("other")
    assert await relayed(mill) == []
    await mill.run("load", {"by": 2})
    await mill.run("other")
    (event,) = await relayed(mill)
    assert {name: each["outputs"]["n"] for name, each in event["runs"].items()} == {"load": 3, "other": 0}


async def test_workflows_that_follow_or_start_each_other_come_to_an_end(mill):
    await install(mill, reacting(name="ping", after="pong"), reacting(name="pong", after="ping"), OTHER)
    await install(mill, reacting(task("workflow", "other", config={"wait": False}), after="other"))
    await mill.run("ping")
    await mill.run("other")
    assert [len(await relayed(mill, name)) for name in ("ping", "pong", "react", "other")] == [1, 1, 1, 2]


async def test_each_format_follows_the_other(mill):
    named = "conditions: [{type: core.condition.ExecutionFlow, namespace: default, flowId: load}]"
    await save(
        mill,
        flow_text(SAY % "{{ trigger.outputs.n }}" + f"triggers: [{{id: t, type: core.trigger.Flow, {named}}}]", "one"),
    )
    await save(mill, flow_text(SAY % "" + "triggers: [{id: t, type: core.trigger.Flow}]", "any"))
    await install(mill, LOAD, reacting(after="acme/one"))
    await mill.run("load")
    assert [event["workflow"] for event in await relayed(mill)] == ["acme/one"]
    (run,) = await ended(mill, "acme/one")
    assert task_run(await execution(mill, run.id), "say")["outputs"]["value"] == "6"
    assert len(await ended(mill, "acme/any")) == 1  # for the flow, and for neither workflow


async def test_a_run_that_ended_with_no_server_triggers_once_though_the_server_crashes(tmp_path, monkeypatch):
    def crash(*_):
        raise Unavailable("store-unavailable", "gone")

    async with Flowmill(tmp_path / "home", environ={}) as mill:
        await install(mill, LOAD, reacting(after="load"))
        await mill.run("load")
    async with Flowmill(tmp_path / "home", environ={}) as mill:
        with monkeypatch.context() as patch, pytest.raises(Unavailable):
            patch.setattr(Outbox, "removing", crash)
            await relayed(mill)
        assert len(await events(mill)) == 1
    async with Flowmill(tmp_path / "home", environ={}) as mill:
        assert (len(await relayed(mill)), await mill.outbox.changes()) == (1, [])


async def test_runs_that_nobody_follows_write_no_note(mill):
    await install(mill, LOAD, OTHER, reacting(after="load"))
    await mill.run("other")
    run = await mill.run("load")
    assert [change.run for change in await mill.outbox.changes()] == [run.id]


async def test_a_broken_job_leaves_a_failed_run_and_holds_up_no_other(mill):
    await install(mill, LOAD, reacting(name="lost", after="load", target="gone"), reacting(after="load"))
    await mill.run("load")
    assert len(await relayed(mill)) == 1
    assert [run.error.code for run in await ended(mill, "gone")] == ["unknown-workflow"]
