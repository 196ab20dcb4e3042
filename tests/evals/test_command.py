import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest

from flowmill.cli import main
from flowmill.formats.workflow import read_definitions
from tests.support.evals import an_eval, variant, write_eval
from tests.support.server import ADMIN_KEY, served


@pytest.fixture
def flowmill(project, provider, monkeypatch, capfd):
    monkeypatch.chdir(project)
    for key, value in {**provider.environ, "FLOWMILL_HOME": str(project / ".flowmill")}.items():
        monkeypatch.setenv(key, value)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    yield lambda *words: (main(["eval", *words]), *capfd.readouterr())
    for number, handler in handlers.items():
        signal.signal(number, handler)


def test_it_reports_and_exits_by_the_minimum(flowmill, project):
    write_eval(project, minimum=0.6)
    status, out, _ = flowmill()
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert status == 1
    assert "well 100.0% 83.9% to 100.0% +50.0 +21.1 to +69.8 better" in lines
    assert "badly is under the minimum: score is 50.0%, and must be 60.0%" in lines
    write_eval(project, variant("badly", minimum=0.5), "well", minimum=0.6)
    status, out, _ = flowmill("parity.yml", "--json", "--rows", "2")
    (report,) = json.loads(out)
    assert (status, report["usage"], len(report["rows"])) == (0, [], 2)
    assert flowmill("--show", report["id"])[0] == 0


def test_a_bad_file_exits_with_2_however_it_is_named(flowmill, project, provider):
    write_eval(project, score="$['output'] ==")
    for words in ((), ("parity",), ("parity.yml",)):
        status, _, said = flowmill(*words)
        assert (status, "parity.yml:" in said) == (2, True), said
    assert not provider.chats


def test_another_programs_evals_are_left_alone(flowmill, project):
    (project / "theirs.yml").write_text("evals:\n  - name: theirs\n    grader: exact\n")
    assert flowmill("--limit", "1")[0] == 0


async def test_a_file_is_sent_to_a_server_and_run_there(tmp_path, project, provider):
    mine = tmp_path / "mine.yml"
    mine.write_text(json.dumps({"evals": [an_eval(name="mine")]}, indent=1))
    async with served(tmp_path, provider.environ, project) as server:
        words = ("-m", "flowmill", "eval", str(mine), "--json", "--url", server.url)
        environ = os.environ | {"FLOWMILL_API_KEY": ADMIN_KEY}
        process = await asyncio.create_subprocess_exec(sys.executable, *words, env=environ, stdout=subprocess.PIPE)
        (report,) = json.loads((await process.communicate())[0])
    assert (process.returncode, report["result"]["differing"], len(report["rows"])) == (0, 10, 5)


@pytest.mark.parametrize(
    ("keys", "code", "fix"),
    [
        ({"columns": None}, "wrong-type", "write a list"),
        ({"columns": []}, "bad-value", "columns"),
        ({"minimun": 0.5}, "unknown-key", "minimum"),
        ({"minimum": {"scor": 0.5}}, "unknown-score", "score"),
        ({"budget": 0}, "bad-value", "USD"),
        ({"score": "True"}, "bad-score", "$['output']"),
        ({"variants": [{"prompt": "a"}, {"prompt": "a"}]}, "repeated-name", "`name`"),
        ({"variants": [{"prompt": "a", "workflow": "b"}]}, "bad-variant", "exactly one"),
        ({"variants": [{"prompt": "Label {text}"}]}, "bad-variant", "instruction"),
        ({"variants": [{"workflow": "b", "connector": {"model": "m"}}]}, "bad-variant", "connector"),
    ],
)
def test_a_mistake_has_its_line_and_fix(keys, code, fix):
    (problem,) = read_definitions(json.dumps({"evals": [an_eval() | keys]}, indent=1), "e.yml")[1]
    assert (problem.code, problem.severity, problem.at.line > 3, fix in problem.fix) == (code, "error", True, True)
