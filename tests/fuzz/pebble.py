"""Pebble. The oracles are a tree that knows its own value, round trips, and `strftime`."""

import operator
import re
from copy import deepcopy
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from flowmill.core.codec import encode
from flowmill.core.problem import FlowmillError
from flowmill.expressions.pebble import compile_template, library
from flowmill.expressions.pebble.date_patterns import NAMED
from flowmill.expressions.pebble.operators import BINARY, TESTS
from tests.fuzz.grammar import AT, AWKWARD, listed, lower_limits, mutate

CONTEXT = {"n": 7, "m": {"a": {"b": None}, "k": -2}, "l": [2, "a", [1.5]], "t": datetime(2024, 1, 31, tzinfo=UTC)}
CONTEXT |= {
    "b": b"\xff",
    "span": timedelta(1),
    "inf": float("inf"),
    "odd": "\ud800\0",
    "set": {1, "a"},
    "day": date.max,
}
CONTEXT |= {"clock": time(1), "keyed": {1: 2, None: 3, (1,): 4}, "pair": (1, 2), "long": "ab " * 3000}


def rendered(source, **more):
    context = deepcopy(CONTEXT)
    try:
        template = compile_template(source, AT)
        text = template.render(context | more)
        encode(template.value(context | more))
    except FlowmillError as error:
        assert error.problem.at == AT, f"no place: {error}"
        text = error
    assert context == CONTEXT, "it changed what it read"
    return text


def _quotient(left, right):
    return int(operator.truediv(left, right)) if right else None


def _shown(value):
    return str(value).lower() if isinstance(value, bool) else str(value)


# The sign, how tightly it binds, the kinds of its two sides, and what it does.
OPERATORS = {
    "number": [
        ("+", 5, "number", "number", operator.add),
        ("-", 5, "number", "number", operator.sub),
        ("*", 6, "number", "number", operator.mul),
        ("/", 6, "number", "divisor", _quotient),
        ("%", 6, "number", "divisor", lambda left, right: left - right * _quotient(left, right)),
        ("??", 9, "absent", "number", lambda left, right: right),
        ("???", 9, "number", "number", lambda left, right: left),
    ],
    "truth": [
        ("or", 1, "truth", "truth", operator.or_),
        ("and", 2, "truth", "number", lambda left, right: left and right != 0),
        ("contains", 3, "text", "text", operator.contains),
        ("==", 4, "text", "text", operator.eq),
        ("!=", 4, "truth", "truth", operator.ne),
        ("<", 4, "number", "number", operator.lt),
        (">=", 4, "number", "number", operator.ge),
    ],
    "text": [
        ("~", 8, "number", "truth", lambda left, right: _shown(left) + _shown(right)),
        ("~", 8, "text", "text", operator.add),
        ("+", 5, "text", "number", lambda left, right: left + _shown(right)),
    ],
}
# The form, how tightly it binds, the kind inside it, and what it does.
WRAPPERS = {
    "number": [("- @", 10, "number", operator.neg), ("@ | abs", 7, "number", abs), ("@ | length", 7, "text", len)],
    "truth": [("not @", 10, "truth", operator.not_), ("@ is not odd", 3, "number", lambda number: number % 2 == 0)],
    "text": [("@ | upper", 7, "text", str.upper), ('"<#{@}>"', 0, "number", "<{}>".format)],
}
ATOMS = {
    "number": [
        ("0", 0),
        ("3", 3),
        ("12L", 12),
        ("n", 7),
        ("m.k", -2),
        ("m['k']", -2),
        ("l[0]", 2),
        ("{'a':{'b':1}}.a.b", 1),
    ],
    "divisor": [("2", 2), ("n", 7), ("m.k", -2)],
    "absent": [("no", None), ("m.a.b", None), ("l[9].x", None), ("null", None)],
    "truth": [("true", True), ("false", False)],
    "text": [("''", ""), ("'a'", "a"), ("'}} %}'", "}} %}"), (r"'\'\n'", "'\\n"), ('"#\\"or"', '#"or'), ("l[1]", "a")],
}
TIGHTEST = 11


def _expression(pick, kind, depth, loosest=0):
    """Its source, in brackets only if it binds more loosely than `loosest`, and its value."""
    if not depth or kind not in OPERATORS:
        return pick.choice(ATOMS[kind])
    if (chance := pick.random()) < 0.15:
        (test, holds), *sides = (
            _expression(pick, "truth", depth - 1, 1),
            *(_expression(pick, kind, depth - 1) for _ in "ab"),
        )
        source, level, value = f"{test} ? {sides[0][0]} : {sides[1][0]}", 0, sides[not holds][1]
    elif chance < 0.4:
        form, level, inner, apply = pick.choice(WRAPPERS[kind])
        text, value = _expression(pick, inner, depth - 1, level)
        source, level, value = form.replace("@", text), level or TIGHTEST, apply(value)
    else:
        sign, level, first, second, apply = pick.choice(OPERATORS[kind])
        left, right = (
            _expression(pick, first, depth - 1, level),
            _expression(pick, second, pick.randrange(depth), level + 1),
        )
        source, value = f"{left[0]} {sign} {right[0]}", apply(left[1], right[1])
    return f"({source})" if level < loosest else source, value


def _body(pick, depth):
    """A template and its text."""
    source = text = ""
    for _ in range(pick.randint(0, 3)):
        (inner, shown), (other, otherwise) = (_body(pick, depth - 1) if depth else ("x", "x") for _ in "ab")
        (test, holds), count = _expression(pick, "truth", 2), pick.randint(1, 3)
        code, value = _expression(pick, pick.choice(list(OPERATORS)), pick.randint(0, 4))
        more = pick.choice(
            [
                *[(f"{{{{ {code} }}}}", _shown(value))] * 3,
                (f"a \n{{{{- {code} -}}}}\t b", f"a{_shown(value)}b"),
                (" } % # \n", " } % # \n"),
                ("{# {{ it's #}", ""),
                ("{% raw %}{{ {% if {# {% endraw %}", "{{ {% if {# "),
                (f"{{% if {test} %}}{inner}{{% else %}}{other}{{% endif %}}", shown if holds else otherwise),
                (f"{{% if false %}}{{% elseif {test} %}}{inner}{{% endif %}}", shown if holds else ""),
                (
                    f"{{% for v in 1..{count} %}}{inner}{{{{ v + loop.index }}}}{{% endfor %}}",
                    "".join(f"{shown}{2 * index + 1}" for index in range(count)),
                ),
                (f"{{% set v{depth} = {code} %}}{inner}{{{{ v{depth} }}}}", shown + _shown(value)),
                (f"{{% filter upper %}}{inner}{{% endfilter %}}", shown.upper()),
            ]
        )
        source, text = source + more[0], text + more[1]
    return source, text


def sound(pick):
    def check(case):
        assert (found := rendered(case[0])) == case[1], f"it gives {found!r}"
        return "value"

    return _body(pick, pick.randint(0, 2)), check


WORDS = [
    "",
    "a",
    " b ",
    "no",
    "null",
    "~",
    "1e3",
    "08",
    "0o7",
    "1_0",
    ".5",
    "12:30",
    "2024-01-31",
    "- a",
    "a: b",
    "<<",
    "%2B+",
]
WORDS += [each for each in AWKWARD if each != "\ud800"]


def _text(pick):
    return "".join(pick.choices(WORDS, k=pick.choice([1, 1, 2, 4])))


def _data(pick, depth):
    if not depth:
        return pick.choice([_text(pick), _text(pick), None, True, 0, -(2**70), 0.1, 1e22, 1.5e-9])
    items = [_data(pick, pick.randrange(depth)) for _ in range(pick.randrange(4))]
    return items if pick.random() < 0.5 else {_text(pick): item for item in items}


def round_trip(pick):
    def check(case):
        source, value = case
        found = compile_template(source).value({"x": value, "key": "a2tra2tra2tra2tra2traw=="})
        assert repr(found) == repr(value), f"{source[:30]} gives {found!r}"
        return "value"

    if pick.random() < 0.3:
        trips = "x | base64encode | base64decode", "x | urlencode | urldecode", "decrypt(key, encrypt(key, x))"
        return (f"{{{{ {pick.choice(trips)} }}}}", _text(pick)), check
    trips = "fromJson(x | toJson)", "fromIon(x | toIon)", "yaml(x | yaml)"
    return (f"{{{{ {pick.choice(trips)} }}}}", _data(pick, pick.randint(0, 3))), check


FIELDS = {"yyyy": "%Y", "yy": "%y", "MM": "%m", "MMM": "%b", "MMMM": "%B", "dd": "%d", "DDD": "%j", "EEE": "%a"}
FIELDS |= {
    "EEEE": "%A",
    "HH": "%H",
    "hh": "%I",
    "a": "%p",
    "mm": "%M",
    "ss": "%S",
    "SSSSSS": "%f",
    "Z": "%z",
    "'T'": "T",
}
WHOLE = ["iso", "iso_sec", "iso_instant", "iso_zoned_date_time", "rfc_1123_date_time", "d MMMM yyyy h:mm:ss a xxx"]
WHOLE += ["yyyyDDDkkmmssZ", "EEE, dd/MM/uuuu KK:mm:ss a O"]


def dates(pick):
    zone = pick.choice(["UTC", "Europe/Paris", "America/St_Johns", "Asia/Kathmandu", "Australia/Lord_Howe"])
    fields, seconds = pick.sample(sorted(FIELDS), 4), pick.randrange(10**8, 4 * 10**9)

    def check(case):
        names = {"at": seconds, "zone": zone, "format": " ".join(fields), "whole": case[0]}
        expected = datetime.fromtimestamp(seconds, ZoneInfo(zone)).strftime(" ".join(map(FIELDS.get, fields)))
        assert (found := rendered("{{ at | date(format, zone) }}", **names)) == expected, f"it writes {found}"
        found = rendered("{{ at | date(whole, zone) | timestamp(existingFormat=whole) }}", **names)
        assert found == str(seconds), f"{case[0]} reads {found}"
        return "value"

    return (pick.choice(WHOLE), zone, fields, seconds), check


VALUES = listed(
    V=r"""m.a.b; l[0]; nope; null; true; 0; -1; 3; 2.5; 999999999; 999999999999999999999999999999; []; {}; ''; 'a'; '(';
    '.'; '$1'; 'DAYS'; 'YEARS'; 'yyyy-MM'; 'UTC'; '+25'; '../x'; 'fr'; 'root'; '2024-03-05'; '0001-01-01'; '{a:1}';
    '¤#E0%'; '@@#'; '*x#'; '{{ l }}'; '!!set {a}'; '? [a]'; '!!timestamp a'; '!!binary a'; '$0::a'; 'null.int'; '(a b)';
    '2024T'; '{{aa}}'; '1e999'; 'INT'; {'a': 'b'}; {'(': '$9'}; 'shell'; '#.0';
    '$ion_symbol_table::{imports:[{}]} $10'"""
)["V"] + [*CONTEXT]
TAGS = ["{{ @ }}"] * 6 + ["{% if @ %}a{% endif %}", "{% for x in @ %}{{ x }}{% endfor %}", '{{ "#{@}" }}']
TAGS += [
    "{% macro f(a, b=@) %}{{ b }}{{ _context.n }}{% endmacro %}{{ f(1) }}",
    "{% block a %}{{ block(@) }}{% endblock %}",
]
PIECES = [
    *"{}%#\"'(|.-\\[]?:,=~ 1",
    "{{",
    "}}",
    "{%",
    "%}",
    "#{",
    "{% macro ",
    "{% endif %}",
    "{% raw %}",
    " is ",
    "..",
]


def _wild(pick, depth):
    if not depth:
        return pick.choice(VALUES) if pick.random() < 0.97 else repr(pick.choice(sorted(NAMED)))
    left, right = _wild(pick, depth - 1), _wild(pick, pick.randrange(depth))
    arguments = ", ".join(_wild(pick, 0) for _ in range(pick.choice([0, 0, 1, 1, 1, 2, 2, 3])))
    return pick.choice(
        [f"({left} | {pick.choice(list(library.FILTERS))}({arguments}))"] * 5
        + [f"{pick.choice(list(library.FUNCTIONS))}({arguments})"] * 2
        + [f"({left} is {pick.choice(list(TESTS))})", f"({left} {pick.choice([*BINARY, 'and', '??'])} {right})"]
        + [f"{left}[{right}]", f"{{{left}: {right}}}"]
    )


def _survives(source):
    if isinstance(text := rendered(source), FlowmillError):
        return "refused"
    assert not re.search("<class '| at 0x", text), f"insides show: {text[:200]}"
    return "value"


def wild(pick):
    return pick.choice(TAGS).replace("@", _wild(pick, pick.randint(1, 2))), _survives


def damaged(pick):
    return mutate(pick, pick.choice([_body(pick, 1)[0], wild(pick)[0]]), PIECES), _survives


WAYS = [sound, round_trip, dates, wild, wild, wild, damaged]
library.load()
lower_limits()
