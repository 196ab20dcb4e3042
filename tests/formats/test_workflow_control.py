"""Mistakes in the steering keys are refused when a file is read, and the JSON Schema agrees with the reader."""

import re

import jsonschema_rs
import pytest

from flowmill.formats.workflow import read_definitions
from flowmill.formats.workflow.json_schema import format_schema
from flowmill.formats.yaml import load_yaml
from flowmill.tasks.policy import parse_duration
from tests.support.needs import ROOT, shared

HEAD = "workflow:\n  name: w\n  title: W\n  outputs: {workflow-status: \"'executed'\"}\n"
LOAD = "  - {type: expression, name: load}\n"
STEP = "{type: expression, name: %s, %s}"


def with_task(keys):
    return f"{HEAD}  tasks:\n{LOAD}  - {{{keys}}}\n"


def plain(keys):
    return with_task(f"type: expression, name: a, {keys}")


def grouped(*tasks):
    return with_task(f"type: group, name: g, tasks: [{', '.join(STEP % each for each in tasks)}]")


def with_key(keys):
    return f"{HEAD}  tasks:\n{LOAD}  {keys}\n"


@pytest.mark.parametrize(
    ("text", "code", "said"),
    [
        (plain("next: laod"), "unknown-next", "write 'load'"),
        (plain("next: \"'laod' if $.get('x') else 'end'\""), "unknown-next", "write 'load'"),
        (plain("needs: [load]"), "misplaced-key", "group"),
        (plain("timeout: 5 minutes"), "bad-duration", "5m"),
        (plain("timeout: -1"), "bad-duration", "5m"),
        (plain("retry: {atempts: 3}"), "unknown-key", "write 'attempts'"),
        (plain("retry: {attempts: 0}"), "bad-value", "1 or more"),
        (plain("errors: [{type: logg, name: x}]"), "unknown-task-type", "write 'log'"),
        (grouped(("a", "needs: b"), ("b", "needs: [c]"), ("c", "needs: a")), "cycle", "a -> b -> c -> a"),
        (grouped(("first", ""), ("b", "needs: [frist]")), "unknown-need", "write 'first'"),
        (grouped(("a", "next: b"), ("b", "needs: a")), "misplaced-key", "condition"),
        (grouped(("a", "next: load")), "unknown-next", "end"),
        (with_task("type: wait, name: a, config: {for: soon}"), "bad-duration", "30s"),
        (with_task("type: wait, name: a, config: {fro: 1s}"), "unknown-key", "remove it"),
        (with_task("type: wait, name: a, config: {resume: {}, aprovers: [x]}"), "unknown-key", "write 'approvers'"),
        (with_task("type: wait, name: a, config: {resume: {approvers: [x]}}"), "misplaced-key", "beside"),
        (with_task("type: wait, name: a, config: {resume: {type: thing}}"), "bad-schema", "correct"),
        (with_key("schema: {input: {}}"), "unknown-key", "write 'inputs'"),
        (with_key("concurrency: {excess: cancle}"), "bad-value", "write 'cancel'"),
        (with_key("concurrency: {limit: 2}\n  keep: {a: 1}"), "bad-value", "one at a time"),
        (with_key("defaults: {promt: {timeout: 1m}}"), "unknown-task-type", "write 'prompt'"),
        (with_key("defaults: {expression: {timeout: never}}"), "bad-duration", "30s"),
        (with_task("type: workflow, name: w") + "  keep: {a: 1}\n", "waits-for-itself", "wait: false"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_a_fix(text, code, said):
    problems = [problem for problem in read_definitions(text, "w.yml")[1] if problem.code == code]
    assert [(problem.severity, problem.at.line) for problem in problems] == [("error", 7)]
    assert said in str(problems[0])


def test_durations_are_seconds_or_have_units():
    assert [parse_duration(each) for each in (2, "2", "1.5m", "250ms", "1h 30m", "2d")] == [
        2,
        2,
        90,
        0.25,
        5400,
        172800,
    ]


def sound_files(paths):
    texts = {str(path): path.read_text() for path in paths}
    return {name: text for name, text in texts.items() if not read_definitions(text, name)[1]}


@pytest.fixture(scope="module")
def validator():
    return jsonschema_rs.validator_for(format_schema())


def misfits(validator, texts):
    return [name for name, text in texts.items() if not validator.is_valid(load_yaml(text, name).value)]


def test_our_own_files_and_the_manuals_examples_fit_the_schema(validator):
    folders = ("agents", "workflows", "prompts", "mappings", "templates", "benchmarks/workflows")
    texts = sound_files(path for folder in folders for path in (ROOT / folder).rglob("*.yml"))
    examples = re.findall(r"```yaml\n(workflow:.*?)```", (ROOT / "docs/control-flow.md").read_text(), re.S)
    assert [read_definitions(text, "example")[1] for text in examples] == [[]] * len(examples)
    assert len(texts) > 10
    assert len(examples) > 2
    assert misfits(validator, texts | {str(number): text for number, text in enumerate(examples)}) == []


def test_every_sound_gallery_file_fits_the_schema(validator):
    texts = sound_files(shared("corpus/gallery").rglob("*.yml"))
    assert len(texts) > 300
    assert misfits(validator, texts) == []


@pytest.mark.parametrize(
    "text",
    [
        plain("retyr: {}"),
        plain("timeout: soon"),
        with_task("type: promt, name: a"),
        with_task("type: group, name: g, tasks: [{type: log, name: a, config: {}}]"),
        with_key("concurrency: {excess: drop}"),
    ],
)
def test_the_schema_refuses_what_the_reader_does(validator, text):
    assert misfits(validator, {"good": plain("timeout: 5m, continue-on-error: yes"), "bad": text}) == ["bad"]
