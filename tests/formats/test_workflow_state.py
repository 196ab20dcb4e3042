"""What tasks and agent steps see and change."""

import pytest

from flowmill import FlowmillError, State
from tests.support.definitions import agent, compute, install, task, workflow
from tests.support.probe import probe


async def outputs_of(mill, *tasks, payload=None, **keys):
    await install(mill, workflow("w", *tasks, **keys))
    run = await mill.run("w", payload)
    assert run.error is None
    return {key: value for key, value in run.outputs.items() if key != "workflow-status"}


async def test_state_is_the_payload_under_the_declared_inputs(mill):
    inputs = {"a": "$.get('a') + 1", "size": {"type": "integer", "default": 5}, "pair": {"left": "$.get('a')"}}
    seen = await outputs_of(mill, compute("t", {}), payload={"a": 1, "b": 2}, inputs=inputs, outputs=[*inputs, "b"])

    assert seen == {"a": 2, "size": 5, "pair": {"left": 1}, "b": 2}


async def test_inputs_reach_the_state_and_the_condition_even_when_the_task_is_skipped(mill):
    skipped = compute("t", {"ran": "True"}, inputs={"n": "1", "broken": "$['missing']"}, when="$.get('n') == 2")

    assert await outputs_of(mill, skipped, outputs=["n", "broken", "ran"]) == {"n": 1, "broken": None, "ran": None}


async def test_a_failure_names_the_task_the_expression_and_what_was_missing(mill):
    await install(mill, workflow("w", compute("greet", {}, inputs={"name": "$.get('user').get('name')"})))

    error = (await mill.run("w", {"users": {}})).error

    assert "task 'greet' failed" in error.cause
    assert "$.get('user').get('name')" in error.cause
    assert "'user'" in error.cause.replace("$.get('user')", "")
    assert error.at.file.endswith(".yml")
    assert error.at.line == 11


async def test_a_tolerated_failure_writes_no_outputs_and_the_run_warns(mill):
    broken = compute("broken", {"fine": "1", "bad": "1 / 0"}, continue_on_error=True)
    await install(mill, workflow("w", broken, compute("next", {"after": "2"}), outputs=["fine", "after"]))

    run = await mill.run("w")

    assert (run.state, run.outputs["fine"], run.outputs["after"]) == (State.WARNING, None, 2)
    assert [(line.level, line.path) for line in await mill.runs.logs(run.id)] == [("warning", "broken")]


async def test_in_outputs_dollar_is_the_result_and_context_is_the_state(mill, outside):
    outputs = {"result": "$.get('a')", "state": "[context.get('a'), $.(a), $.context('a')]"}

    seen = await outputs_of(mill, probe("p", outputs=outputs), payload={"a": 1}, outputs=list(outputs))

    assert seen == {"result": None, "state": [1, 1, 1]}


async def test_a_mapping_reads_the_state_and_a_missing_one_gives_the_inputs(mill):
    await install(mill, {"mappings": [{"name": "sum", "outputs": {"total": "$.get('a') + $.get('b')", "x": "0"}}]})
    add = task("mapping", "add", config={"mapping": "sum"}, inputs={"b": "2"}, outputs={"total": "$.get('total')"})
    echo = task("mapping", "undefined", inputs={"c": "3"}, outputs={"echo": "$"})

    seen = await outputs_of(mill, add, echo, payload={"a": 1}, outputs=["total", "x", "echo"])

    assert seen == {"total": 3, "x": None, "echo": {"c": 3}}


async def test_tasks_may_share_a_name(mill):
    step = compute("a/b[0]", {"n": "$.get('n', 0) + 1"})

    assert await outputs_of(mill, step, step, step, outputs=["n"]) == {"n": 3}


async def test_a_workflow_that_calls_itself_for_ever_is_stopped(mill):
    await install(mill, workflow("w", task("workflow", "w")))

    error = (await mill.run("w")).error

    assert error.code == "too-deep"


async def test_an_unknown_name_suggests_the_nearest(mill):
    await install(mill, workflow("summarise", compute("t", {})))

    with pytest.raises(FlowmillError, match="write 'summarise'"):
        await mill.run("sumarise")


async def test_a_step_passes_the_whole_state_but_keeps_its_inputs_out_of_it(mill):
    await install(
        mill,
        workflow("show", compute("t", {}), outputs={"saw": "sorted($)"}),
        agent(
            "a",
            {"name": "show", "outputs": {"workflow-status": "$.get('workflow-status')"}},
            {"name": "show", "inputs": {"extra": "1"}, "outputs": {"saw": "$.get('saw')", "kept": "$.get('base')"}},
            {"name": "show", "gate": "$.get('extra')", "outputs": {"never": "1"}},
            context={"base": "text", "status": "active", "config-frequency": 5},
            context_agent={"derived": "$.get('given') * 2"},
        ),
    )

    assert (await mill.run("a", {"given": 2})).outputs == {
        "base": "text",
        "given": 2,
        "derived": 4,
        "workflow-status": "executed",
        "saw": ["base", "derived", "extra", "given"],
        "kept": "text",
    }


async def test_a_step_loops_and_its_workflow_sees_the_item(mill):
    step = {"name": "double", "foreach": {"name": "n", "value": "[1, 2]"}, "outputs": {"all": "$.get('twice')"}}
    await install(mill, workflow("double", compute("t", {"twice": "$.(n) * 2"}), outputs=["twice"]), agent("a", step))

    assert (await mill.run("a")).outputs == {"all": [2, 4]}


async def test_context_variables_go_from_connector_to_agent_to_workflow(mill):
    await mill.secrets.set("TOKEN", "from-the-vault")
    connector = {"name": "api", "filetype": "restapi", "apiSpec": {"paths": {}}}
    connector["context-variables"] = {"a": "connector", "b": "connector", "c": "connector"}
    read = compute("t", {"seen": "[$.(a), $.(b), $.(c), $.(d)]"}, connector={"name": "api"})
    await install(
        mill,
        {"connector": connector},
        workflow("w", read, outputs=["seen"], context_variables={"api": {"c": "$TOKEN", "d": "$UNSET"}}),
        agent("a", {"name": "w", "outputs": {"seen": "$['seen']"}}, context_variables={"api": {"b": 1, "c": 1}}),
    )

    assert (await mill.run("a")).outputs == {"seen": ["connector", 1, "from-the-vault", None]}


async def test_a_skill_runs_its_entry_point(mill):
    entries = [{"name": name, "outputs": {"ran": "$['ran']"}} for name in ("one", "two")]
    for name in ("one", "two"):
        await install(mill, workflow(name, compute("t", {"ran": repr(name)}), outputs=["ran"]))
    await install(mill, {"skill": {"name": "s", "workflows": entries, "entry_point": "two"}})

    assert (await mill.run("s")).outputs == {"ran": "two"}
