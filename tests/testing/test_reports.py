import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree.ElementTree import parse

import jsonschema_rs
import pytest

from flowmill import Flowmill
from flowmill.formats.workflow.json_schema import format_schema
from flowmill.formats.yaml import load_yaml
from flowmill.testing.differences import differences

MANUAL = (Path(__file__).parents[2] / "docs/testing.md").read_text()
FIRST, *PIECES = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)


def flowmill(*words):
    return subprocess.run([sys.executable, "-m", "flowmill", *words], capture_output=True, text=True, check=False)


def test_the_command_exits_by_what_it_finds(project):
    project.write("triage.yml", FIRST)
    project.write(
        "more.yml",
        'tests: [{name: "odd <&\\x01\\uFFFF", workflow: triage,'
        ' mocks: {label: {error: "\\0]]>"}}, inputs: {review: a}}]',
    )
    assert flowmill("test", "-k", "ANGRY review").returncode == 0

    ran = flowmill("test", "--junit", "out/results.xml", "--json")
    assert (ran.returncode, [each["passed"] for each in json.loads(ran.stdout)]) == (1, [False, True])
    report = parse("out/results.xml").getroot()
    assert (report.get("tests"), report.get("failures")) == ("2", "1")
    assert "\\u0000]]>" in report.find(".//failure").text

    project.write("more.yml", "tests: [{name: a, workflow: triage, expekt: 1}]")
    ran = flowmill("test")
    assert (ran.returncode, "more.yml:1:37" in ran.stderr) == (2, True)


def test_the_schema_takes_the_manuals_examples():
    schema = jsonschema_rs.validator_for(format_schema())
    schema.validate(load_yaml(FIRST, "").value)
    for piece in PIECES:
        schema.validate({"tests": [{"name": "a", **load_yaml(piece, "").value}]})
    assert not schema.is_valid({"tests": [{"name": "a", "mock": {}}]})


async def test_a_slip_in_a_test_is_reported_and_stops_no_run(project):
    project.write(
        "a.yml",
        "workflow: {name: a, title: A, outputs: {workflow-status: \"'executed'\"},"
        " tasks: [{type: expression, name: b, outputs: {c: 1}}]}\ntests: [{name: a, mock: 1}]",
    )
    project.write("theirs.yml", "tests: [{vars: {a: 1}, assert: []}]\nprompts: [hello]")
    async with Flowmill(project=project.folder) as mill:
        assert [(each.code, each.severity) for each in await mill.validate(["."])] == [("unknown-key", "warning")]
        assert (await mill.run("a")).state.ok


@pytest.mark.parametrize(
    ("expression", "lines"),
    [
        ("len($['rows']) > 2", ["`len($['rows'])` is 2", "`$['rows']` is [{'n': 1}, {'n': 5}]"]),
        ("$['rows'] == [{'n': 1}, {'n': 2}]", ["- [1]['n']: 2", "+ [1]['n']: 5"]),
        ("all(row['n'] < 3 for row in $['rows'])", ["`row['n']` is 5"]),
        ("$.get('rowz')", ["there is no output 'rowz': write 'rows'"]),
    ],
)
def test_a_failure_shows_the_values_that_decided_it(project, expression, lines):
    project.workflow("- {type: expression, name: a, outputs: {b: 1}}", outputs="{rows: [{n: 1}, {n: 5}]}")
    failure = project.failures(f"expect: {json.dumps(expression)}")
    assert expression in failure
    assert all(line in failure for line in lines), failure


def test_differences_stay_short():
    rows = list(range(1000))
    assert differences(rows, [*rows[:500], "new", *rows[500:]])[1:] == ["+ [500]: 'new'"]
    assert len(differences(list(range(10**5)), list(range(1, 10**5 + 2)))) < 50
    _, where, old, new = differences("a" * 5000 + "b", "a" * 5000 + "c")
    assert ("5,001" in where, old[-2], new[-2]) == (True, "b", "c")
