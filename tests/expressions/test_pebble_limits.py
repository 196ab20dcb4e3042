"""No template runs away, reaches outside its context, or fails with anything but a FlowmillError."""

import pytest

from flowmill.core.problem import FlowmillError
from flowmill.expressions.pebble import compile_template, jq_process, library
from flowmill.expressions.pebble.operators import TESTS
from flowmill.expressions.python import limits, patterns
from tests.support.needs import ROOT

DOUBLED = "{% set a = [1] %}{% for i in 1..60 %}{% set a = [a, a] %}{% endfor %}"
ALIASES = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.fixture
def tight(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SECONDS", 0.2)
    monkeypatch.setattr(limits, "MAX_BYTES", 5_000_000)
    monkeypatch.setattr(patterns, "MAX_MATCH_SECONDS", 0.1)
    monkeypatch.setattr(jq_process, "MAX_SECONDS", 0.3)
    jq_process.stop()
    yield
    jq_process.stop()


@pytest.mark.parametrize(
    "source",
    [
        "{{ 1..20000001 }}",
        "{{ 1..99999 | chunk(1) | length }}",
        "{% set r = 1..9999 %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
        "{% set s = 'ab' %}{% for i in 1..99 %}{% set s = s ~ s %}{% endfor %}",
        "{% set n = 9 %}{% for i in 1..99 %}{% set n = n * n %}{% endfor %}",
        DOUBLED + "{{ a }}",
        DOUBLED + "{{ render(a) }}",
        "{{ yaml(aliases) }}",
        "{{ fromJson(deep) }}",
        "{{ 'a' | nindent(99999999999) }}",
        "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
        "{{ render(again) }}",
        "{{ '" + "a" * 60 + "!' | split('(a|aa)+$') }}",
        "{{ 1 | jq('last(repeat(1))') }}",
        "{{ " + "(" * 100 + "1" + ")" * 100 + " }}",
        "{{ 1" + " + 1" * 5000 + " }}",
    ],
    ids=lambda source: source[-30:],
)
def test_runaway_templates_are_stopped(source, tight):
    context = {"again": "{{ render(again) }}", "aliases": ALIASES, "deep": "[" * 100_000}

    with pytest.raises(FlowmillError) as caught:
        compile_template(source).render(context)

    assert caught.value.code == "expression-limit"


def test_jq_works_again_after_it_was_stopped(tight):
    with pytest.raises(FlowmillError):
        compile_template("{{ 1 | jq('last(repeat(1))') }}").render({})

    assert compile_template("{{ 1 | jq('. + 1') }}").render({}) == "[2]"


def test_jq_sees_no_environment_and_no_file(tight, tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVATE", "hunter2")
    (tmp_path / "private.json").write_text('"hunter2"')
    query = compile_template("{{ 1 | jq(program) }}")

    assert query.render({"program": "env, $ENV"}) == "[{},{}]"
    with pytest.raises(FlowmillError, match="does not compile"):
        query.render({"program": f'import "private" as $p {{search: "{tmp_path}"}}; $p'})


def test_the_manual_names_every_filter_function_and_test():
    library.load()
    page = (ROOT / "docs/pebble.md").read_text()

    names = [*library.FILTERS, *library.FUNCTIONS, *library.SUPPLIED, *TESTS]
    assert [name for name in names if f"`{name}`" not in page and f"`{name}(" not in page] == []


@pytest.mark.parametrize("number", [1_700_000_000_000, 10**17, 10**30])
def test_a_number_that_is_no_time_says_so(number):
    with pytest.raises(FlowmillError, match="not milliseconds"):
        compile_template("{{ n | date }}").render({"n": number})
