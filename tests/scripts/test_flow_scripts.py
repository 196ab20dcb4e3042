from types import SimpleNamespace

import pytest

from flowmill.app.operations import Operations
from flowmill.core.problem import Denied, Invalid
from flowmill.core.run import State
from flowmill.formats.flow.storage import locate
from flowmill.formats.flow.tasks.scripts_lines import Reports, Sifter
from tests.support.definitions import install, workflow, write
from tests.support.scripts import logs, needs, script

PLUGIN = "io.kestra.plugin."


def typed(type, id="t", **keys):
    return {"id": id, "type": PLUGIN + type, **keys}


def shell(*commands, **keys):
    return typed("scripts.shell.Commands", commands=list(commands), **keys)


def flow(*tasks, result="", **keys):
    outputs = [{"id": "result", "type": "STRING", "value": result or "none"}]
    return {"id": "f", "namespace": "team", "tasks": list(tasks), "outputs": outputs, **keys}


async def run_flow(mill, *tasks, **keys):
    await install(mill, flow(*tasks, **keys))
    return await mill.run("team/f")


async def test_printed_lines_give_outputs_and_logs_even_past_the_bound_of_the_log(mill):
    source = """import json
for _ in range(20_000): print("x" * 99)
said = {"outputs": {"a": "y" * 200_000}, "logs": [{"level": "ERROR", "message": "mine"}]}
print(f"::{json.dumps(said)}::")
print('::{"outputs": {"b": 2}, "metrics": [{"name": "t", "type": "timer", "value": "PT2S"}]}::', end="")"""
    result = "{{ outputs.t.vars.a | length }} {{ outputs.t.vars.b }} {{ outputs.t.exitCode }}"
    run = await run_flow(mill, typed("scripts.python.Script", script=source), result=result)
    assert (run.error, run.outputs) == (None, {"result": "200000 2 0"})
    assert ("error", "mine") in await logs(mill, run)


@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
def test_reports_are_found_however_the_stream_is_cut(size):
    ordinary = b'a ::{"outputs":{"no":1}}::\n:\n\n::{broken}::\n'
    printed = ordinary + b'::{"outputs":{"yes":1}}::\r\nend'
    services = SimpleNamespace(settings=SimpleNamespace(max_result_mb=1))
    reports = Reports(SimpleNamespace(services=services, log=lambda *_: None))
    pieces = [printed[start : start + size] for start in range(0, len(printed), size)]
    assert b"".join(map(Sifter(reports), [*pieces, b""])) == ordinary + b"end"
    assert reports.variables == {"yes": 1}


@pytest.mark.parametrize(
    ("commands", "keys", "state"),
    [
        (["echo oh >&2"], {}, State.WARNING),
        (["echo oh >&2"], {"warningOnStdErr": False}, State.SUCCESS),
        (["false", "true"], {}, State.FAILED),
        (["false", "true"], {"failFast": False}, State.SUCCESS),
        (["[[ $A == b ]]"], {"interpreter": ["bash", "-c"], "beforeCommands": ["A=b"]}, State.SUCCESS),
        (["import os", "os.environ['A']"], {"interpreter": ["python3", "-c"], "env": {"A": 1}}, State.SUCCESS),
    ],
)
async def test_the_state_follows_the_exit_code_and_standard_error(mill, commands, keys, state):
    assert (await run_flow(mill, shell(*commands, **keys))).state is state


async def test_a_failed_script_still_gives_its_exit_code(mill):
    run = await run_flow(mill, shell("exit 3", allowFailure=True), result="{{ outputs.t.exitCode }}")
    assert run.outputs == {"result": "3"}


async def test_files_pass_between_scripts(mill):
    shared = mill.settings.project / "_files/team"
    shared.mkdir(parents=True)
    (shared / "n.txt").write_text("n")
    make = shell("mkdir d; cat a n.txt > {{ workingDir }}/d/'é b.csv'", id="make", inputFiles={"a": "{{ flow.id }}"})
    make |= {"outputFiles": ["**.{csv,tsv}"], "namespaceFiles": {"enabled": True}}
    uri = "{{ outputs.make.outputFiles['d/é b.csv'] }}"
    use = shell(f"cat {uri} in > out", inputFiles={"in": uri}, outputFiles=["out"])
    run = await run_flow(mill, make, use, result="{{ outputs.t.outputFiles.out }}")
    assert locate(mill.settings.home, run.outputs["result"]).read_text() == "fnfn"


async def test_secrets_reach_a_container_but_not_its_command_line_or_the_log(mill, docker):
    runner = {"type": f"{PLUGIN}scripts.runner.docker.Docker", "pullPolicy": "NEVER", "memory": {"memory": "1g"}}
    secret = "{{ secret('TOKEN') }}"
    task = shell(f'test "$T" = {secret}', "echo is $T", env={"T": secret}, taskRunner=runner, containerImage="alpine")
    run = await run_flow(mill, task)
    arguments, logged = docker.calls()[0]["arguments"], str(await logs(mill, run))
    assert run.state is State.SUCCESS
    assert arguments[-5:-1] == ["--pull=never", "--memory=1g", "--entrypoint=/bin/sh", "alpine"]
    assert ("is " in logged, "hunter2" in logged + str(docker.calls())) == (True, False)


@pytest.mark.parametrize(
    ("keys", "contained"),
    [
        ({}, False),
        ({"containerImage": "alpine"}, True),
        ({"docker": {"image": "alpine"}}, True),
        ({"runner": "DOCKER"}, True),
        ({"containerImage": "alpine", "taskRunner": {"type": f"{PLUGIN}core.runner.Process"}}, False),
    ],
)
async def test_a_container_is_used_if_the_task_names_one(mill, docker, keys, contained):
    run = await run_flow(mill, shell("true", **keys))
    assert (run.state, bool(docker.calls())) == (State.SUCCESS, contained)


@pytest.mark.parametrize(("ttl", "second"), [("PT5M", "xyxy"), ("PT0.001S", "xy")])
async def test_a_working_directory_is_shared_and_its_cache_carries_over(mill, ttl, second):
    steps = [shell("cat seed >> kept", "test ! -e lost", "touch lost", id="a"), shell("printf y >> kept", id="b")]
    keys = {"inputFiles": {"seed": "x"}, "outputFiles": ["kept"], "cache": {"patterns": ["kep*"], "ttl": ttl}}
    task = typed("core.flow.WorkingDirectory", tasks=steps, **keys)
    runs = [await run_flow(mill, task, result="{{ read(outputs.t.outputFiles.kept) }}") for _ in range(2)]
    assert [run.outputs["result"] for run in runs] == ["xy", second]
    assert list(mill.settings.home.glob("runs/*/scripts/*")) == []


async def test_a_restart_finds_the_folder_and_repeats_no_finished_script(mill, tmp_path):
    steps = [shell("printf x >> count", id="a"), shell(f"test -e {tmp_path}/mended", id="b")]
    task = typed("core.flow.WorkingDirectory", tasks=steps, outputFiles=["count"])
    failed = await run_flow(mill, task, result="{{ read(outputs.t.outputFiles.count) }}")
    (tmp_path / "mended").touch()
    run = await (await mill.engine.resume(failed.id)).result()
    assert (failed.state, run.outputs) == (State.FAILED, {"result": "x"})


async def test_a_working_directory_holds_no_container(mill):
    inner = typed("core.flow.Sequential", "inner", tasks=[shell("true", id="leaf")])
    with pytest.raises(Invalid, match="not-runnable"):
        await install(mill, flow(typed("core.flow.WorkingDirectory", tasks=[inner])))


LOG = typed("core.log.Log", "log", message="scripts.shell.Commands")
DEFAULTS = [{"type": f"{PLUGIN}core.flow.Sequential", "values": {"errors": [shell("true", id="hidden")]}}]


@pytest.mark.parametrize(
    ("definition", "is_code"),
    [
        (flow(LOG), False),
        (flow(typed("core.flow.Switch", "s", value="a", cases={"a": [shell("true")]})), True),
        (flow(typed("core.flow.Sequential", tasks=[LOG]), pluginDefaults=DEFAULTS), True),
        (flow(typed("core.templating.TemplatedTask", spec="{{ kv('task') }}")), True),
        (workflow("w", {"type": "group", "name": "g", "tasks": [script("shell", "true")]}), True),
    ],
)
async def test_saving_a_script_takes_the_run_code_right(mill, tmp_path, definition, is_code):
    path = write(tmp_path / "new", definition)
    await mill.users.save("editor", "editor")
    editor = Operations(mill, await mill.users.authenticate((await mill.users.issue("editor"))[1]))
    if is_code:
        with pytest.raises(Denied, match="needs-run-code"):
            await editor.definitions.save(path.read_text())
    else:
        await editor.definitions.save(path.read_text())
    assert bool((await mill.install(path)).host_code) == is_code


@pytest.mark.parametrize(
    "task",
    [
        typed("scripts.powershell.Commands", commands=["sh -c 'exit 3'", "Write-Output after"]),
        typed("scripts.powershell.Script", script="exit 3"),
    ],
)
async def test_powershell_stops_at_a_program_that_fails_and_keeps_its_code(mill, task):
    needs("powershell")
    run = await run_flow(mill, task)
    assert "exit code 3" in run.error.cause
    assert ("info", "after") not in await logs(mill, run)
