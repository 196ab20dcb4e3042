import pytest
import yaml

from flowmill.core.problem import FlowmillError
from tests.support.definitions import agent, install
from tests.support.probe import probe
from tests.support.schedules import ticking

STEP = {"name": "step", "outputs": {key: f"$.get('{key}')" for key in ("slot", "version")}}
MINUTELY = {"name": "job", "cron": "* * * * *"}


async def states(rig):
    return {each["name"]: each["state"] for each in (await rig.ops.list())["schedules"] if each["kind"] == "agent"}


async def test_only_active_agents_fire(rig):
    often = {"config-frequency": 1}
    agents = {
        "unsaid": agent("unsaid", STEP, context=often),
        "inner": agent("inner", STEP, context=often | {"status": "active"}),
        "outer": agent("outer", STEP, status="inactive", context=often | {"status": "active"}),
    }
    await install(rig.mill, ticking(name="step", enabled=False), *agents.values())
    async with rig.firing():
        await rig.step(60)
    assert [len(await rig.runs(name)) for name in agents] == [0, 1, 0]


async def test_p26_an_agent_that_was_switched_on_stays_on_and_runs_what_was_imported_last(rig, tmp_path):
    async def import_version(version):
        folder = tmp_path / "template"
        folder.mkdir(exist_ok=True)
        listed = [{"type": "workflow", "path": "step.yml"}, {"type": "agent", "path": "agent.yml"}]
        files = {
            "_install.yml": {"setup": {"title": "Ticks", "value": "ticks"}, "datasets": listed},
            "step.yml": ticking(name="step", version=version, enabled=False),
            "agent.yml": agent("tick", STEP, description=f"v{version}", status="inactive", jobs=[MINUTELY]),
        }
        for name, content in files.items():
            (folder / name).write_text(yaml.dump(content))
        await rig.mill.install(folder)

    await import_version(1)
    async with rig.firing():
        await rig.ops.resume("tick")
        await rig.step(30)
        await import_version(2)
        await import_version(2)
        await rig.step(60)
    async with rig.firing():
        await rig.step(60)
    ran = [(run.outputs["slot"][11:16], run.outputs["version"], run.revision) for run in await rig.runs()]
    assert ran == [("00:01", 1, 1), ("00:02", 2, 2), ("00:03", 2, 2)]
    assert await states(rig) == {"tick/job": "active"}


async def test_a_paused_agent_stays_paused_whatever_jobs_an_install_brings(rig):
    await install(rig.mill, agent("tick", STEP, status="active", jobs=[MINUTELY]))
    await rig.ops.pause("tick")
    await install(rig.mill, agent("tick", STEP, status="active", jobs=[MINUTELY | {"name": "renamed"}]))
    async with rig.firing():
        await rig.step(60)
    assert (await states(rig), await rig.runs()) == ({"tick/renamed": "paused"}, [])


async def test_a_resume_does_not_overrule_a_later_edit(rig):
    await install(rig.mill, ticking(name="step"), agent("tick", STEP, status="active", jobs=[MINUTELY]))
    await rig.ops.pause("tick")
    await rig.ops.resume("tick")
    await install(rig.mill, agent("tick", STEP, status="inactive", jobs=[MINUTELY]))
    assert await states(rig) == {"tick/job": "inactive"}


async def test_a_disabled_job_is_switched_on_only_by_its_own_name(rig):
    await install(rig.mill, agent("tick", STEP, jobs=[MINUTELY, MINUTELY | {"name": "off", "enabled": False}]))
    await rig.ops.resume("tick")
    assert await states(rig) == {"tick/job": "active", "tick/off": "disabled"}
    await rig.ops.resume("tick/off")
    await rig.ops.pause("tick/job")
    assert await states(rig) == {"tick/job": "paused", "tick/off": "active"}


async def test_an_archived_definition_stops_firing(rig):
    await install(rig.mill, ticking())
    async with rig.firing():
        await rig.mill.store.commit(rig.mill.store.definitions.archiving([("workflow", "tick")]))
        await rig.step(60)
    assert (await rig.runs(), (await rig.ops.list())["schedules"]) == ([], [])


async def test_a_backfill_waits_for_a_server_and_runs_each_slot_once_in_order(rig, outside):
    await install(rig.mill, ticking(probe("call", key="$.run.get('id')"), cron="0 */6 * * *", overlap=True))
    outside.delay = lambda key: 0.005
    first = await rig.ops.backfill("tick", "2029-12-31", "2029-12-31")
    async with rig.firing():
        again = await rig.ops.backfill("tick", "2029-12-31T12:00", "2035-01-01")
        await rig.settle()
    assert [(each["slots"], each["new"], each["firing"]) for each in (first, again)] == [(4, 4, False), (3, 1, True)]
    assert await rig.slots() == ["00:00", "06:00", "12:00", "18:00", "00:00"]
    assert (outside.peak, (await rig.ops.get("tick"))["backfill"]) == (1, 0)


async def test_a_backfill_outlasts_a_restart_holds_up_a_slot_and_is_called_off_by_a_pause(rig, outside):
    await install(rig.mill, ticking(probe("slow")))
    outside.hanging.add("slow")
    rig.clock.add(20)
    await rig.ops.backfill("tick", "2029-12-31T23:51")
    async with rig.firing():
        await rig.step(10)
    async with rig.firing():
        assert await rig.history() == [("running", "23:51", "23:51", 1), ("waiting", "00:01", "00:01", 1)]
        assert (await rig.ops.get("tick"))["backfill"] == 9
        await rig.ops.pause("tick")
        await rig.mill.engine.cancel((await rig.runs())[0].id)
        await rig.settle()
    assert (len(await rig.runs()), (await rig.ops.get("tick"))["backfill"]) == (1, 0)


@pytest.mark.parametrize(
    ("name", "start", "code"),
    [
        ("workflow:tick", "1970-01-01", "backfill-too-large"),
        ("workflow:tick", "2031-01-01", "bad-range"),
        ("workflow:tick/job", "yesterday", "bad-time"),
        ("tock", "2029-12-31", "unknown-schedule"),
        ("tick", "2029-12-31", "ambiguous-schedule"),
    ],
)
async def test_a_bad_backfill_is_refused(rig, name, start, code):
    await install(rig.mill, ticking(), agent("tick", STEP, jobs=[MINUTELY]))
    with pytest.raises(FlowmillError) as refused:
        await rig.ops.backfill(name, start)
    assert (refused.value.code, bool(refused.value.problem.fix)) == (code, True)
