"""Templates in `timeout`, `retry` and the numbers of containers."""

import pytest

from tests.support.flows import flow_text, run_flow, save, states, task_run

GIVEN = "inputs: [{id: x, type: STRING}]\n"
RETRY = "retry: {type: constant, interval: 'PT{{ 0.001 }}S', maxAttempt: '{{ inputs.x }}'}"


@pytest.mark.parametrize(("given", "code"), [("PT0.01S", "timeout"), ("", None), ("soon", "bad-duration")])
async def test_a_timeout_is_rendered_as_its_task_starts(mill, given, code):
    body = GIVEN + "tasks: [{id: a, type: core.flow.Sleep, duration: PT0.1S, timeout: '{{ inputs.x }}'}]"
    run = await mill.run(await save(mill, flow_text(body)), {"x": given})

    assert (run.error and run.error.code) == code


@pytest.mark.parametrize(("given", "attempts"), [("3", 3), ("0", 1), ("", 1), ("many", 1)])
@pytest.mark.parametrize("body", ["tasks: [{id: a, type: FAIL, RETRY}]", "tasks: [{id: a, type: FAIL}]\nRETRY"])
async def test_a_retry_is_rendered_and_a_bad_one_never_means_for_ever(mill, body, given, attempts):
    body = body.replace("FAIL", "core.execution.Fail").replace("RETRY", RETRY)
    found = await run_flow(mill, GIVEN + body, {"x": given})

    assert len(task_run(found, "a")["attempts"]) == attempts


async def test_a_containers_numbers_see_earlier_outputs_and_the_item(mill):
    body = """
        tasks:
          - {id: width, type: core.debug.Return, format: 2}
          - id: each
            type: core.flow.ForEach
            values: [3, 1]
            concurrencyLimit: "{{ outputs.width.value }}"
            tasks:
              - id: poll
                type: core.flow.WaitFor
                condition: "false"
                checkFrequency: {interval: "{{ 'PT0.05S' }}", maxIterations: "{{ taskrun.value }}"}
                tasks: [{id: a, type: core.debug.Return}]
    """
    polls = [each for each in (await run_flow(mill, body))["taskRunList"] if each["taskId"] == "poll"]

    assert [each["outputs"]["iterationCount"] for each in polls] == [3, 1]
    assert polls[1]["state"]["startDate"] < polls[0]["state"]["endDate"]


async def test_a_limit_that_cannot_be_rendered_fails_its_task_unless_that_is_skipped(mill):
    body = """
        tasks:
          - {id: off, type: core.debug.Return, runIf: "false", timeout: "{{ absent }}"}
          - id: box
            type: core.flow.Parallel
            concurrent: "{{ absent }}"
            tasks: [{id: a, type: core.debug.Return}]
            errors: [{id: handle, type: core.debug.Return}]
    """
    assert states(await run_flow(mill, body)) == [("off", "SKIPPED"), ("box", "FAILED"), ("handle", "SUCCESS")]
