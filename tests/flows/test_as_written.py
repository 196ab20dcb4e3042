"""Flows as people write them, and what they are told when something is wrong."""

import gc
import itertools
import json
import subprocess
import sys
import time

import pytest

from flowmill.access import redaction
from flowmill.core.problem import Invalid
from flowmill.formats.flow.files import read_flow
from tests.support.flows import flow_text, run_flow, save, task_run, until

SHOW = "tasks: [{id: a, type: core.debug.Return, format: '{{ inputs.x }}'}]\n"
SECRET = "inputs: [{id: x, type: SECRET}]\n"


@pytest.mark.parametrize(
    ("declared", "shown"),
    [
        ("{id: x, type: STRING, defaults: 1.10}", "1.10"),
        ("{id: x, type: SELECT, values: [3.9, 3.10], defaults: 3.10}", "3.10"),
        ("{id: x, type: BOOLEAN, defaults: false}", "false"),
        ("{id: x, type: BOOLEAN, defaults: yes}", "true"),
        ("{id: x, type: JSON, defaults: {a: 1}}", '{"a":1}'),
        ("{id: x, type: string, defaults: '{{ kept }}'}", "{{ kept }}"),
        ("{id: n, type: INT, defaults: 2}, {id: x, type: INT, defaults: '{{ inputs.n * 3 }}'}", "6"),
        (r"{id: x, type: STRING, validator: '(?<word>\p{L}+)', defaults: été}", "été"),
    ],
)
async def test_a_default_means_what_it_says(mill, declared, shown):
    found = await run_flow(mill, f"inputs: [{declared}]\n{SHOW}")

    assert task_run(found, "a")["outputs"] == {"value": shown}


async def test_a_misspelled_input_is_pointed_out(mill):
    with pytest.raises(Invalid, match="'name' in place of 'nmae'"):
        await run_flow(mill, "inputs: [{id: name, type: STRING}]\n" + SHOW, {"nmae": "Ada"})


@pytest.mark.parametrize(("given", "code"), [("true", "unknown-key"), ("false", None), ("", None), ("2", "bad-value")])
async def test_a_boolean_may_be_a_template(mill, given, code):
    body = """
        inputs: [{id: x, type: STRING}]
        tasks: [{id: a, type: core.kv.Get, key: absent, errorOnMissing: '{{ inputs.x }}'}]
    """
    run = await mill.run(await save(mill, flow_text(body)), {"x": given})

    assert (run.error and run.error.code) == code


async def test_a_choice_is_rendered_for_each_item(mill):
    body = """
        tasks:
          - id: each
            type: core.flow.ForEach
            values: [WARN, debug]
            tasks: [{id: a, type: core.log.Log, message: hi, level: '{{ taskrun.value }}'}]
    """
    lines = await mill.runs.logs((await run_flow(mill, body))["id"])

    assert [line.level for line in lines] == ["warning", "debug"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("tasks: [{id: a, type: core.debug.Return, allowFailure: '{{ 1 }}'}]", "is read when the flow is saved"),
        ("tasks: [{id: a, type: core.debug.Return, disabled: '{{ true }}'}]", "cannot be a template"),
        ("tasks: [{id: get, type: core.http.Request, url: x}]", "the task 'get' has no `uri`"),
        ("tasks: [{id: a, type: core.log.Log, text: x}]", "write 'message'"),
        (SHOW + "listeners: [{tasks: []}]", "this listener has no tasks"),
        (SHOW + "inputs: [{id: x, type: STRING, validator: '('}]", "bad limit or `validator`"),
    ],
)
def test_a_refusal_names_the_real_cause(body, words):
    definitions, problems = read_flow(flow_text(body), "flow.yml")

    assert not definitions
    assert words in "\n".join(map(str, problems))


@pytest.mark.one_machine("the command carries out its own runs")
def test_a_file_from_anywhere_reaches_a_file_input_unchanged(tmp_path):
    body = """
        inputs: [{id: data, type: FILE}, {id: note, type: STRING}]
        tasks: [{id: a, type: core.debug.Return}]
        outputs: [{id: seen, value: "{{ fileSize(inputs.data) }} {{ inputs.data | split('/') | last }} {{ inputs.note }}"}]
    """  # noqa: E501
    (project := tmp_path / "project").mkdir()
    (project / "flow.yml").write_text(flow_text(body))
    (tmp_path / "rows.bin").write_bytes(b"\xff\x00\r\n")
    (tmp_path / "note.txt").write_text("hello")
    files = ["--file", "data=../rows.bin", "--file", "note=../note.txt"]
    command = [sys.executable, "-m", "flowmill", "run", "flow.yml", *files]
    done = subprocess.run(command, cwd=project, env={"HOME": str(tmp_path)}, capture_output=True, text=True)

    assert json.loads(done.stdout or "null") == {"seen": "4 rows.bin hello"}, done.stderr


@pytest.fixture
def forget(mill, monkeypatch):
    """Lets time pass, until all that may be forgotten is."""
    clock = itertools.count(time.monotonic() + 1000, 1000)
    monkeypatch.setattr(redaction, "MOST_IDLE", 1)

    async def forget():
        for number in range(3):
            await run_flow(mill, SECRET + SHOW, {"x": f"other-{number}"})
        gc.collect()
        with monkeypatch.context() as later:
            later.setattr(redaction, "monotonic", lambda: next(clock))
            for _ in range(2):
                mill.secrets.redactor.seal(b"")

    return forget


@pytest.mark.one_machine("it looks at what the process that ran it still remembers")
async def test_an_ended_runs_secret_is_forgotten_and_still_never_shown(mill, forget):
    await mill.secrets.set("KEY", "from-the-vault")
    run_id = (await run_flow(mill, SECRET + SHOW, {"x": "hunter22"}))["id"]
    await run_flow(mill, SECRET + SHOW, {"x": "from-the-vault"})
    await forget()

    assert mill.secrets.redactor.mask("hunter22 from-the-vault") == "hunter22 ***"
    assert [record.outputs for record in await mill.runs.tasks(run_id)] == [{"value": "***"}]


@pytest.mark.parametrize("is_resumed", [False, True])
@pytest.mark.one_machine("it inspects the redactor of the process that has the run")
async def test_a_waiting_runs_secret_stays_guarded(mill, forget, is_resumed):
    body = SECRET + "tasks: [{id: wait, type: core.flow.Pause}]"
    run_id = (await mill.engine.start("flow", await save(mill, flow_text(body, "waits")), {"x": "hunter22"})).run.id
    await until(mill, run_id, ["PAUSED"])
    if is_resumed:
        await mill.runs.cancel(run_id)
        await mill.engine.resume(run_id)
    await forget()

    assert mill.secrets.redactor.mask("hunter22 other-0") == "*** other-0"


@pytest.mark.one_machine("the command carries out its own runs")
def test_a_file_input_is_measured_before_it_is_read(tmp_path):
    (tmp_path / "flow.yml").write_text(
        flow_text("inputs: [{id: data, type: FILE}]\ntasks: [{id: a, type: core.debug.Return}]")
    )
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**40)  # it takes no room on the disk, and would not fit in memory
    command = [sys.executable, "-m", "flowmill", "run", "flow.yml", "--file", "data=huge"]
    done = subprocess.run(command, cwd=tmp_path, env={"HOME": str(tmp_path / "user")}, capture_output=True, text=True)

    assert (done.returncode, "max-uploads-mb" in done.stderr) == (2, True), done.stderr
