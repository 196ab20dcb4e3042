"""Python expressions. CPython is the oracle, and an audit hook watches the sandbox."""

import json
import math
import re
import sys
import warnings
from copy import deepcopy
from datetime import UTC, date, datetime, time, timedelta, timezone
from types import SimpleNamespace

from flowmill.core.codec import decode, encode
from flowmill.core.problem import FlowmillError
from flowmill.expressions.python import compile_expression, functions, methods
from tests.fuzz.grammar import AT, expand, listed, lower_limits, mutate

DATA = {"n": 3, "s": "a,b A", "rows": [3, 1, 2], "doc": {"a": 1, "b": 2}, "$in": "$.(year)"}
STATE = {"year": 2024, "team-name": "O'Neil", "code": "'+str(1/0)+'{$}", "ids": [1, 2]}
PYTHON = {"json": json, "re": re, "math": math, "null": None, "true": True, "false": False}
PYTHON |= {kind.__name__: kind for kind in (date, datetime, time, timedelta, timezone)}

# What is spelt one way for us and another for Python. So the oracle does not depend on our reading of `$`.
SPELLINGS = {
    "§": ("$", "data"),
    "≡": ("===", "=="),
    "≢": ("!==", "!="),
    "①": ("$.(year)", "context['year']"),
    "②": ("$.( 'team-name' )", "context['team-name']"),
    "③": ("'<$.(code)|$.(team-name)$>'", "('<%s|%s$>' % (context['code'], context['team-name']))"),
    "④": ('f"{$.(year) + 1}$.(ids){{$}}"', "'2025[1, 2]{$}'"),
    "⑤": ("$.context('ids', 0)", "context.get('ids', 0)"),
    "⑥": ("$.fill('{code} {no}')", "(context['code'] + ' {no}')"),
}
LEAVES = listed(
    N="0; 1; (-2); 2.5; True; §.get('n'); ①; (1 # $.(no) '\n)",
    S=r"""''; 'a'; ' b,1 '; §['s']; §['$in']; '$'; '\$\d'; r'^\$1$'; "a===b!==$"; '''$'$'''; '$' "a"; ②; ③; ④; ⑥""",
    L="[]; [1, 1]; §.get('rows'); ⑤",
    D="dict(); §.get('doc'); {'$gt': 1}",
    A="None; null; §.get('no'); (1, 'a'); §; context; b'$a'",
)
FORMS = listed(
    N="N + N; N - N; N * N; N / N; N // N; N % N; N ** 2; N << 2; N & N; N | N; N ^ N; -N; ~N; len(A); sum(L); int(A);"
    "abs(N); round(N, 1); min(L); max(N, N); max(L, key=lambda v: -v, default=N); L[N]; D[S]; D.get(S, N); S.count(S);"
    "L.index(N); A == A; A ≡ A; A≢A; A < A; N < N <= N; A in A; N not in L; A is None; None is not 1; any(L);"
    "all(v > N for v in L); isinstance(A, (str, int)); next(iter(L), N); S.startswith(S); S.find(S); math.prod(L);"
    "(lambda v, w=N: v + w)(N); (lambda len: len + 1)(N); type(A) is list; N\n+\nN; sum(L, N); max(*L, N)",
    S="S + S; S * 2; S[N:]; S[::-1]; str(A); repr(A); S.upper(); S.strip(S); S.replace(S, S); S.zfill(4);"
    "S.join(map(str, L)); '%s|%5s' % (A, A); '{}{!r:>6}'.format(A, A); format(N, '.1f'); json.dumps(A); S % D;"
    "json.dumps(A, indent=1); re.sub('[ab]', S.replace(chr(92), ''), S);"
    "re.sub('(a)|b', r'<\\1>', S); f'{§[\"n\"]:$>3}{§!r}' + S;"
    "S.center(N, '$'); S.replace(S, S, N); (lambda v: f'{v}|{v!s:>4}|${v!a}|{v=}')(A); type(A).__name__;"
    "S.encode().decode(); re.sub('a*', lambda m: m.group().upper(), S, count=N); '{a}{b}'.format_map(D)",
    L="L + L; L * 2; L[N:N]; [N, *L]; sorted(L, reverse=True); sorted(L, key=lambda v: v % 2); list(reversed(L));"
    "[v * N for v in L if v != N]; [v + w for v in L for w in L]; list(filter(None, L)); sum([L, L], L); L.copy();"
    "list(range(N)); list(D.values()); sorted(set(L) - set(L)); [v * w for v, w in zip(L, L)]; list(map(abs, L));"
    "[v for v, *_ in [L, L]]; sorted(set(L).union(L)); [max for max in L]; list(v for v in L if N)",
    D="{S: N}; {**D, S: N}; D | D; dict(D, a=N); {str(v): w for v, w in enumerate(L)}; dict.fromkeys(S, N);"
    "dict(zip(S, L)); dict(**D); json.loads(json.dumps(D))",
    A="N; S; L; D; [A, A]; (A,); {S: A}; A if A else A; A or A; A and A; not A; A + A; A * A; A[A]; S.split(S);"
    "S.split(); S.partition(S); re.findall('(a)|(,)', S); re.split('( )|,', S); list(D.items()); tuple(L); bool(A);"
    "re.split('a*', S, maxsplit=N); S.rsplit(S, N); divmod(N, N); sorted(D.keys() & D.keys())",
)

VALUES = listed(
    V=r"""0; 1; -1; 7; 10**9; 10**30; -10**30; 2.5; math.inf; math.nan; True; None; ''; 'a'; 'a b\nc'; '%s'; '%Y %-d';
    '{0}'; '{0.real}'; '{0[0]}'; '(a'; '(?P<n>a)|b'; '\\1'; '[[:alpha:]]'; '\ud800'; '\0'; 'utf-16'; 'unicode_escape';
    'utf/../os'; 'namereplace'; '2024-02-29T10:00'; '/no/such/file'; '__class__';
    'p:contains(a)'; '<?xml version="1.0"?><a/>'; b'\\d\xff';
    []; [[]]; [1, 'a']; (1, 2); {1}; {}; {'a': 1}; $; $['rows']; $['doc']; context; $.run; $.get; $['doc'].items();
    range(3); range(10**7); iter('ab'); len; str; dict; (lambda v: v); (lambda: 1); 'a'.upper; datetime(2024, 1, 31);
    date.max; time(1); timedelta(1); timezone.utc; datetime(2024, 1, 1, tzinfo=timezone.utc); re.I; re.compile('a');
    re.match('(a)(b)?', 'a'); bs4('<p a="1">a<b>c</b></p>'); bs4('<p class="a b">a</p>').find('p'); type(None)"""
)["V"]
GLOBALS = sorted(functions.GLOBALS)
MEMBERS = sorted(methods.METHOD_NAMES)
OTHERS = sorted({*methods.PROPERTIES, *methods.CHANGING, *dir(object), "__name__", "gi_frame", "meter", "name", "re"})
KEYWORDS = "key default start reverse indent separators sep maxsplit flags count base tz year days text".split()  # noqa: SIM905
SIGNS = "+ - * / // % ** << >> & | ^ @ == < in is and or".split()  # noqa: SIM905
SHAPES = listed(
    V="V[V]; V[V:V]; [*V]; {**V}; {V: V}; {V}; [v for v in V]; (v for v, w in V); -V; V(V); f'{§:{§}}';"
    "(v := V); [V, V]; $.holiday(V, V); $.fill(V); $.context(V); $.get(V)"
)["V"]
PIECES = [
    *"$.()[]{}:,*=!@_ 1",
    "f'",
    "$.(",
    ".$",
    "$=",
    "===",
    " for x in ",
    "lambda ",
    " if ",
    "__",
    ":=",
    ")+(",
    "1if ",
]

HARMLESS = re.compile(r"builtins\.id|sys\._getframe.*|object\.__getattr__|time\.sleep")
touched = None


def audit(event, arguments):
    """Notes all but our own compiling, and the loading of a library's modules."""
    if touched is None or HARMLESS.fullmatch(event):
        return
    frame, files = sys._getframe(1), []
    while frame:
        files.append(frame.f_code.co_filename)
        frame = frame.f_back
    if event == "import":
        is_expected = not any(part in arguments[0] for part in ("/", "__class__"))
    else:
        is_expected = files[0].endswith("python/compiler.py") or any("importlib" in file for file in files)
    if not is_expected:
        touched.append((event, arguments))


def ours(source):
    """The value, or the error. Whichever it is, it checks what must hold of any expression."""
    global touched
    data, state, seen = deepcopy(DATA), deepcopy(STATE), []
    names = SimpleNamespace(state=state, run={"id": "r"}, secret=lambda name: None)
    try:
        expression = compile_expression(source, AT, bare_words=False)
        touched = seen
        result = expression(data, names)
    except FlowmillError as error:
        result = error
    finally:
        touched = None
    assert not seen, f"it reached outside: {seen}"
    assert (data, state) == (DATA, STATE), "it changed what it read"
    if isinstance(result, FlowmillError):
        assert (result.problem.at, bool(result.problem.fix)) == (AT, True), "no place or no fix"
        assert "out of memory" not in str(result), "it ran out of memory"
        assert "_dollar_" not in str(result), f"a mark shows: {result}"
    else:
        shown = repr(decode(encode(result)))
        assert not re.search(r"_dollar_|<class '|<module| at 0x", shown), f"insides show: {shown[:200]}"
    return result


def python(source):
    with warnings.catch_warnings(action="ignore"):
        try:
            return eval(f"({source}\n)", PYTHON | {"data": deepcopy(DATA), "context": deepcopy(STATE)})
        except Exception as error:
            return error


def spelt(text, side):
    return text.translate({ord(mark): both[side] for mark, both in SPELLINGS.items()})


def sound(pick):
    def check(text):
        found, expected = ours(spelt(text, 0)), python(spelt(text, 1))
        if isinstance(expected, Exception):
            assert isinstance(found, FlowmillError), f"Python fails: {expected!r}, and we give {found!r}"
            return "refused"
        if getattr(found, "code", "") == "expression-limit":
            return "refused"
        assert repr(found) == repr(expected), f"not Python's: {found!r} for {expected!r}"
        return "value"

    return expand(pick, LEAVES, FORMS, pick.choice("NSLDA"), pick.randint(1, 4)), check


def _wild(pick, depth):
    def value():
        return f"({_wild(pick, pick.randrange(depth))})"

    if not depth:
        return pick.choice(VALUES)
    arguments = [value() for _ in range(pick.choice([0, 1, 1, 1, 2, 2, 3]))]
    call = f"({', '.join(arguments + [f'{pick.choice(KEYWORDS)}={value()}'] * (pick.random() < 0.15))})"
    match pick.randrange(10):
        case 0 | 1 | 2:
            return pick.choice(GLOBALS) + call
        case 3 | 4 | 5:
            owner, members = pick.choice(OWNERS)
            return f"{owner if pick.random() < 0.8 else value()}.{pick.choice(members)}{call}"
        case 6:
            return f"{value()}.{pick.choice(OTHERS)}{pick.choice(['', call])}"
        case 7:
            return f"{value()} {pick.choice(SIGNS)} {value()}"
    return re.sub("V", lambda _: value(), spelt(pick.choice(SHAPES), 0))


def _owners():
    """Each value that has methods, with their names."""
    names = SimpleNamespace(state=STATE, run={})
    for value in VALUES:
        kind = compile_expression(f"type({value}).__name__")(DATA, names)
        own = {*methods.METHODS.get(kind, ()), *(methods.DIRECT & {*dir(functions.TYPES.get(kind))})}
        if own:
            yield f"({value})", sorted(own)


def wild(pick):
    """Any function or method, on any values. What we give a value for is safe to ask Python about."""

    def check(source):
        if isinstance(found := ours(source), FlowmillError):
            return "refused"
        if UNLIKE_PYTHON.search(source):
            return "value"
        expected = python(source.replace("$", "data"))
        if isinstance(expected, TypeError) and "descriptor" in str(expected):
            return "value"  # `set.copy(x)` is `x.copy()` to us, whatever `x` is
        assert _plain(found) == _plain(expected), f"not Python's: {found!r:.200} for {expected!r:.200}"
        return "value"

    return _wild(pick, pick.choice([1, 1, 2, 3])), check


UNLIKE_PYTHON = re.compile(
    r"\$\.(?!get)|bs4|Soup|now|today|time\.time|datetime\.(date|time|UTC)"
    r"|re\.(I|compile|match|search|full)| is |:alpha:"
)
"""Our own names, the clock, identity, and the objects of `regex`, which print unlike those of `re`."""


def _plain(value):
    if isinstance(value, dict):
        return {repr(key): _plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, str | bytes) or not hasattr(value, "__iter__"):
        return repr(value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value)
    return [*map(_plain, value)]


def _survives(source):
    return "refused" if isinstance(ours(source), FlowmillError) else "value"


def damaged(pick):
    source = pick.choice([spelt(sound(pick)[0], 0), _wild(pick, 2), ""])
    return mutate(pick, source, PIECES), _survives


OWNERS = list(_owners())
WAYS = [sound, wild, wild, damaged]
lower_limits()
sys.addaudithook(audit)
