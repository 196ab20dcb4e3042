import importlib.util
import zipfile

import pytest

from flowmill.connectors.scripts.languages import LANGUAGES
from flowmill.core.problem import Invalid
from tests.support.definitions import install, task, workflow
from tests.support.scripts import logs, needs, run_script, script

AWKWARD = 'it\'s "é" 😀 $(exit 1) `x` \\n {{ y }}\n\tend'
GO = """package main
import "os"
func main() {
    given, _ := os.ReadFile(os.Getenv("FLOWMILL_INPUTS"))
    os.WriteFile(os.Getenv("FLOWMILL_RESULT"), given, 0o644)
}"""
ECHOES = {
    "shell": 'cat "$FLOWMILL_INPUTS" > "$FLOWMILL_RESULT"',
    "python": "print('noise')\nreturn inputs",
    "node": "await import('fs'); require('os'); return inputs // all of them",
    "ruby": "class Box; end\nreturn inputs",
    "r": "return(inputs)",
    "lua": "return inputs",
    "julia": "inputs",
    "powershell": "return $inputs",
    "go": GO,
}


@pytest.mark.parametrize("language", LANGUAGES)
async def test_values_go_in_and_come_back_as_data(mill, language):
    needs(language)
    inputs = {"text": AWKWARD, "n": 3, "more": {"list": [1.5, 2], "empty": [], "no": False}}
    inputs["digits"] = [0.1 + 0.2, 1_700_000_000_123_456, -1e-300]
    inputs["times"] = ["2030-01-02T03:04:05+02:00", "2030-01-02T03:04:05.120Z"]
    inputs["rows"] = [{"country": "NA", "share": 1 / 3}, {"country": "NA", "share": 2 / 3}]
    run = await run_script(mill, language, ECHOES[language], inputs)
    assert (run.error, run.outputs["result"]) == (None, inputs)


@pytest.mark.parametrize(("language", "kind"), [("node", int), ("ruby", int), ("lua", int), ("r", str)])
async def test_a_long_id_is_never_rounded(mill, language, kind):
    needs(language)
    inputs = {"id": 1_234_567_890_123_456_789, "text": 'a\\":1234567890123456789,"', "real": 0.1234567890123456}
    run = await run_script(mill, language, ECHOES[language], inputs)
    assert run.outputs["result"] == inputs | {"id": kind(inputs["id"])}


@pytest.mark.parametrize(
    ("language", "source", "result"),
    [
        ("node", "#!/usr/bin/env node\nreturn 1", 1),
        ("node", "return new Map([['seen', new Set([1, 1, 2])]])", {"seen": [1, 2]}),
        (
            "powershell",
            "try { sh -c 'exit 4'; 'went on' } catch { @{one = @(1); no = $null} }",
            {"one": [1], "no": None},
        ),
        ("r", "jsonlite::unbox(1/3)", 1 / 3),
        (
            "r",
            "list(nchar('é😀'), I(1/3), c(1, NA, Inf), diag(2), NULL, numeric(), as.Date('2030-01-02'))",
            [2, [1 / 3], [1, None, None], [[1, 0], [0, 1]], None, [], "2030-01-02"],
        ),
    ],
)
async def test_a_languages_own_values_come_back(mill, language, source, result):
    needs(language)
    run = await run_script(mill, language, source, setup="unset LANG LC_ALL LC_CTYPE")
    assert (run.error, run.outputs["result"]) == (None, result)


async def test_a_promise_that_never_settles_is_no_success(mill):
    needs("node")
    run = await run_script(mill, "node", "await new Promise(() => {}); return 1")
    assert "nothing will settle" in run.error.cause


async def test_a_shell_has_its_inputs_as_variables_and_returns_what_it_prints(mill):
    inputs = {"the-text": AWKWARD, "long": "x" * 300_000, "list": [1, None]}
    run = await run_script(mill, "shell", 'printenv the_text; echo "${#long} $list"', inputs, setup="echo preparing")
    assert run.outputs["result"] == f"{AWKWARD}\n300000 [1,null]"
    assert ("info", "preparing") in await logs(mill, run)


async def test_python_source_behaves_as_a_file_does(mill):
    source = """from __future__ import annotations
from math import *
import dataclasses, pickle
count: int = 0
@dataclasses.dataclass
class Point:
    x: int
def bump():
    global count
    count += 1
bump()
try:
    return [count, floor(n), pickle.loads(pickle.dumps(Point(2))).x, 10**30, "$.get('n')", __name__]
except:
    return "caught"
"""
    run = await run_script(mill, "python", source, {"n": 4.5})
    assert run.outputs["result"] == [1, 4, 2, 10**30, "$.get('n')", "__main__"]


async def test_a_failure_says_what_the_script_said(mill):
    run = await run_script(mill, "python", "x = 1\nx / 0")
    assert run.error.code == "script-failed"
    assert all(part in run.error.cause for part in ("exit code 1", "line 2", "ZeroDivisionError"))


@pytest.mark.parametrize(("source", "said"), [("Get-Item nope.txt; 1", "Cannot find path"), ("exit 3", "exit code 3")])
async def test_powershell_fails_in_plain_text(mill, source, said):
    needs("powershell")
    cause = (await run_script(mill, "powershell", source)).error.cause
    assert (said in cause, "\x1b" in cause) == (True, False)


async def test_a_missing_interpreter_is_one_clear_error(mill):
    run = await run_script(mill, "julia", "1", setup="PATH=/nowhere")
    assert (run.error.code, "no `julia`" in run.error.cause) == ("no-interpreter", True)


@pytest.mark.parametrize(("config", "fix"), [({"language": "pyton"}, "python"), ({"imag": "python"}, "image")])
async def test_a_mistyped_language_or_key_is_refused_at_save(mill, config, fix):
    with pytest.raises(Invalid, match=f"write .{fix}"):
        await install(mill, workflow("w", script(**{"language": "python", "source": "1", **config})))


async def test_a_script_sees_none_of_the_operators_keys(mill):
    seen = (await run_script(mill, "shell", "env")).outputs["result"]
    assert ("PATH=" in seen, "the-operators-key" in seen, "hunter2" in seen) == (True, False, False)


async def test_the_log_is_bounded(mill):
    run = await run_script(mill, "python", "for _ in range(30_000): print('x' * 99)\nreturn 1")
    lines = await logs(mill, run)
    assert (run.outputs["result"], "left out" in lines[-1][1]) == (1, True)
    assert sum(len(message) for _, message in lines) < 2**20 + 100


async def test_pip_installs_for_this_script_alone(mill):
    with zipfile.ZipFile(mill.settings.project / "tinypkg-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tinypkg.py", "VALUE = 7")
        wheel.writestr("tinypkg-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tinypkg\nVersion: 1\n")
        wheel.writestr("tinypkg-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tinypkg-1.dist-info/RECORD", "")
    source, files = "import tinypkg\nreturn tinypkg.VALUE", ["tinypkg-1-py3-none-any.whl"]
    run = await run_script(mill, "python", source, setup="pip install --no-index *.whl", files=files)
    assert run.outputs["result"] == 7
    importlib.invalidate_caches()
    assert importlib.util.find_spec("tinypkg") is None
    assert "No module named 'tinypkg'" in (await run_script(mill, "python", source)).error.cause


async def test_files_go_in_and_out_and_the_folder_is_removed(mill):
    project = mill.settings.project
    (project / "in.txt").write_text("abc")
    wanted = {"a.txt": "upper.txt", "*.log": "logs/"}
    source = "tr a-z A-Z < sub/x > a.txt; touch 1.log 2.log"
    await run_script(mill, "shell", source, files={"sub/x": "in.txt"}, output_files=wanted)
    assert (project / "upper.txt").read_text() == "ABC"
    assert sorted(path.name for path in (project / "logs").iterdir()) == ["1.log", "2.log"]
    assert list(mill.settings.home.glob("runs/*/scripts/*")) == []


@pytest.mark.parametrize(
    "config",
    [
        {"files": {"../x": "in.txt"}},
        {"files": {"{outside}": "in.txt"}},
        {"output_files": {"../*": "out/"}},
        {"output_files": {"link": "out.txt"}},
    ],
)
async def test_no_name_climbs_out_of_the_working_folder(mill, tmp_path, config):
    (mill.settings.project / "in.txt").write_text("new")
    (outside := tmp_path / "outside").write_text("old")
    config = {key: {name.format(outside=outside): url for name, url in each.items()} for key, each in config.items()}
    run = await run_script(mill, "shell", f"ln -s {outside} link", **config)
    assert (run.error.code, outside.read_text()) == ("outside-working-folder", "old")


@pytest.mark.parametrize(("shared", "found"), [(True, "note"), (False, "")])
async def test_a_group_may_share_its_folder(mill, shared, found):
    steps = [script("shell", "touch note", "first"), script("shell", "ls | grep -v ^script_ || true", "second")]
    group = task("group", "both", config={"shared-folder": shared}, tasks=steps, outputs={"result": "$.get('result')"})
    await install(mill, workflow("w", group, outputs=["result"]))
    assert (await mill.run("w")).outputs["result"] == found
