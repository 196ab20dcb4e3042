import pytest

from flowmill.formats.workflow import read_definitions, spec_of

BROKEN = """\
workflow:
  name: broken
  title: Broken
  outputs:
    workflow-status: "'executed'"
  tasks:
    - type: promt
      name: first
    - type: mapping
      name: second
      condtion: "True"
      inputs:
        total: "lenn($.get('rows'))"
        more: "[1, 2"
    - type: connector
      continue_on_error: maybe
      connector: {name: api, command: get-x}
      foreach: {name: row}
"""


def test_every_mistake_is_reported_at_once_with_its_line_and_fix():
    definitions, problems = read_definitions(BROKEN, "broken.yml")

    assert definitions == []
    assert [(p.at.line, p.severity) for p in problems] == [
        (7, "error"),
        (11, "warning"),
        (13, "error"),
        (14, "error"),
        (15, "error"),
        (16, "error"),
        (18, "error"),
    ]
    assert str(problems[0]) == "broken.yml:7:13: 'promt' is not a task type [unknown-task-type]\n  fix: write 'prompt'"
    assert problems[1].fix == "write 'condition'"
    assert all(problem.fix for problem in problems)


def test_strict_reading_refuses_what_lenient_reading_warns_of():
    text = "mapping:\n  name: m\n  colour: red\n"

    assert [p.severity for p in read_definitions(text, "m.yml")[1]] == ["warning"]
    assert [p.severity for p in read_definitions(text, "m.yml", strict=True)[1]] == ["error"]


def test_p19_names_stay_the_text_that_was_typed():
    names = ["no", "on", "12:30", "2025-01-01", "1.10", "007", "true"]
    text = "mappings:\n" + "".join(f"  - name: {name}\n" for name in names)

    assert [definition.name for definition in read_definitions(text, "m.yml")[0]] == names


def test_a_file_with_no_known_root_key_says_which_was_meant():
    (problem,) = read_definitions("worklow:\n  name: w\n", "w.yml")[1]

    assert (problem.code, problem.fix) == ("no-definition", "write 'workflow'")


def test_a_config_text_that_only_looks_like_an_expression_is_refused():
    source = """workflow: {name: w, tasks: [{type: log, name: say, config: {message: "$['rows']"}}]}"""
    assert "not-an-expression" in [problem.code for problem in read_definitions(source, "w.yml")[1]]


@pytest.mark.filterwarnings("error")
def test_a_default_that_python_would_warn_of_is_read_in_silence():
    (definition,), _ = read_definitions("workflow:\n  name: w\n  inputs:\n    a: $.get('a', '\\d')\n", "w.yml")

    assert spec_of(definition).input_schema()["properties"]["a"]["default"] == "\\d"


def test_a_number_too_large_for_a_float_is_a_problem_like_any_other():
    text = f"eval: {{name: e, source: a, columns: [a], score: $, variants: [{{workflow: w, minimum: {10**400}}}]}}"

    assert any("minimum" in problem.cause for problem in read_definitions(text, "e.yml")[1])
