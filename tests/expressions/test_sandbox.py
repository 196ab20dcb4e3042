import re
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from flowmill.core.problem import FlowmillError
from flowmill.expressions.pebble import compile_template
from flowmill.expressions.python import limits, patterns

ESCAPES = [
    "open('notes.txt')",
    "__import__('os')",
    "__import__('datetime').sys",
    "eval('1')",
    "getattr($, 'clear')",
    "[globals(), vars(), __builtins__]",
    "''.__class__",
    "$.__class__",
    "type('').__mro__",
    "type('a', (), {})",
    "type($)()['x'].mro()",
    "(lambda: '').__globals__",
    "(x for x in '').gi_frame",
    "[len][0].meter",
    "[json][0]",
    "json.codecs['']",
    "re.compile('a').scanner('a')",
    "'{0.__class__}'.format(1)",
    "str.format('{a.real}', a=1)",
    "'{a.__class__}'.format_map({'a': 1})",
    "f'{$.__class__}'",
    "f'{(lambda: 1)}'",
    "'a'.encode('punycode')",
    "bs4('<p>').decompose()",
    "bs4('<p>').builder",
    "bs4('<p>').find(string=re.compile('a'))",
    "$.clear()",
    "$['rows'].sort()",
    "$.context.update(a=1)",
    "list(map($['rows'].append, [1]))",
    "list.append($['rows'], 1)",
    "$['rows'].__iadd__([1])",
    "[0 for $['rows'][0] in [9]]",
    "[0 for $.rows in [9]]",
    "[($ := 1)]",
    "[(yield)]",
    "[await $]",
    "[x async for x in $]",
    "[lambda: 1]",
]

# Tiny in memory, 2**60 leaves when written out.
TREE = "[a := (0,), [a := (a, a) for _ in range(60)]][1][-1]"
TWIN = TREE.replace("a :=", "b :=").replace("(a, a)", "(b, b)")
WIDE = "[chr(120) * 10**6] * 10**6"

RUNAWAYS = [
    "9 ** 9 ** 9",
    "pow(9, 10**9)",
    "1 << 10**10",
    "[n := 9, [n := n * n for _ in range(99)]]",
    "math.prod(range(1, 10**6))",
    "int('f' * 10**6, 16)",
    "round(1, -10**9)",
    "'a' * 10**10",
    "10**10 * [0]",
    "[s := 'a' * 10**6, [s := s + s for _ in range(99)]]",
    "['a' * 10**7 for _ in range(1000)]",
    "[s := 'a' * 10**7, [s[1:] for _ in range(1000)]]",
    "sum(range(10**12))",
    "'a' in range(10**30)",
    "[0 for a in range(10**6) for b in range(10**6) if a < 0]",
    "any(a < 0 for a in range(10**6) for b in range(10**6))",
    "(lambda f: f(f))(lambda f: f(f))",
    "(lambda f: f(f, 99))(lambda f, n: n and f(f, n - 1) + f(f, n - 1))",
    "[g := iter(''), [g := zip(g) for _ in range(10**5)], list(g)][2]",
    "[g := iter(''), [g := (lambda h: (x for x in h))(g) for _ in range(10**5)], list(g)][2]",
    "[t := (), [t := (t,) for _ in range(10**5)], {t: 1}]",
    "[str(s) for s in ['a' * 10**6] for _ in range(10**4)]",
    "(lambda s: [str(s) for _ in range(10**4)])('a' * 10**6)",
    "'a'.ljust(10**10)",
    "('a' * 10**5).replace('a', 'b' * 10**5)",
    "('a' * 10**5).join('b' * 10**5)",
    "('a' * 10**5).translate({97: 'b' * 10**5})",
    "(',' * 3 * 10**7).split(',')",
    "f'{1:>9999999999}'",
    "f'{1.0:.{10**9}f}'",
    "'{:9999999999}'.format(1)",
    "'%9999999999d' % 1",
    "'%(a)s' * 10**4 % {'a': 'b' * 10**6}",
    "json.dumps([[1]], indent=10**10)",
    "re.sub('', 'b' * 10**6, 'a' * 10**6)",
    "re.compile('((a{999}){999}){999}')",
    "re.compile('(' + 'a?' * 4000 + '){99999}')",
    "re.match('(a|aa)+$', 'a' * 99 + 'b')",
    *(
        use.replace("X", value)
        for value in (TREE, WIDE)
        for use in ("X", "(X for _ in [0])", "str(X)", "f'{ X }'", "'%s' % [X]", "json.dumps(X)", "max([X, 1])")
    ),
    *(
        use.replace("X", TREE).replace("Y", TWIN)
        for use in (
            *("X == Y", "X in [Y]", "[Y].index(X)", "sorted([X, Y])", "{X}", "{X: 1}", "{}.get(X)", "{}[X]"),
            *("set([X])", "dict([(X, 1)])", "{1}.union([X])", "{}.keys() - [X]", "{1: X}.items() | set()"),
        )
    ),
]


@pytest.mark.parametrize("source", ESCAPES)
def test_an_escape_is_refused_and_changes_nothing(run, source):
    data = {"rows": [2, 1]}
    with pytest.raises(FlowmillError):
        run(source, data)
    assert data == {"rows": [2, 1]}


@pytest.mark.parametrize(
    "source", [*RUNAWAYS, "[" + "1," * 60_000 + "]", "$" + "+1" * 5000], ids=lambda text: text[:60]
)
def test_a_runaway_is_refused(run, source, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 6_000_000)
    monkeypatch.setattr(patterns, "MAX_MATCH_SECONDS", 0.1)
    with pytest.raises(FlowmillError) as caught:
        run(source)
    assert caught.value.code == "expression-limit"


def test_the_clock_ends_work_that_takes_few_steps(run, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SECONDS", 0.05)
    with pytest.raises(FlowmillError, match="seconds"):
        run("[-1 in $ for _ in range(10**5)]", [0] * 10**6)


def test_each_evaluation_has_a_budget_of_its_own(run, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 100_000)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: run("len([x for x in range(30_000)])"), range(20))) == {30_000}


def test_large_values_pass_through_without_being_walked(run, monkeypatch):
    monkeypatch.delattr(limits.Meter, "weigh")
    data = {"rows": [{"id": 1}] * 1000}
    assert run("$", data) is data
    assert run("[{'row': row} for row in $['rows'] if row['id']]", data)[0]["row"] is data["rows"][0]
    assert run("{'rows': $.get('rows', []) or [], 'at': datetime.utcnow()}", data)["rows"] is data["rows"]


def test_a_value_that_was_read_is_measured_when_it_is_repeated(run):
    with pytest.raises(FlowmillError, match="written out"):
        run("[$['text'] for row in $['rows']]", {"text": "a" * 10**6, "rows": [0] * 10**4})


def test_real_work_on_large_values_is_within_the_limits(run):
    size = 30_000_000
    assert run("[len($ + $), len($[1:]), len(f'{$}!'.upper())]", "a" * size) == [2 * size, size - 1, size + 1]
    articles = [{"id": n, "text": "a" * 500} for n in range(3000)]
    assert run("len([row for row in $ if row not in $[1:]])", articles) == 1
    rows = run("[{'id': row['id'] + 1} for row in $ if row.get('id')]", [{"id": 1}] * 10**6)
    assert (len(rows), rows[-1]) == (10**6, {"id": 2})


def test_a_long_needle_is_found_from_the_end_as_python_finds_it(run):
    random = Random(0)
    for _ in range(300):
        needle = random.choice(["a" * 17, "ab" * 9, "a" * 17 + "b"])
        text = "".join(random.choices([needle, "a", "b", "ab"], k=random.randrange(6)))
        bounds = [random.choice([None, *range(-60, 60, 7)]) for _ in range(random.randrange(3))]
        most = random.randrange(-1, 3)
        calls = "[$[0].rfind($[1], *$[2]), $[0].rsplit($[1], maxsplit=$[3]), list($[0].rpartition($[1]))]"
        expected = [text.rfind(needle, *bounds), text.rsplit(needle, most), [*text.rpartition(needle)]]
        assert run(calls, [text, needle, bounds, most]) == expected


def test_a_search_from_the_end_does_not_take_the_product_of_both_lengths(run):
    """Python's own would take hours."""
    given = {"text": "a" * 10**7, "needle": "a" * 10**6 + "b" + "a" * 10**6}
    calls = "[$['text'].rfind($['needle']), len($['text'].rsplit($['needle'])), $['text'].rpartition($['needle'])[1]]"
    assert run(calls, given) == [-1, 1, ""]
    with pytest.raises(FlowmillError, match="not found"):
        run("$['text'].rindex($['needle'])", given)
    template = "{{ (text + needle + text) | substringAfterLast(needle) | substringBeforeLast(needle) | length }}"
    assert compile_template(template).render(given) == str(10**7)


@pytest.mark.parametrize("pattern", ["LONG", "(?i)x?LONG", "(?<=LONG)!", ".*?(LONG|y)"])
def test_a_long_literal_that_repeats_itself_is_found(run, pattern):
    """Uncut, it would hold the whole process for minutes."""
    given = [pattern.replace("LONG", "a" * 9900), f"b{'a' * 9900}!"]
    assert run("list(re.search($[0], $[1]).span())", given) == [*re.search(*given).span()]
    assert run("bool(re.search($[0], $[1][:5000] + 'b' + $[1][5001:]))", given) is False
