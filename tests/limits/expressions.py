"""What is too dear to reach for tests/fuzz/test_limits.py, of docs/expressions.md and docs/pebble.md."""

from flowmill.expressions.pebble import compile_template
from flowmill.expressions.python import compile_expression
from tests.limits.limit import MB, limit


def python(source, value=None):
    return compile_expression(source, bare_words=False)(value, None)


def pebble(source, **context):
    return compile_template(source).render(context)


@limit(3000, "100,000,000 steps", over=5001)
def steps(size, folder):
    assert python(f"[0 for _ in range({size}) for item in $ if item]", [0] * 10_000) == []


@limit(100, "10 seconds", over=20_000, far=10**7)
def processor_seconds(size, folder):
    """Each search takes some milliseconds, and few steps."""
    assert python(f"sum(-1 in $ for _ in range({size}))", [0] * 500_000) == 0


@limit(500, "", over=5000, cheap=True)
def recursion(size, folder):
    assert python(f"(lambda f: f(f, {size}))(lambda f, n: n and 1 + f(f, n - 1))") == size


@limit(200_000_000, "200,000,000")
def text_length(size, folder):
    assert python(f"len('x' * {size})") == size


@limit(999, "1,000,000,000", over=1001)
def made_in_all(size, folder):
    assert python(f"sum(len('x' * $) for _ in range({size}))", 10**6) == size * 10**6


@limit(999, "1,000,000,000", over=1001)
def shared_parts(size, folder):
    assert len(python(f"[$] * {size}", "x" * 10**6)) == size


@limit(15, "2 seconds", over=40, far=4000)
def pattern_seconds(size, folder):
    """Each letter doubles the time."""
    assert python("bool(re.match('(a|a)+$', $))", "a" * size + "!") is False


@limit(10_000_000, "10,000,000", far=10**8)
def html_length(size, folder):
    assert python("len(bs4($).text)", "x" * size) == size


@limit(2400, "100,000,000 steps", over=2501)
def template_steps(size, folder):
    loops = "{% for a in items %}{% for b in items %}{% endfor %}{% endfor %}"
    assert pebble(loops, items=[0] * size) == ""


@limit(10, "10 seconds", over=20_000, far=10**6)
def template_seconds(size, folder):
    source = "{% for a in range(1, size) %}{% if items contains -1 %}!{% endif %}{% endfor %}"
    assert pebble(source, size=size, items=[0] * 500_000) == ""


@limit(200, "200,000,000", far=900)
def template_text(size, folder):
    assert len(pebble("{% for a in range(1, n) %}{{ text }}{% endfor %}", n=size, text="x" * 10**6)) == size * 10**6


@limit(19_000_000, "20,000,000", over=20_000_001)
def template_items(size, folder):
    """Its numbers weigh so much that the limit on bytes comes just before."""
    assert pebble("{{ range(1, size) | length }}", size=size) == str(size)


@limit(999, "1,000,000,000", over=1001)
def template_made(size, folder):
    source = "{% for a in range(1, size) %}{% set b = text | upper %}{% endfor %}"
    assert pebble(source, size=size, text="x" * 10**6) == ""


@limit(100, "100", cheap=True)
def render_passes(size, folder):
    chain = {f"v{number}": f"{{{{ v{number + 1} }}}}" for number in range(size)}
    assert pebble("{{ render(v0) }}", **chain, **{f"v{size}": "end"}) == "end"


@limit(100_000, "100,000", cheap=True)
def template_repeats(size, folder):
    assert pebble("{{ 'b' | split(pattern) | first }}", pattern=f"a{{{size}}}") == "b"


@limit(15, "2 seconds", over=40, far=4000)
def template_pattern_seconds(size, folder):
    assert pebble("{{ text | split('^(a|a)+$') | length }}", text="a" * size + "!") == "1"


@limit(10**5, "5 seconds", over=10**9)
def jq_seconds(size, folder):
    assert pebble("{{ 1 | jq(query) | first }}", query=f"reduce range({size}) as $n (0; . + 1)") == str(size)


@limit(10**8, "2,000,000,000 bytes", over=2 * 10**9, far=2_100_000_000, extra_memory=2000 * MB)
def jq_memory(size, folder):
    """In a process of its own, which would inherit a lower cap."""
    assert pebble("{{ 1 | jq(query) | first }}", query=f'"x" * {size} | length') == str(size)
