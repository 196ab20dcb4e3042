import asyncio
from datetime import datetime

import pytest

from flowmill import Flowmill
from flowmill.core.problem import Invalid, Unavailable
from flowmill.formats.flow.base import Context
from flowmill.formats.flow.files import flow_of, read_flow
from flowmill.stores.runs import RunFilter
from flowmill.triggers.outbox import Outbox
from flowmill.triggers.relay import Relay
from tests.support.flows import execution, flow_text, run_flow, save, states, task_run, until

SAY = "tasks: [{id: say, type: core.debug.Return, format: '%s'}]\n"
FROM_TEST = "conditions: [{type: core.condition.ExecutionFlow, namespace: acme, flowId: test}]"


async def listen(mill, properties=FROM_TEST, name="listener", says="{{ trigger.state }}"):
    await save(mill, flow_text(SAY % says + f"triggers: [{{id: t, type: core.trigger.Flow, {properties}}}]", name))


async def said(mill, name="listener"):
    runs = reversed(await mill.runs.find(RunFilter(f"acme/{name}"), 1000))
    return [task_run(await execution(mill, run.id), "say")["outputs"]["value"] for run in runs]


async def relayed(mill, name="listener"):
    async with Relay(mill.services, mill.engine, mill.outbox).working() as relay:
        while mill.engine.active or await relay.pass_on() or mill.engine.active:
            await asyncio.sleep(0.005)
    return await said(mill, name)


async def scheduled(rig, properties, tasks=SAY % '{{ trigger.date | date("MM-dd HH:mm") }}'):
    await save(rig.mill, flow_text(tasks + f"triggers: [{{id: t, type: core.trigger.Schedule, {properties}}}]"))


async def test_a_schedule_gives_its_run_dates_inputs_and_labels(rig):
    says = "{{ trigger.previous }} {{ trigger.date }} {{ trigger.next }} {{ inputs.n + 1 }} {{ labels.by }}"
    properties = "cron: '0 9 * * 7', timezone: Asia/Tokyo, inputs: {n: 1}, labels: {by: '{{ flow.id }}'}"
    await scheduled(rig, properties, "inputs: [{id: n, type: INT}, {id: unset, type: INT}]\n" + SAY % says)
    (listed,) = (await rig.ops.list())["schedules"]
    assert (listed["name"], listed["state"], listed["next"][:16]) == ("acme/test/t", "active", "2030-01-06T00:00")
    async with rig.firing():
        await rig.step(86400, times=6)
    assert await said(rig.mill, "test") == [
        "2029-12-30T09:00:00+09:00 2030-01-06T09:00:00+09:00 2030-01-13T09:00:00+09:00 2 test"
    ]


async def test_a_schedule_may_name_seconds(rig):
    await scheduled(rig, "cron: '*/20 * * * * 0-6', withSeconds: true", SAY % '{{ trigger.date | date("ss") }}')
    async with rig.firing():
        await rig.step(10, times=5)
    assert await said(rig.mill, "test") == ["40", "00", "20"]


async def test_slots_whose_conditions_fail_get_no_run_also_in_a_backfill(rig):
    await scheduled(rig, "cron: '@daily', conditions: [{type: core.condition.WeekendCondition}]")
    async with rig.firing():
        await rig.step(86400, times=6)
        history = [(state, slots) for state, _, _, slots in await rig.history("acme/test")]
        assert history == [("unmet", 3), ("success", 1), ("success", 1), ("unmet", 1)]
        await rig.ops.backfill("acme/test", "2029-12-28", "2029-12-29")
        await rig.step(1, times=2)
    assert await said(rig.mill, "test") == ["01-05 00:00", "01-06 00:00", "12-29 00:00"]


@pytest.mark.parametrize(
    ("properties", "hours"),
    [
        ("", [1, 2, 3]),
        ("recoverMissedSchedules: LAST", [3]),
        ("recoverMissedSchedules: NONE", []),
        ("lateMaximumDelay: PT90M", [2, 3]),
        ("disabled: true", []),
    ],
)
async def test_missed_slots_run_as_the_trigger_says(rig, properties, hours):
    await scheduled(rig, f"cron: '@hourly', {properties}")
    async with rig.firing():
        pass
    rig.clock.add(3 * 3600 + 600)
    async with rig.firing():
        await rig.step(1, times=3)
    assert await said(rig.mill, "test") == [f"01-01 0{hour}:00" for hour in hours]


async def test_stop_after_switches_a_trigger_off_and_toggle_on_again(rig):
    mill = rig.mill
    await scheduled(rig, "cron: '@hourly', stopAfter: [FAILED]", "tasks: [{id: no, type: core.execution.Fail}]\n")
    await mill.run("acme/test")
    await relayed(mill)
    async with rig.firing():
        for _ in range(2):
            await rig.step(3600)
            await relayed(mill)
        assert (len(await rig.runs("acme/test")), (await rig.ops.get("acme/test"))["state"]) == (2, "paused")
        toggle = "tasks: [{id: a, type: core.trigger.Toggle, flowId: test, trigger: %s, enabled: true}]"
        for trigger, state in (("u", "failed"), ("t", "success")):
            assert (await mill.run(await save(mill, flow_text(toggle % trigger, "toggle")))).state == state
        await rig.step(1)
        await rig.step(3600)
    assert len(await rig.runs("acme/test")) == 3


@pytest.mark.parametrize(
    ("condition", "yes", "no"),
    [
        ("DayWeek, dayOfWeek: MONDAY", "2030-01-07T00:30+09:00", "2030-01-06T23:00Z"),
        ("DayWeekInMonth, dayOfWeek: MONDAY, dayInMonth: FIRST", "2030-01-07T00:00Z", "2030-01-14T00:00Z"),
        ("DayWeekInMonth, dayOfWeek: THURSDAY, dayInMonth: LAST", "2030-01-31T00:00Z", "2030-01-24T00:00Z"),
        ("DateTimeBetween, after: 2030-01-01T00:00:00Z", "2030-01-01T00:01Z", "2030-01-01T00:00Z"),
        ("TimeBetween, after: '09:00:00+02:00', before: '10:00:00+02:00'", "2030-01-01T07:30Z", "2030-01-01T09:30Z"),
        ("TimeBetween, after: '22:00', before: '02:00'", "2030-01-01T01:00Z", "2030-01-01T12:00Z"),
        ("PublicHoliday, country: DE, subDivision: BY", "2030-01-06T09:00Z", "2030-01-07T09:00Z"),
        ("Not, conditions: [{type: core.condition.Weekend}]", "2030-01-07T00:00Z", "2030-01-06T00:00Z"),
        ("Weekend, date: '{{ trigger.date | dateAdd(1, \"DAYS\") }}'", "2030-01-04T12:00Z", "2030-01-06T12:00Z"),
    ],
)
async def test_calendar_conditions(mill, condition, yes, no):
    trigger = (
        f"{{id: t, type: core.trigger.Schedule, cron: '@daily', conditions: [{{type: core.condition.{condition}}}]}}"
    )
    (definition,), _ = read_flow(flow_text(SAY + f"triggers: [{trigger}]"), "flow.yml")
    flow = flow_of(definition)
    contexts = [Context(flow, mill.services, {"trigger": {"date": datetime.fromisoformat(at)}}) for at in (yes, no)]
    assert [await flow.triggers[0].conditions[0].holds(context) for context in contexts] == [True, False]


@pytest.mark.parametrize(
    ("properties", "code"),
    [
        ("cron: '61 * * * *'", "bad-cron"),
        ("cron: '@daily', timezone: Europe/Lodnon", "unknown-timezone"),
        ("cron: '@daily', conditions: [{type: core.condition.PublicHoliday, country: XX}]", "bad-value"),
        ("cron: '@daily', conditions: [{type: core.condition.TimeBetween, after: noon}]", "bad-time"),
        ("cron: '@daily', conditions: [{type: core.condition.ExecutionStatus, in: [SUCCESS]}]", "bad-condition"),
    ],
)
async def test_a_bad_trigger_is_refused_at_its_line(rig, properties, code):
    with pytest.raises(Invalid, match=rf"flow.yml:4:.*\[{code}\]"):
        await scheduled(rig, properties)


async def test_a_flow_trigger_outlasts_the_process_and_fires_once_in_any_number(tmp_path, monkeypatch):
    async with Flowmill(tmp_path, environ={}) as mill:
        await listen(mill)
        await run_flow(mill, SAY)
        await listen(mill, name="newer")

    def crash(*_):
        raise Unavailable("store-unavailable", "it stops between the firing and the note of it")

    async with Flowmill(tmp_path, environ={}) as mill:
        with monkeypatch.context() as patch:
            patch.setattr(Outbox, "removing", crash)
            with pytest.raises(Unavailable):
                await relayed(mill)
    async with Flowmill(tmp_path, environ={}) as one, Flowmill(tmp_path, environ={}) as two:
        for run in await one.runs.unfinished():
            await one.runs.resume(run.id)
        await two.run("acme/test")
        await asyncio.gather(relayed(one, "nobody"), relayed(two, "nobody"))
        assert (await said(one), await said(one, "newer")) == (["SUCCESS"] * 2, ["SUCCESS"])
        assert await one.outbox.changes() == []


async def test_flows_that_trigger_each_other_come_to_an_end(mill):
    await listen(mill, "states: [SUCCESS]", "one")
    call = "tasks: [{id: say, type: core.flow.Subflow, namespace: acme, flowId: test, wait: false}]\n"
    await save(mill, flow_text(call + "triggers: [{id: t, type: core.trigger.Flow}]", "two"))
    await run_flow(mill, SAY)
    await relayed(mill)
    names = [run.name for run in await mill.runs.find(RunFilter(children=True))]
    assert [names.count(f"acme/{name}") for name in ("two", "test", "one")] == [2, 3, 3]


async def test_a_sleep_is_no_pause_and_a_restart_ends_anew(mill):
    await listen(mill, f"states: [RUNNING, PAUSED, FAILED], {FROM_TEST}")
    tasks = "tasks: [{id: nap, type: core.flow.Sleep, duration: PT0.3S}, {id: no, type: core.execution.Fail}]"
    await mill.runs.resume((await run_flow(mill, tasks))["id"])
    assert await relayed(mill) == ["RUNNING", "FAILED"] * 2


async def test_a_flow_trigger_reads_the_upstream_run_and_an_error_skips_only_itself(mill):
    conditions = """conditions: [{type: core.condition.ExecutionLabels, labels: {a.b: c}},
        {type: core.condition.ExecutionOutputs, expression: '{{ trigger.outputs.n == 2 }}'}]"""
    await listen(mill, "inputs: {x: '{{ outputs.missing.value }}'}", "broken")
    await listen(mill, conditions, says="{{ trigger.outputs.n }}")
    for label, n in (("c", 1), ("c", 2), ("d", 2)):
        await run_flow(mill, SAY + f"labels: {{a.b: {label}}}\noutputs: [{{id: n, type: INT, value: {n}}}]")
    assert (await relayed(mill), await said(mill, "broken")) == (["2"], [])


@pytest.mark.parametrize(("window", "fired"), [("P3000D", 1), ("PT0.001S", 0)])
async def test_preconditions_must_all_hold_in_one_window_and_then_start_afresh(mill, window, fired):
    flows = "[{namespace: acme, flowId: a}, {namespace: acme, flowId: b}]"
    await listen(mill, f"preconditions: {{id: both, window: {window}, flows: {flows}}}")
    for name in "aabb":
        await mill.run(await save(mill, flow_text(SAY, name)))
        await relayed(mill)
    assert len(await said(mill)) == fired


async def test_the_resume_task_ends_a_pause_only_in_the_flow_that_it_names(mill):
    pause = "tasks: [{id: wait, type: core.flow.Pause, onResume: [{id: n, type: INT}]}]"
    paused = (await mill.start(await save(mill, flow_text(pause, "paused")))).run.id
    await until(mill, paused, ("PAUSED",))
    resume = f"tasks: [{{id: go, type: core.execution.Resume, executionId: '{paused}', %s}}]"
    for properties in ("flowId: other, inputs: {n: 1}", "inputs: {n: x}"):
        assert states(await run_flow(mill, resume % properties)) == [("go", "FAILED")]
    assert states(await run_flow(mill, resume % "inputs: {n: 7}")) == [("go", "SUCCESS")]
    assert task_run(await until(mill, paused), "wait")["outputs"] == {"onResume": {"n": 7}}
