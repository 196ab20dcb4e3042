import asyncio
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError
from tests.support.connectors import RunCaller, script, until
from tests.support.needs import ROOT

TOOLS = """
import asyncio, os, subprocess, sys, tempfile, time
calls = 0

def ok(data):
    return {"status": True, "data": data}

def echo(request):
    return ok(request)

def count(request):
    global calls
    calls += 1
    return ok([os.getpid(), calls])

def evaluate(request):
    return eval(request["code"])

async def later(request):
    await asyncio.sleep(0)
    return ok(id(asyncio.get_running_loop()))

def hang(request):
    child = subprocess.Popen(["sleep", "100"])
    with open("pids.tmp", "w") as file:
        file.write(f"{os.getpid()} {child.pid}")
    os.rename("pids.tmp", "pids")
    if request.get("crash"):
        os._exit(3)
    sum(range(10**12))  # never lets go of the interpreter
"""
tools = script(TOOLS)


def evaluate(mill, code, **options):
    return mill.call(tools, "evaluate", {"code": code}, **options)


async def all_ended(pids):
    def states():
        listed = ",".join(pids.read_text().split())
        return subprocess.run(["ps", "-o", "stat=", "-p", listed], capture_output=True, text=True).stdout.split()

    await until(lambda: all(state.startswith("Z") for state in states()))
    return True


async def test_a_function_gets_params_headers_and_attributes_with_their_types(mill):
    inputs = {"when": datetime(2025, 1, 2, tzinfo=UTC), "raw": b"\xff", "ids": {1: (2**70,)}, "location": "input"}
    variables = {"api_key": "k", "raw": None}
    got = await mill.call(tools, "echo", inputs, {"id": 1}, variables, model="m", location="block")
    params = {"model_name": "m", **inputs}
    parts = {"params": params, "headers": variables, "path_attribute": {"id": 1}, "connector_exec": "echo"}
    assert got == {"api_key": "k", **params, **parts}


async def test_the_module_runs_once_for_a_process_and_revision(mill):
    pid, _ = await mill.call(tools, "count")
    assert await mill.call(tools, "count") == [pid, 2]
    assert (await mill.call(script(TOOLS + "calls = 10"), "count"))[1] == 11
    assert await mill.call(tools, "later") == await mill.call(tools, "later")


async def test_processes_are_bounded_across_calls_and_scripts(harness):
    mill = harness(script_processes=2)
    pids = {pid for pid, _ in await asyncio.gather(*(mill.call(tools, "count") for _ in range(30)))}
    assert len(pids) == 2
    await mill.call(script(TOOLS + "other = 1"), "count")
    with pytest.raises(ProcessLookupError):
        for pid in pids:
            os.kill(pid, 0)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("{'status': False, 'error': {'message': 'inner'}, 'message': 'outer'}", ": inner "),
        ("{'status': 'error', 'error': KeyError('why')}", ": 'why' "),
        ("{'status': None, 'message': 'outer'}", ": outer "),
        ("{'status': 1, 'data': {}}", "returned the status 1"),
        ("None", "returned a NoneType"),
        ("1 / 0", r"demo.py:16: connector 'demo', command 'evaluate': ZeroDivisionError at line 16"),
        ("sys.exit(2)", "SystemExit at line 16: 2"),
        ("input()", "EOFError"),
        ("__import__('no_such_package')", r"packages: \[NAME\]"),
        ("ok(object())", "of type object"),
    ],
)
async def test_a_failure_is_reported_and_the_process_lives_on(mill, code, message):
    pid, _ = await mill.call(tools, "count")
    with pytest.raises(FlowmillError, match=message):
        await evaluate(mill, code)
    assert await mill.call(tools, "count") == [pid, 2]


async def test_an_unknown_function_gets_the_nearest_one(mill):
    with pytest.raises(FlowmillError, match="write 'echo'"):
        await mill.call(tools, "ecoh")


async def test_common_objects_become_plain_values(mill):
    source = """
        from __future__ import annotations
        import collections, dataclasses, decimal, enum, pathlib, time, numpy
        class Text(str): pass
        Colour = enum.Enum("Colour", {"RED": "red"})
        @dataclasses.dataclass
        class Point:
            x: int
        def make(request):
            numbers = [decimal.Decimal("1.5"), numpy.int64(2), numpy.float64(0.5), numpy.bool_(1), numpy.arange(2)]
            rest = [collections.Counter("a"), Text("t"), Colour.RED, Point(1), pathlib.Path("a"), {1: 2}.keys()]
            return {"status": True, "data": [*numbers, *rest, time.gmtime(0)]}
    """
    expected = [1.5, 2, 0.5, True, [0, 1], {"a": 1}, "t", "red", {"x": 1}, "a", [1], (1970, 1, 1, 0, 0, 0, 3, 1, 0)]
    assert repr(await mill.call(script(source), "make")) == repr(expected)


async def test_a_script_sees_no_keys_or_settings(harness, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "s3cret")
    environ = {"FLOWMILL_SECRET_A": "s3cret", "PIP_INDEX_URL": "https://a:s3cret@index.test", "no_proxy": "a.test"}
    seen = await evaluate(harness(environ=environ), "ok(os.environ)")
    assert "s3cret" not in str(seen) and seen["no_proxy"] == "a.test"


async def test_files_land_in_the_calling_runs_folder_and_no_empty_folder_stays(mill, tmp_path):
    for name in ("first", "second"):
        code = "ok([tempfile.mkstemp()[1], os.path.abspath('a')])"
        paths = await evaluate(mill, code, caller=RunCaller(tmp_path / name))
        assert {Path(path).parent for path in paths} == {tmp_path / name} and Path(paths[0]).exists()
    await asyncio.gather(*(evaluate(mill, f"ok([time.sleep({pause}), os.getcwd()])") for pause in (0, 0.2)))
    assert not mill.caller.path.exists()
    assert not Path(await evaluate(mill, "ok(tempfile.mkstemp()[1])", caller=Caller())).exists()


async def test_prints_reach_the_log_and_a_flood_is_cut_between_lines(mill):
    await evaluate(mill, "ok([print('é'), os.write(1, b'raw\\n'), os.system('echo sub >&2'), print('end', end='')])")
    assert mill.caller.lines == ["é", "raw", "sub", "end"]
    mill.caller.lines.clear()
    assert await evaluate(mill, "ok(print('whole line\\n' * 10**6))") is None
    *lines, last = mill.caller.lines
    assert set(lines) == {"whole line"} and len(lines) < 7000 and "left out" in last


async def test_large_values_pass_whole_up_to_the_limit(harness):
    mill = harness(max_result_mb=8)
    assert await mill.call(tools, "evaluate", {"code": "ok(request['a'])", "a": "x" * 7_000_000}) == "x" * 7_000_000
    with pytest.raises(FlowmillError, match=r"9\.0 MB, over the limit of 8 MB"):
        await evaluate(mill, "ok('x' * 9 * 2**20)")


@pytest.mark.parametrize("ending", ["timeout", "cancel", "crash", "close"])
async def test_an_ending_takes_descendants_along_and_harms_nothing_else(harness, ending):
    mill = harness(connector_timeout=2 if ending == "timeout" else 60)
    call = asyncio.create_task(mill.call(tools, "hang", {"crash": ending == "crash"}))
    await until((mill.caller.path / "pids").exists)
    if ending == "cancel":
        call.cancel()
    elif ending == "close":
        await mill.connectors.close()
    [error] = await asyncio.gather(call, return_exceptions=True)
    words = {"timeout": "connector-timeout", "cancel": "Cancelled", "crash": "exit code 3", "close": "signal 9"}
    assert words[ending] in repr(error)
    assert await all_ended(mill.caller.path / "pids")
    assert await evaluate(mill, "ok(1)") == 1


async def test_children_die_with_a_killed_parent(tmp_path):
    code = f"""
import asyncio, pathlib
from tests.support.connectors import Harness, script
asyncio.run(Harness(pathlib.Path({str(tmp_path)!r})).call(script({TOOLS!r}), "hang"))
"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT) as parent:
        try:
            await until((tmp_path / "run/pids").exists)
        finally:
            parent.kill()
    assert await all_ended(tmp_path / "run/pids")
