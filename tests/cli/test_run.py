import json
import os
import re
import subprocess
import sys

import pytest

from flowmill.cli.arguments import typed

HALVE = """\
workflow:
  name: halve
  title: Halve
  outputs: {half: "$.get('half')", workflow-status: "'executed'"}
  tasks:
    - type: mapping
      name: divide
      outputs: {half: "$.get('half')"}
"""
DIVIDE = """\
mapping:
  name: divide
  outputs:
    half: $.get('n') / %d
"""


@pytest.mark.parametrize(
    "text", ["007", "1.10", "no", "True", "1e5", "+1", "-0", " 1", "NaN", "1e999", '"hi"', "[draft] a", "@ada", ""]
)
def test_a_value_that_would_not_read_back_the_same_stays_text(text):
    assert typed(text) == text


@pytest.mark.parametrize("value", [0, -12, 1.5, 10**30, True, None, [1, "a"], {"a": {"b": None}}])
def test_a_value_in_plain_json_has_its_type(value):
    assert repr(typed(json.dumps(value))) == repr(value)


def test_inputs_come_from_words_json_and_files(flowmill, echo, anywhere):
    (flowmill.folder / "in.json").write_bytes(b'\xef\xbb\xbf{"id": "12",\r\n"n": 1}')
    words = ["n=2", "--input", "@in.json", "code=34", "--file", "text=-", "sum=a=b"]
    outputs = flowmill.json("run", "echo.yml", *words, stdin="one\r\ntwo")
    assert outputs["got"] == {"id": "12", "n": 2, "code": "34", "text": "one\ntwo", "sum": "a=b"}


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["instal"], "write 'install'"),
        (["run", "ecoh"], "write 'echo'"),
        (["run", "gone.yml"], "gone.yml: there is no such file"),
        (["run", "echo", "word"], "is not key=value"),
        (["run", "echo", "--input", "[1]"], "not a JSON object"),
        (["run", "echo", "--input", "@echo.yml"], "echo.yml:1:1: --input is not JSON"),
        (["run", "echo", "--input", "[" * 50_000], "bad-json"),
        (["run", "echo", "--file", "a=."], "file-unreadable"),
        (["run", "echo", "name=caf\udce9"], "not-utf8"),
        (["run", "~no-such-user/a.yml"], "no such file"),
        (["runs", "show", "zzz"], "unknown-run"),
        (["runs", "list", "--limit", "-1"], "not a whole number"),
        (["install", "knowlege-base"], "write 'knowledge-base'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_call_is_explained(flowmill, echo, words, says):
    refused = flowmill(*words, status=2)
    assert says in refused.stderr and refused.stdout == ""


def test_a_failed_run_says_where_why_and_how_to_go_on(flowmill):
    flowmill.write("halve.yml", HALVE)
    flowmill.write("divide.yml", DIVIDE % 0)
    failed = flowmill("run", "halve", "n=8", status=1)
    assert json.loads(failed.stdout)["workflow-status"] == "failed"
    assert re.search(r"divide.yml:4:\d+: task 'divide' failed: .*zero", failed.stderr)
    run_id = re.search(r"flowmill runs resume (\w+)\n", failed.stderr)[1]

    flowmill.write("divide.yml", DIVIDE % 2)
    again = flowmill("runs", "resume", run_id, status=1)
    assert "mapping divide" in again.stderr and f"resume {run_id} --latest" in again.stderr
    assert flowmill.json("runs", "resume", run_id[:20], "--latest")["half"] == 4

    shown = flowmill.json("runs", "show", run_id, "--json")
    assert [task["state"] for task in shown["tasks"]] == ["failed", "failed", "success"]
    assert re.search(r"divide +3 +success", flowmill("runs", "show", run_id).stdout)
    assert "zero" in flowmill("runs", "logs", run_id).stdout
    assert [d["revision"] for d in flowmill.json("definitions", "revisions", "divide", "--json")] == [1, 2]
    assert flowmill("definitions", "show", "divide", "--revision", 1).stdout == DIVIDE % 0


def test_a_file_of_a_template_runs_with_the_rest_of_it(flowmill, anywhere):
    flowmill.write("../sums/_install.yml", "datasets: [{path: flows/halve.yml}, {path: divide.yml}]")
    flowmill.write("../sums/flows/halve.yml", HALVE)
    for divisor in (2, 4):
        flowmill.write("../sums/divide.yml", DIVIDE % divisor)
        assert flowmill.json("run", "../sums/flows/halve.yml", "n=8")["half"] == 8 / divisor


def test_a_file_is_not_mistaken_for_the_projects_own_of_the_same_name(flowmill, echo):
    flowmill.write("../other.yml", echo.read_text().replace("got", "other"))
    assert "echo.yml also defines" in flowmill("run", "../other.yml", status=2).stderr


def test_stored_text_cannot_drive_the_terminal(flowmill, echo):
    text = "\x1b]0;title\x07\x9b2J\u202e[bold]"
    ran = flowmill("run", "echo", f"text={text}")
    assert json.loads(ran.stdout)["got"]["text"] == text
    [run] = flowmill.json("runs", "list", "--json")
    flowmill.write("odd.yml", 'mapping: {name: odd, "\\e[2J": 1}')
    printed = ran.stdout + flowmill("runs", "show", run["id"]).stdout + flowmill("validate", "odd.yml").stdout
    assert "\\u001b[2J" in printed and not set(printed) & set("\x1b\x07\x9b\u202e")


def test_a_closed_pipe_is_quiet(flowmill, echo):
    reading, writing = os.pipe()
    os.close(reading)
    stderr = flowmill.finish(flowmill.start("run", "echo", stdout=writing), status=141).stderr
    os.close(writing)
    assert re.fullmatch(r"Run \w+ succeeded in .*\n", stderr)


def test_closed_streams_do_not_stop_a_run(flowmill, echo):
    subprocess.run(
        ["sh", "-c", '"$0" -m flowmill run echo <&- >&- 2>&-', sys.executable], cwd=flowmill.folder, check=True
    )
    assert [run["state"] for run in flowmill.json("runs", "--json")] == ["success"]


def test_a_missing_input_is_named_and_no_resume_is_offered(flowmill, anywhere):
    flowmill("install", "knowledge-base")
    stderr = flowmill("run", "ask", status=1).stderr
    assert "no key 'question'" in stderr and "key=value" in stderr and "resume" not in stderr


def test_a_short_run_imports_nothing_heavy(flowmill, echo):
    command = [sys.executable, "-X", "importtime", "-m", "flowmill", "run", "echo.yml"]
    log = subprocess.run(command, cwd=flowmill.folder, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"\| +(\w+)", log))
    assert "uvloop" in imported
    assert not imported & {"rich", "aiohttp", "httpx", "numpy", "pydantic", "cryptography"}
