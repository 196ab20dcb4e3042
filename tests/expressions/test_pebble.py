"""What Pebble templates give, and how they fail."""

import asyncio
import time
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta

import pytest

from flowmill.core import codec
from flowmill.core.problem import FlowmillError, Position, Unavailable
from flowmill.expressions.pebble import compile_template, read_ion, to_text, write_ion

KEY = "MDEyMzQ1Njc4OWFiY2RlZg=="
CONTEXT = {"d": "2024-03-05T07:08:09.5Z", "m": {"a": 1, "user-name": "Ann"}, "l": [3, 1, 2], "token": "hunter2"}


class Lazy(Mapping):
    def __init__(self, **makers):
        self.makers = makers

    def __getitem__(self, key):
        return self.makers[key]()

    def __iter__(self):
        return iter(self.makers)

    def __len__(self):
        return len(self.makers)


def failure(source, context=CONTEXT):
    with pytest.raises(FlowmillError) as caught:
        compile_template(source).render(context)
    return caught.value


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{{ f(1) }}{% macro f(a, b='x') %}{{ a }}{{ b }}{{ m ?? '-' }}{% endmacro %}{{ f(b=2, a=3) }}", "1x-32-"),
        ("{% macro f() %}{{ _context.m.a }}{% endmacro %}{{ f() }}", "1"),
        ("{% block b %}{{ m.a }}{% endblock b %}{{ block('b') }}", "11"),
        ("{% filter upper | abbreviate(5) %}ab{{ token }}{% endfilter %}", "AB..."),
        ("{% for e in m %}{{ e.key }}={{ e.value }};{% endfor %}", "a=1;user-name=Ann;"),
        ("{% for x in 1..2 %}{{ render('{{ x }}') }}{% endfor %}", "12"),
        ('{{ "a#{ {"k": "b#{1 + 1}"}.k }c" | upper }}', "AB2C"),
        ("{{ '}}' ~ '%}' }}{#- note -#}  .", "}}%}."),
        ("{{ true == 1 }} {{ l contains true }} {{ token contains 'unt' }} {{ l - 1 }}", "false false true [3,2]"),
        ("{{ '{}' is json }} {{ 'NaN' is json }} {{ l is iterable }} {{ m is map }}", "true false true true"),
        (
            "{{ 3 is odd }} {{ 3 is not even }} {{ min(l) }} {{ -2 | abs }} {{ range(3, 1, -1) }}",
            "true true 1 2 [3,2,1]",
        ),
        ("{{ '12' | number + 1 }} {{ '1' | number(type='FLOAT') }} {{ 1 | className }}", "13 1.0 java.lang.Integer"),
        ("{{ 3.14159 | numberFormat('#.##') }} {{ 1234.5 | numberFormat('#,##0.00', 'de') }}", "3.14 1.234,50"),
        ("{{ 'a,b,c' | split(',', 2) }}{{ 'ab' | split('') }}", '["a","b,c"]["a","b"]'),
        ("{{ 'ab' | replace({'(?<x>a)(b)': '$2${x}\\$'}, regexp=true) }}", "ba$"),
        ("{{ 'aGk' | base64decode }} {{ 'a b~*' | urlencode }} {{ 'Été  2' | slugify }}", "hi a+b%7E* ete-2"),
        ("{{ 'a' | md5 }}", "0cc175b9c0f1b6a831c399e269772661"),
        ("{{ m | merge({'a': 2}) | values }}{{ m | yaml }}", '[2,"Ann"]a: 1\nuser-name: Ann\n'),
        ("{{ yaml('[no, 12:30, 2025-01-01, 1e3, ~, 007]') }}", '["no","12:30","2025-01-01",1000.0,null,"007"]'),
        ("{{ fromIon('{a:1} {a:2.5}', allRows=true) }}", '[{"a":1},{"a":2.5}]'),
        ("{{ '{\"a\": [1, 2]}' | jq('def twice: . * 2; .a[] | twice # note') }}", "[2,4]"),
        (f"{{{{ decrypt('{KEY}', encrypt('{KEY}', token)) }}}}", "hunter2"),
        ("{{ uuid() | length }} {{ randomInt(4, 5) }} {{ fromJson(printContext()).m.a }}", "36 4 1"),
        ("{{ d | date('EEEE d MMMM', 'UTC', locale='fr') }}", "mardi 5 mars"),
        ("{{ d | date(\"hh 'o''clock' z VV xxx Q w\", 'Asia/Kolkata') }}", "12 o'clock IST Asia/Kolkata +05:30 1 10"),
        ("{{ d | date('iso_instant', 'Asia/Tokyo') }}", "2024-03-05T07:08:09.5Z"),
        ("{{ d | date('rfc_1123_date_time', 'UTC') }}", "Tue, 5 Mar 2024 07:08:09 GMT"),
        ("{{ d | date('iso_week_date', '+02:00') }}", "2024-W10-2+02:00"),
        ("{{ d | date('iso_zoned_date_time', 'Europe/Paris') | timestampMilli }}", "1709622489500"),
        ("{{ '5/3/24 7:08 pm' | date('sql_sec', existingFormat='d/M/yy h:mm a') }}", "2024-03-05 19:08:00"),
        ("{{ 86400 | date('iso_sec', 'UTC') }}", "1970-01-02T00:00:00Z"),
        ("{{ '2024-01-31' | dateAdd(1, 'MONTHS', 'iso_local_date') }}", "2024-02-29"),
        ("{{ '2024-03-30T12:00' | dateAdd(1, 'DAYS', 'HH XXX', 'Europe/Paris') }}", "12 +02:00"),
        ("{{ '2024-03-30T12:00' | dateAdd(24, 'HOURS', 'HH XXX', 'Europe/Paris') }}", "13 +02:00"),
    ],
)
def test_templates_give_their_text(source, text):
    assert compile_template(source).render(CONTEXT) == text


def test_now_is_the_present():
    assert abs(compile_template("{{ now() | timestamp }}").value({}) - time.time()) < 60


def test_times_print_as_iso():
    values = [datetime(2024, 1, 2, 3, 4, 5, 120000, UTC), date(2024, 1, 2), timedelta(minutes=90, seconds=10)]

    assert to_text(values) == '["2024-01-02T03:04:05.120Z","2024-01-02","PT1H30M10S"]'


def test_a_lone_expression_keeps_its_type_as_a_plain_value():
    context = Lazy(a=lambda: Lazy(b=lambda: [Lazy(c=lambda: date(2024, 1, 2))]), unread=lambda: pytest.fail("read"))

    value = compile_template("{{ a }}").value(context)

    assert codec.decode(codec.encode(value)) == {"b": [{"c": date(2024, 1, 2)}]}
    assert compile_template("{{ 1 }}{{ 2 }}").value(context) == "12"
    assert compile_template("{{ 1 }} ").value(context) == "1 "


def test_a_template_says_what_it_holds():
    assert compile_template("plain }} text").constant == "plain }} text"
    assert compile_template("{{ 1 }}").constant is None
    assert compile_template("{{ secret('a') ~ now() | upper }}").calls == {"secret", "now"}


def test_set_never_changes_the_context():
    context = {"a": 1}

    assert compile_template("{% for x in [2] %}{% set a = x %}{{ a }}{% endfor %}{{ a }}").render(context) == "21"
    assert context == {"a": 1}


async def test_async_functions_are_called_once_each_and_see_steady_arguments():
    calls = []

    async def kv(key, errorOnMissing=True):
        await asyncio.sleep(0)
        calls.append((key, errorOnMissing))
        return key

    template = compile_template("{% set id = uuid() %}{{ kv(id) == id }}{{ render(inner) }}{{ secret('s') }}")
    context = {"inner": "{{ kv('b', errorOnMissing=false) }}"}

    assert await template.render_async(context, {"kv": kv, "secret": str.upper}) == "truebS"
    assert [flag for _, flag in calls] == [True, False]
    assert await compile_template("{{ kv([1]) }}").value_async({}, {"kv": kv}) == [1]
    with pytest.raises(FlowmillError, match="waits"):
        template.render(context, {"kv": kv})


async def test_a_loop_of_async_calls_is_not_started_again_for_each():
    reads = []
    context = Lazy(keys=lambda: reads.append(1) or list(range(500)))

    async def kv(key):
        return key

    text = await compile_template("{% for k in keys %}{{ kv(k) }},{% endfor %}").render_async(context, {"kv": kv})

    assert text == "".join(f"{key}," for key in range(500))
    assert len(reads) < 10


async def test_a_long_async_rendering_can_be_cancelled():
    async def kv(key):
        if key == 20:
            rendering.cancel()
        await asyncio.sleep(0)

    template = compile_template("{% for k in 1..50 %}{{ kv(k) ?? '' }}{% endfor %}")
    rendering = asyncio.create_task(template.render_async({}, {"kv": kv}))

    with pytest.raises(asyncio.CancelledError):
        await rendering


def test_a_supplied_function_keeps_its_error_and_gains_a_position():
    def read(path):
        raise Unavailable("down", "the store is down")

    with pytest.raises(Unavailable, match=r"f\.yml:3: the store is down"):
        compile_template("{{ read('a') }}", Position("f.yml", 3)).render({}, {"read": read})


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        ("{{ x | uper }}", "unknown-filter", "'upper'"),
        ("{{ secrt('a') }}", "unknown-function", "'secret'"),
        ("{{ x is defind }}", "unknown-test", "'defined'"),
        ("{% if x %}{% elif y %}{% endif %}", "unknown-tag", "'elseif'"),
        ("{{ x | date(timezone='UTC') }}", "template-arguments", "'timeZone'"),
        ("a\n{{ 3 in l }}", "template-syntax", "line 2, column 6"),
        ("{% for x in l %}", "template-syntax", "endfor"),
        ("{{ tokn }}", "missing-variable", "'token'"),
        ("{{ m.user-name }}", "missing-variable", "['user-name']"),
        ("{{ m.a.m }}", "missing-variable", "m.a.m is missing"),
        ("{{ token.__class__ }}", "missing-variable", "token.__class__"),
        ("{{ m[token] }}", "missing-variable", "m[token]"),
        ("{{ token | number }}", "template-value", "not a number"),
        ("{{ token | date }}", "template-value", "existingFormat"),
        ("{{ d | date(timeZone=token) }}", "template-value", "time zone"),
        ("{{ token | jq('.') }}", "template-value", "not JSON"),
        ("{{ [token] | jq('.[0][]') }}", "template-value", "iterate over string"),
        ("{{ [token] | jq('error(.[0])') }}", "template-value", "fails"),
        ("{{ fromJson(token) }}", "template-value", "not JSON"),
    ],
)
def test_errors_say_what_to_write_and_hold_no_value(source, code, words):
    error = failure(source)

    assert error.code == code
    assert words in str(error)
    assert "hunter2" not in str(error)


def test_ion_rows_come_back_as_they_were_written():
    rows = [{"a b": 1.5, "on": date(2024, 1, 2), "at": datetime(2024, 1, 2, 3, tzinfo=UTC)}, [None, True, b"x"], 2**70]
    rows.append("é\n" * 10_000)

    text = write_ion(rows)

    assert text.count("\n") == len(rows)
    assert codec.encode(list(read_ion("\ufeff" + text))) == codec.encode(rows)
