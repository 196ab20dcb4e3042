"""Each limit of the manual that is cheap to reach, from both sides: the last size that works, and the next."""

import pytest

from flowmill.core.problem import FlowmillError
from flowmill.expressions.pebble import compile_template
from flowmill.expressions.python import compile_expression
from flowmill.formats.yaml import load_yaml


def python(source, value=None):
    return compile_expression(source, bare_words=False)(value, None)


def pebble(source, **context):
    return compile_template(source).render(context)


def yaml(text):
    return load_yaml(text, "f.yml")


def nested(depth, start="[", middle="1", end="]"):
    return start * depth + middle + end * depth


def lists(depth):
    return [lists(depth - 1)] if depth else 1


COUNTDOWN = "{% macro f(n) %}{{ n > 1 ? f(n - 1) : '' }}{% endmacro %}{{ f(n) }}"
LIMITS = {
    "source": (100_000, lambda n: python(repr("a" * (n - 2)))),
    "nesting": (150, lambda n: python(nested(n))),
    "nested calls": (150, lambda n: python(nested(n, "str(", "1", ")"))),
    "nested lambdas": (150, lambda n: python(f"bool({'lambda: ' * (n - 1)}1)")),
    "operators": (150, lambda n: python("$" + " + $" * n, 1)),
    "items": (20_000_000, lambda n: python(f"len(range({n}))")),
    "depth of a value": (200, lambda n: python("str($)", lists(n))),
    "bits by shifting": (14_000, lambda n: python(f"str(1 << {n - 1})")),
    "bits by raising": (14_000, lambda n: python(f"2 ** {n - 1}")),
    "bits as written": (14_000, lambda n: python(bin(2**n - 1))),
    "width": (10_000, lambda n: python(f"format(1, '{n}')")),
    "precision": (10_000, lambda n: python(f"'%.{n}f' % 1")),
    "date format": (10_000, lambda n: python("date.min.strftime($)", "a" * n)),
    "pattern": (10_000, lambda n: python("re.search($, $).end()", "a" * n)),
    "repeats": (100_000, lambda n: python("bool(re.match($, ''))", f"a{{{n}}}")),
    "template": (1_000_000, lambda n: pebble("{{ 1 }}".ljust(n))),
    "brackets in a template": (64, lambda n: pebble(f"{{{{ {nested(n, '(', '1', ')')} }}}}")),
    "calls in a template": (64, lambda n: pebble(f"{{{{ {nested(n, 'max(', '1', ')')} }}}}")),
    "tags": (64, lambda n: pebble(nested(n, "{% if true %}", "{{ 1 }}", "{% endif %}"))),
    "macros": (50, lambda n: pebble(COUNTDOWN, n=n)),
    "bits in a template": (14_000, lambda n: pebble("{{ n * 2 }}", n=2 ** (n - 2))),
    "pattern in a template": (10_000, lambda n: pebble("{{ 'a' | split(text) }}", text="b" * n)),
    "yaml()": (5_000_000, lambda n: pebble("{{ yaml(text) }}", text="#" * n)),
    "date pattern": (200, lambda n: pebble("{{ now(text) }}", text="-" * n)),
    "number pattern": (100, lambda n: pebble("{{ 1 | numberFormat(text) }}", text="#" * n)),
    "file": (5 * 2**20, lambda n: yaml("#" * n)),
    "depth of a file": (100, lambda n: yaml(nested(n))),
}


@pytest.mark.parametrize(("limit", "attempt"), LIMITS.values(), ids=LIMITS)
def test_a_limit_is_where_the_manual_says(limit, attempt):
    attempt(limit)
    with pytest.raises(FlowmillError, match=r"(than|over) (\d[\d,]*) "):
        attempt(limit + 1)
