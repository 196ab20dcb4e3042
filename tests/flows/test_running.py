"""The rules of a flow's run that the conformance cases leave out."""

import pytest

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.problem import FlowmillError
from flowmill.stores.runs import RunFilter
from tests.support.flows import execution, flow_text, run_flow, save, states, task_run, until


@pytest.mark.parametrize(
    ("declared", "given", "value"),
    [
        ("type: BOOLEAN", "True", True),
        ("type: STRING", 7, "7"),
        ("type: INT, defaults: 3", "", 3),
        ("type: DATETIME", "2025-01-01T02:00:00+02:00", "2025-01-01T00:00:00Z"),
        ("type: DURATION", "pt90s", "PT1M30S"),
        ("type: MULTISELECT, values: [a, b]", '["b"]', ["b"]),
        ("type: ARRAY, itemType: FLOAT", [1, "2.5"], [1.0, 2.5]),
        ("type: EMAIL, required: false", None, None),
    ],
)
async def test_an_input_is_read_by_its_type(mill, declared, given, value):
    body = f"inputs:\n  - {{id: x, {declared}}}\ntasks:\n  - {{id: a, type: core.debug.Return}}"

    assert (await run_flow(mill, body, {"x": given}))["inputs"] == {"x": value}


@pytest.mark.parametrize(
    ("declared", "given"),
    [("type: INT", "1.5"), ("type: FLOAT", "nan"), ("type: BOOLEAN", "maybe"), ("type: FILE", "nowhere.csv")],
)
async def test_a_bad_input_makes_no_run(mill, declared, given):
    body = f"inputs:\n  - {{id: x, {declared}}}\ntasks:\n  - {{id: a, type: core.debug.Return}}"

    with pytest.raises(FlowmillError, match="the input 'x'"):
        await run_flow(mill, body, {"x": given})
    assert await mill.runs.find() == []


async def test_a_secret_input_is_in_no_log_view_or_stored_entry(mill):
    body = (
        "inputs:\n  - {id: key, type: SECRET}\ntasks:\n  - {id: a, type: core.log.Log, message: 'is {{ inputs.key }}'}"
    )
    run_id = (await run_flow(mill, body, {"key": "open-sesame"}))["id"]

    assert [line.message for line in await mill.runs.logs(run_id)] == ["is ***"]
    assert (await mill.runs.get(run_id)).inputs == {"key": "***"}
    assert b"open-sesame" not in b"".join(await mill.store.runs.entries(run_id))


async def test_errors_run_innermost_first_once_the_inherited_retries_are_spent(mill):
    body = """
        retry: {type: constant, interval: PT0.01S, maxAttempt: 2}
        tasks:
          - id: group
            type: core.flow.Sequential
            tasks:
              - {id: fine, type: core.debug.Return}
              - {id: broken, type: core.execution.Assert, conditions: ["{{ 1 == 1 }}", "{{ 1 == 2 }}"]}
            errors:
              - {id: inner, type: core.debug.Return, format: "{{ tasks.broken.state }}"}
        errors:
          - {id: outer, type: core.debug.Return}
    """
    found = await run_flow(mill, body)

    attempts = {each["taskId"]: len(each["attempts"]) for each in found["taskRunList"]}
    assert [*attempts.items()] == [("group", 1), ("fine", 1), ("broken", 2), ("inner", 1), ("outer", 1)]
    assert (found["state"]["current"], task_run(found, "inner")["outputs"]) == ("FAILED", {"value": "FAILED"})


async def test_a_dag_waits_through_a_disabled_task(mill):
    body = """
        tasks:
          - id: dag
            type: core.flow.Dag
            tasks:
              - {task: {id: last, type: core.debug.Return, format: "{{ tasks.first.state }}"}, dependsOn: [gone]}
              - {task: {id: gone, type: core.execution.Fail, disabled: true}, dependsOn: [first]}
              - {task: {id: first, type: core.flow.Sleep, duration: PT0.02S}}
    """

    assert task_run(await run_flow(mill, body), "last")["outputs"] == {"value": "SUCCESS"}


async def test_a_false_run_if_skips_a_container_and_a_loop_drops_repeats(mill):
    body = """
        tasks:
          - {id: no, type: core.flow.Parallel, runIf: "{{ 0 }}", tasks: [{id: never, type: core.execution.Fail}]}
          - id: each
            type: core.flow.ForEach
            values: [1, {k: "{{ flow.id }}"}, 1]
            tasks:
              - id: made
                type: core.templating.TemplatedTask
                spec: "type: core.debug.Return\\nformat: at {{ taskrun.iteration }}"
        outputs:
          - {id: made, type: JSON, value: "{{ outputs.made }}"}
    """
    found = await run_flow(mill, body)

    assert states(found)[:2] == [("no", "SKIPPED"), ("each", "SUCCESS")]
    assert found["outputs"] == {"made": {"1": {"value": "at 0"}, '{"k":"test"}': {"value": "at 1"}}}


@pytest.mark.parametrize(("behavior", "state"), [("FAIL", "FAILED"), ("CANCEL", "CANCELLED"), ("NONE", "SUCCESS")])
async def test_a_run_past_its_max_duration_is_labelled_and_stopped(mill, behavior, state):
    body = f"""
        sla:
          - {{id: quick, type: MAX_DURATION, duration: PT0.05S, behavior: {behavior}, labels: {{late: yes}}}}
        tasks:
          - {{id: nap, type: core.flow.Sleep, duration: {"PT0.1S" if behavior == "NONE" else "PT1M"}}}
    """
    found = await run_flow(mill, body)

    assert found["state"]["current"] == state
    assert {"key": "late", "value": "yes"} in found["labels"]


async def test_a_sleeping_run_is_running_and_a_cancelled_one_killed(mill):
    active = await mill.start(await save(mill, flow_text("tasks:\n- {id: a, type: core.flow.Sleep, duration: PT1M}")))
    await until(mill, active.run.id, ("RUNNING",))
    await mill.runs.cancel(active.run.id)
    found = await execution(mill, active.run.id)

    assert [change["state"] for change in found["state"]["histories"]] == ["CREATED", "RUNNING", "KILLED"]
    assert states(found) == [("a", "KILLED")]


async def test_a_subflow_gives_the_outputs_of_the_revision_named(mill):
    child = "tasks:\n- {id: a, type: core.debug.Return}\noutputs:\n- {id: n, type: INT, value: %d}"
    for number in (1, 2):
        await save(mill, flow_text(child % number, "child"))
    call = "type: core.flow.Subflow, namespace: acme, flowId: child"
    found = await run_flow(mill, f"tasks:\n- {{id: old, {call}, revision: 1}}\n- {{id: new, {call}}}")

    assert [task_run(found, name)["outputs"]["outputs"] for name in ("old", "new")] == [{"n": 1}, {"n": 2}]


async def test_a_restart_runs_only_the_batches_that_failed(mill):
    child = """
        inputs: [{id: part, type: FILE}]
        tasks:
          - id: check
            type: core.execution.Fail
            condition: "{{ read(inputs.part) contains 'b' and taskrun.attemptsCount == 0 }}"
        outputs: [{id: text, value: "{{ read(inputs.part) | trim }}"}]
    """
    body = """
        inputs: [{id: file, type: FILE}]
        tasks:
          - id: each
            type: core.flow.ForEachItem
            items: "{{ inputs.file }}"
            namespace: acme
            flowId: child
            inputs: {part: "{{ taskrun.items }}"}
        outputs: [{id: all, value: "{{ read(outputs.each_merge.subflowOutputs) }}"}]
    """
    await save(mill, flow_text(child, "child"))
    found = await run_flow(mill, body, {"file": b"a\nb\nc\n"})
    assert task_run(found, "each_items")["outputs"]["iterations"] == {"SUCCESS": 2, "FAILED": 1}

    run = await mill.runs.resume(found["id"])

    assert run.outputs["all"].split() == ['{text:"a"}', '{text:"b"}', '{text:"c"}']
    assert sorted(len(records) for records in await children_records(mill, run.id)) == [1, 1, 2]


async def children_records(mill, run_id):
    return [await mill.runs.tasks(child.id) for child in await mill.runs.find(RunFilter(parent=run_id))]


async def test_a_paused_run_goes_on_in_another_process_with_all_that_it_had(tmp_path):
    body = """
        inputs: [{id: file, type: FILE}]
        tasks:
          - id: each
            type: core.flow.ForEach
            values: [a, b]
            tasks:
              - {id: draw, type: core.debug.Return, format: "{{ uuid() }}"}
              - id: if
                type: core.flow.If
                condition: "{{ taskrun.value == 'b' }}"
                then:
                  - {id: ask, type: core.flow.Pause, onResume: [{id: n, type: INT}]}
        outputs:
          - {id: all, value: "{{ outputs.draw.a.value }} {{ outputs.ask.b.onResume.n + 1 }} {{ read(inputs.file) }}"}
    """
    async with Flowmill(tmp_path, environ={}) as mill:
        run_id = (await mill.start(await save(mill, flow_text(body)), {"file": b"text"})).run.id
        drawn = task_run(await until(mill, run_id, ("PAUSED",)), "draw")["outputs"]["value"]
    async with Flowmill(tmp_path, environ={}) as mill:
        await Operations(mill).executions.resume(run_id, {"n": "41"})
        run = await mill.runs.resume(run_id)

    assert run.outputs == {"all": f"{drawn} 42 text"}


async def test_the_flows_errors_wait_for_its_last_run(mill):
    body = """
        retry: {type: constant, interval: PT0.01S, maxAttempt: 2, behavior: CREATE_NEW_EXECUTION}
        tasks: [{id: broken, type: core.execution.Fail}]
        errors: [{id: alert, type: core.debug.Return}]
    """
    first = await run_flow(mill, body)
    (second,) = (run for run in await mill.runs.find() if run.id != first["id"])
    last = await until(mill, second.id)

    assert (first["state"]["current"], states(first)[-1]) == ("RETRIED", ("alert", "SKIPPED"))
    assert (last["state"]["current"], states(last)[-1]) == ("FAILED", ("alert", "SUCCESS"))


async def test_json_in_an_input_or_a_loop_keeps_every_digit(mill):
    body = """
        inputs: [{id: ids, type: JSON}]
        tasks:
          - {id: each, type: core.flow.ForEach, values: "{{ inputs.ids }}", tasks: [{id: a, type: core.debug.Return}]}
    """
    found = await run_flow(mill, body, {"ids": f"[{2**70 + 1}]"})

    assert task_run(found, "a")["value"] == str(2**70 + 1)


@pytest.mark.parametrize(("data", "state"), [("\"{{ {'a': 1} }}\"", "SUCCESS"), ("[1]", "FAILED")])
async def test_a_map_may_come_from_one_template_and_is_nothing_else(mill, data, state):
    found = await run_flow(mill, f"tasks: [{{id: a, type: core.state.Set, data: {data}}}]")

    assert found["state"]["current"] == state


async def test_a_revision_too_large_to_store_is_unknown(mill):
    call = f"tasks: [{{id: a, type: core.flow.Subflow, namespace: acme, flowId: b, revision: {10**30}}}]"
    run = await mill.run(await save(mill, flow_text(call)))

    assert run.error.code == "unknown-revision"
