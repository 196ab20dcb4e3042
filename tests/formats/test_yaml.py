import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowmill.core.problem import FlowmillError, Invalid, Position
from flowmill.formats.yaml import MAX_DEPTH, load_yaml, read_text


def refusal(text):
    with pytest.raises(Invalid) as caught:
        load_yaml(text, "f.yml")
    return caught.value.problem


@pytest.mark.parametrize("word", ["no", "on", "Yes", "12:30", "2025-01-01", "1_000", "0b1", "1.2.3", "="])
def test_p19_words_that_older_yaml_converts_stay_text(word):
    assert load_yaml(f"{word}: {word}", "f.yml").value == {word: word}


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *[("007", 7), ("-3", -3), ("0x1F", 31), ("0o17", 15), ("1.10", 1.1), ("1e3", 1000.0), ("-.inf", -math.inf)],
        *[("true", True), ("False", False), ("~", None), ("null", None)],
    ],
)
def test_a_scalar_has_its_core_type_as_a_value_and_stays_text_as_a_key(typed, value):
    yaml = load_yaml(f"{typed}: {typed}\nquoted: '{typed}'", "f.yml")

    assert yaml.value == {typed: value, "quoted": typed}
    assert type(yaml.value[typed]) is type(value)
    assert yaml.text(yaml.value, typed) == typed


def test_p19_a_repeated_key_warns_with_both_lines_and_the_last_wins():
    yaml = load_yaml("task:\n  outputs: {a: 1}\n  name: x\n  outputs: {b: 2}\n", "f.yml")

    [problem] = yaml.problems
    assert (problem.code, problem.severity, problem.at) == ("repeated-key", "warning", Position("f.yml", 4, 3))
    assert all(part in problem.cause for part in ("'outputs'", "line 2", "line 4"))
    assert yaml.value["task"]["outputs"] == {"b": 2}


def test_a_value_in_curly_quotes_keeps_them_with_a_warning():
    yaml = load_yaml("a: “x”\nb: '“x”'\nc: “x” or “y”\n", "f.yml")

    assert yaml.value["a"] == "“x”"
    assert [(each.code, each.severity, each.at.line) for each in yaml.problems] == [("curly-quotes", "warning", 1)]


def test_keys_values_and_items_know_their_places():
    yaml = load_yaml("# note\nitems:\n  - one\n  - key:  two\n", "f.yml")
    items = yaml.value["items"]

    assert yaml.key_at(yaml.value, "items") == ("f.yml", 2, 1)
    assert yaml.at(items, 0) == ("f.yml", 3, 5)
    assert yaml.at(items[1], "key") == ("f.yml", 4, 11)
    assert yaml.at(items[1], "absent") == ("f.yml", 4, 5)


def test_merged_keys_yield_to_typed_ones_and_to_earlier_merges():
    yaml = load_yaml("a: &a {x: 1.10, y: 1}\nb: &b {x: 2, z: 2}\nc:\n  y: 3\n  <<: [*a, *b]\n  z: 3\n", "f.yml")

    assert yaml.value["c"] == {"x": 1.1, "y": 3, "z": 3}
    assert yaml.text(yaml.value["c"], "x") == "1.10"
    assert yaml.problems == []


def test_standard_tags_and_empty_documents_are_accepted():
    assert load_yaml("---\n[!!str 1, !!float 1, !!int '2']\n---\n", "f.yml").value == ["1", 1.0, 2]
    assert load_yaml("# nothing\n", "f.yml").value is None


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a:\n\tb: 1\n", 2, "tab"),
        ("a:\n  b: 1\n\tc: 2\n", 3, "tab"),
        ("a: 1\nb: $.get('x', {'k': 1})\n", 2, "holds `: `"),
        ('a: 1\nb: "open\nc: 2\n', 2, "never closed"),
        ('a: "open\nb: 2\nc: "fine"\n', 1, "quote opens"),
        ("a: 'x' + $.get('y')\n", 1, "goes on with"),
        ('a: "\\d+"\n', 1, "backslash"),
        ("a: {{ name }}\n", 1, "starts with `{`"),
        ("a: [1, 2\nb: 3\n", 1, "does not end"),
        ("a:\n    b: 1\n  c: 2\n", 3, "indentation"),
        ("a: 1\nb\nc: 2\n", 2, "key: value"),
        ("a:\n  b:\xa01\n  c: 2\n", 2, "no-break space"),
        ("a:\n  b: 1\n\xa0\xa0c: 2\n", 3, "no-break space"),
        ("```yaml\na: 1\n```\n", 1, "Markdown"),
        ("a: @me\n", 1, "`@`"),
        ("a: 1\nb: \x07\n", 2, "control character"),
        ("a: *nowhere\n", 1, "alias"),
        ("a: &loop [*loop]\n", 1, "alias"),
        ("a: 1\n---\nb: 2\n", 3, "second YAML document"),
        ("<<: 3\n", 1, "merges"),
        ("a: !!python/object/apply:os.getcwd []\n", 1, "not allowed"),
        ("a: !!int many\n", 1, "does not fit"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_a_fix(text, line, words):
    problem = refusal(text)

    assert (problem.at.file, problem.at.line) == ("f.yml", line)
    assert words in problem.cause
    assert problem.fix


@pytest.mark.parametrize("opening", ["[", "{a: ", "- "])
def test_deep_nesting_is_refused(opening):
    assert refusal(opening * 500_000).code == "yaml-too-deep"


def test_nesting_up_to_the_limit_is_read():
    assert load_yaml("[" * MAX_DEPTH + "]" * MAX_DEPTH, "f.yml").value


def test_depth_counts_through_aliases():
    chain = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
    assert refusal(chain).code == "yaml-too-deep"


def test_aliases_count_as_what_they_stand_for():
    doubling = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    assert refusal(doubling).code == "yaml-too-large"
    assert refusal(f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]").code == "yaml-too-large"


def test_oversized_text_is_refused():
    assert refusal("#" * 6_000_000).code == "file-too-large"


@given(st.text("ab1 \n\r\t:-[]{}'\"&*!|>#?,<%@\\\x85\u2028\ufeff", max_size=30))
def test_any_text_is_read_or_refused_without_a_traceback(text):
    try:
        load_yaml(text, "f.yml")
    except Invalid as error:
        assert error.problem.at.line >= 1


def test_a_file_saved_on_windows_reads_as_the_clean_one(tmp_path):
    (tmp_path / "f.yml").write_bytes(b"\xef\xbb\xbfa: |\r\n  caf\xc3\xa9\r\n")
    assert read_text(tmp_path / "f.yml") == "a: |\n  café\n"


@pytest.mark.parametrize(
    ("data", "code", "line"),
    [(None, "file-not-found", 0), (b"a: 1\nb: caf\xe9", "file-not-utf8", 2), (b"#" * 2**21, "file-too-large", 0)],
    ids=["missing", "latin-1", "large"],
)
def test_an_unreadable_file_is_named(tmp_path, data, code, line):
    path = tmp_path / "f.yml"
    if data:
        path.write_bytes(data)
    with pytest.raises(FlowmillError) as caught:
        read_text(path, megabytes=1)
    assert (caught.value.code, caught.value.problem.at) == (code, Position(str(path), line))
