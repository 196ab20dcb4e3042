"""`finally`, `listeners` and `afterExecution`."""

import pytest

from tests.support.flows import execution, flow_text, run_flow, save, states, task_run, until

FLOW = """
    inputs: [{id: fails, type: STRING}]
    tasks: [{id: work, type: core.execution.Fail, condition: "{{ inputs.fails == 'work' }}"}]
    errors: [{id: handle, type: core.debug.Return}]
    finally: [{id: tidy, type: core.execution.Fail, condition: "{{ inputs.fails == 'tidy' }}"}]
    listeners:
      - conditions: [{type: core.condition.ExecutionStatus, in: [FAILED]}]
        tasks: [{id: alarm, type: core.execution.Fail}]
    afterExecution:
      - {id: tell, type: core.debug.Return, format: "{{ execution.state }} {{ execution.outputs.x ?? '-' }}"}
      - {id: spoil, type: core.execution.Fail}
    outputs: [{id: x, value: made}]
"""


@pytest.mark.parametrize(
    ("fails", "ran", "told"),
    [
        ("none", "work tidy tell spoil", "SUCCESS made"),
        ("work", "work handle tidy alarm tell spoil", "FAILED -"),
        ("tidy", "work tidy alarm tell spoil", "FAILED made"),
    ],
)
async def test_finally_counts_towards_the_state_and_what_follows_it_does_not(mill, fails, ran, told):
    found = await run_flow(mill, FLOW, {"fails": fails})

    assert [name for name, _ in states(found)] == ran.split()
    assert (found["state"]["current"], task_run(found, "tell")["outputs"]["value"]) == (told.split()[0], told)
    assert not any("parentTaskRunId" in each for each in found["taskRunList"])


@pytest.mark.parametrize(
    ("keys", "inner", "state"),
    [
        ("type: core.flow.Sequential, timeout: PT0.02S", "core.flow.Sleep, duration: PT1H", "FAILED"),
        ("type: core.flow.ForEach, values: [p]", "core.debug.Return", "SUCCESS"),
        ("type: core.flow.AllowFailure", "core.execution.Fail", "WARNING"),
    ],
)
async def test_a_container_tidies_up_however_it_ends(mill, keys, inner, state):
    tidy = "finally: [{id: tidy, type: core.debug.Return}]"
    found = await run_flow(mill, f"tasks: [{{id: box, {keys}, tasks: [{{id: a, type: {inner}}}], {tidy}}}]")

    assert (states(found)[0], states(found)[2:]) == (("box", state), [("tidy", "SUCCESS")])
    assert task_run(found, "tidy")["parentTaskRunId"] == task_run(found, "box")["id"]


async def test_a_restart_tidies_up_again_and_keeps_finished_work(mill):
    body = """
        tasks: [{id: work, type: core.debug.Return, format: "{{ uuid() }}"}]
        finally:
          - {id: count, type: core.kv.Set, key: n, value: "{{ (kv('n') ?? 0) + 1 }}"}
          - {id: check, type: core.execution.Fail, condition: "{{ kv('n') == 1 }}"}
    """
    first = await run_flow(mill, body)
    await mill.runs.resume(first["id"])
    second = await execution(mill, first["id"])

    assert first["state"]["current"] == "FAILED"
    assert states(second) == [("work", "SUCCESS"), ("count", "SUCCESS"), ("check", "SUCCESS")]
    assert task_run(second, "work") == task_run(first, "work")


async def test_a_kill_stops_everything(mill):
    body = "tasks: [{id: wait, type: core.flow.Pause}]\nfinally: [{id: tidy, type: core.debug.Return}]"
    run_id = (await mill.start(await save(mill, flow_text(body)), kind="flow")).run.id
    await until(mill, run_id, ["PAUSED"])
    await mill.runs.cancel(run_id)

    assert states(await execution(mill, run_id)) == [("wait", "KILLED")]


async def test_a_flow_that_runs_out_of_time_tidies_up(mill):
    body = """
        timeout: PT0.02S
        tasks: [{id: wait, type: core.flow.Sleep, duration: PT1H}]
        finally: [{id: tidy, type: core.debug.Return}]
    """
    found = await run_flow(mill, body)

    assert (found["state"]["current"], states(found)) == ("FAILED", [("wait", "KILLED"), ("tidy", "SUCCESS")])
