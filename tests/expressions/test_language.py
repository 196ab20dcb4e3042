from datetime import UTC, date, datetime, timedelta

import pytest

from flowmill.core.codec import decode, encode
from flowmill.core.problem import FlowmillError
from flowmill.expressions.python import DROPPED, compile_expression, compile_value

DATA = {"n": 2, "name": " Ada ", "rows": [{"k": 2}, {"k": 1}], "doc": {"a": 1}, "html": "<p class='x'>a <b>b</b></p>"}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("$['n'] + $.get('n') + $.get('m', 1)", 5),
        ("$.get('n') > 1\nand $.get('n') !== 3  # a comment with a $", True),
        ("{**$.get('doc'), 'b': [*$.(ids), null]}", {"a": 1, "b": [1, 2, None]}),
        ("[row['k'] * $.get('n') for row in $.get('rows')]", [4, 2]),
        ("[context.get('year'), $.context.get('year'), $.context('no', 1), $.(no)]", [2024, 2024, 1, None]),
        ("$.context['meta']", {"n": 1}),
        ("['$.(year)', $.(team-name), $.('year'), '$.(code)']", ["2024", "O'Neil", 2024, "'+str(1/0)+'"]),
        ("f\"$.(year): {$.get('n'):03d} {$.(team-name)!r} {{$}} $5\"", '2024: 002 "O\'Neil" {$} $5'),
        ("f\"{$.get('n'):>{$.(meta)['n'] + 2}}\"", "  2"),
        (
            "['$in', \"''\", 'a !== b ====', r'\\$', b'$', '_dollar_0_']",
            ["$in", "''", "a !== b ====", "\\$", b"$", "_dollar_0_"],
        ),
        ("1 if$.get('n')else 0", 1),
        ("$.fill('{year} {other} {team-name}')", "2024 {other} O'Neil"),
        ("sorted($.get('rows'), key=lambda row: row['k'])", [{"k": 1}, {"k": 2}]),
        ("max($.get('doc'), key=$.get('doc').get)", "a"),
        ("list(map(str.strip, [$.get('name')]))", ["Ada"]),
        ("[y for x in range(4) if (y := x * 2) > 2]", [4, 6]),
        ("[len for len in (1, 2)] + [len('a')]", [1, 2, 1]),
        ("[rest for first, *rest in ['abc']]", [["b", "c"]]),
        ("next((x for x in range(10**7) if x > 2), None)", 3),
        ("sum([[1], [2]], [])", [1, 2]),
        (
            "[isinstance(1, (str, int)), isinstance('', str | list), type([]) is list, type(1).__name__]",
            [True] * 3 + ["int"],
        ),
        ("'{} {n:.1f} {d[a]}'.format(1, n=2, d=$.get('doc')) + '%s %03d%%' % ('a', 1)", "1 2.0 1a 001%"),
        ("json.dumps(json.loads('{\"a\": [1]}'), indent=0)", '{\n"a": [\n1\n]\n}'),
        ("json.dumps([date(2024, 1, 2)], default=str)", '["2024-01-02"]'),
        ("re.sub(r'(\\w)(\\d)', r'\\2\\1', 'a1 b2') + re.search('B(.)', 'abc', re.I).group(1)", "1a 2bc"),
        (
            "[re.findall(r'\\d+', 'a1 22'), re.split('(,)', 'a,b'), re.compile('a').match('b')]",
            [["1", "22"], ["a", ",", "b"], None],
        ),
        ("math.floor(math.pi)", 3),
        ("datetime.strptime('2024', '%Y').replace(tzinfo=timezone.utc)", datetime(2024, 1, 1, tzinfo=UTC)),
        ("__import__('datetime').date(2024, 3, 1).__sub__(datetime.timedelta(days=1))", date(2024, 2, 29)),
        ("f'{datetime.datetime(2024, 1, 2):%d/%m}'", "02/01"),
        ("bs4($.get('html'), 'html.parser').get_text()", "a b"),
        (
            "[[p.text, p.get('class'), str(p.find('b'))] for p in bs4($.get('html')).select('p')]",
            [["a b", ["x"], "<b>b</b>"]],
        ),
        ("{'a': $.get('doc').items(), 'b': (range(2), zip('a', 'b'))}", {"a": [("a", 1)], "b": ([0, 1], [("a", "b")])}),
        ("date(2024, 1, 1).isocalendar()", (2024, 1, 1)),
        ("10", 10),
        ("103,104", (103, 104)),
        ("$API_KEY", "s3cret"),
        ("$OTHER", None),
    ],
)
def test_an_expression_gives_its_plain_value(run, source, expected):
    result = run(source, DATA)
    assert result == expected
    assert decode(encode(result)) == expected


WORDS = ["en-us", "sport:Team", "game", "a,b", "", "two words", "#news", "all", "date-time", "json", "report.json"]


@pytest.mark.parametrize("word", [*WORDS, "2024-10-15", "https://example.com/a?b=1", "Recap (draft)", "re.txt", "..."])
def test_a_bare_word_is_its_text(run, word):
    assert run(word) == word


@pytest.mark.parametrize("source", ["game", "en-us", "two words", ""])
def test_a_condition_is_never_a_bare_word(source):
    with pytest.raises(FlowmillError):
        compile_expression(source, bare_words=False)


@pytest.mark.filterwarnings("error")
def test_utcnow_is_naive_utc_and_draws_no_warning(run):
    assert abs(run("datetime.utcnow()").replace(tzinfo=UTC) - datetime.now(UTC)) < timedelta(minutes=1)


def test_get_can_be_replaced_while_dollar_stays_plain(names):
    assert compile_expression("[$, $.get('k', 1)]")("text", names, lambda *args: args) == ["text", ("k", 1)]


def test_an_expression_says_what_kind_it_is():
    assert compile_expression(" $\n").is_dollar
    assert not compile_expression("[$]").is_dollar
    assert compile_expression("$API_KEY").secret_name == "API_KEY"


def test_yaml_values_are_evaluated_leaf_by_leaf(names):
    given = {"$key": ["$.get('n')", 1.5, None, {"on": date(2024, 1, 1), "word": "en-us"}]}
    assert compile_value(given)(DATA, names) == {"$key": [2, 1.5, None, {"on": date(2024, 1, 1), "word": "en-us"}]}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("$.get('no') or None", DROPPED),
        ("$.get('n') if $.get('no') else None", DROPPED),
        ("null if $.get('n') else 1", DROPPED),
        ("$.get('n') or None", 2),
        ("$.get('no')", None),
        ("$.get('no', None)", None),
        ("$.get('no') if $.get('n') else None", None),
        ("None", None),
        ("{'$ne': None}", {"$ne": None}),
        ("{'$gte': $.get('no') or None, '$lt': $.get('no')}", {"$lt": None}),
        ("{'$gte': $.get('no') or None}", DROPPED),
        ("{'$in': [$.get('no') or None]}", {"$in": [None]}),
        ("[{'a': $.get('no') or None}, {'b': 1}]", [{"b": 1}]),
        ({"$gte": "$.get('no') or None", "$lt": "$.get('no')"}, {"$lt": None}),
        ({"$in": ["$.get('no') or None"]}, {"$in": [None]}),
        ([{"a": "$.get('no') or None"}, {"b": 1}], [{"b": 1}]),
    ],
)
def test_a_filter_drops_only_the_nones_that_are_spelled_out(names, given, expected):
    expression = compile_value(given)
    assert expression.evaluate_filter(DATA, names) == expected
    assert "DROPPED" not in repr(expression(DATA, names))
