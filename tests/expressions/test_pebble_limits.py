"""No template runs away, reaches outside its context, or fails with anything but a FlowmillError."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from flowmill.core import codec
from flowmill.core.problem import FlowmillError
from flowmill.expressions.pebble import compile_template, jq_process, library
from flowmill.expressions.pebble.operators import BINARY, TESTS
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
        "{{ 1..99999999999 }}",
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


def test_random_templates_fail_only_with_flowmill_errors():
    library.load()
    pick = random.Random(5)
    context = {"m": {"a": {"b": None}}, "l": [2, "a", [1.5]], "t": datetime(2024, 1, 31, tzinfo=UTC), "b": b"\xff"}
    context |= {"span": timedelta(1), "nan": float("nan"), "inf": float("inf"), "odd": "\ud800\0", "set": {1, "a"}}
    atoms = [*context, "m.a.b", "l[0]", "nope", "null", "true", "0", "-1", "3", "2.5", "9" * 30, "[]", "''", "'a'"]
    atoms += ["'('", "'.'", "'DAYS'", "'yyyy-MM'", "'UTC'", "'fr'", "'2024-03-05'", "'{a:1}'", "'{{ l }}'", "'#.0'"]
    tags = ["{{ @ }}"] * 6 + ["{% if @ %}a{% endif %}", "{% for x in @ %}{{ x }}{% endfor %}", '{{ "#{@}" }}']

    def expression(depth):
        if not depth:
            return pick.choice(atoms)
        left, right = expression(depth - 1), expression(pick.randrange(depth))
        arguments = ", ".join(pick.choices(atoms, k=pick.choice([0, 0, 1, 1, 2, 3])))
        return pick.choice(
            [f"({left} | {pick.choice(list(library.FILTERS))}({arguments}))"] * 4
            + [f"{pick.choice(list(library.FUNCTIONS))}({arguments})", f"({left} is {pick.choice(list(TESTS))})"]
            + [f"({left} {pick.choice([*BINARY, 'and', '??'])} {right})", f"{left}[{right}]", f"{{{left}: {right}}}"]
        )

    rendered = 0
    for _ in range(6000):
        source = pick.choice(tags).replace("@", expression(pick.randint(1, 2)))
        if pick.random() < 0.2:
            cut = pick.randrange(len(source))
            source = source[:cut] + pick.choice(["", *"{}%#\"'(|.-\\"]) + source[cut + pick.randrange(4) :]
        try:
            compile_template(source).render(context)
            codec.encode(compile_template(source).value(context))
            rendered += 1
        except FlowmillError as error:
            assert error.code != "unstorable-value", source

    assert rendered > 600


def test_the_manual_names_every_filter_function_and_test():
    library.load()
    page = (ROOT / "docs/pebble.md").read_text()

    names = [*library.FILTERS, *library.FUNCTIONS, *library.SUPPLIED, *TESTS]
    assert [name for name in names if f"`{name}`" not in page and f"`{name}(" not in page] == []
