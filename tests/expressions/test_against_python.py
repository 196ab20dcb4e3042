"""CPython is the oracle: an expression gives what Python gives, fails where Python fails, or meets a limit."""

import json
import re
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowmill.core.codec import encode
from flowmill.core.problem import FlowmillError

DATA = {"n": 3, "s": "a,b A", "rows": [3, 1, 2], "doc": {"a": 1, "b": 2}}

# For each kind of value: its leaves, and its forms, in which a capital stands for a value of that kind.
LEAVES = {
    "N": ["0", "1", "(-2)", "2.5", "True", "$.get('n')"],
    "S": ["''", "'a'", "' b,1 '", "$['s']"],
    "L": ["[]", "[1, 1]", "$.get('rows')"],
    "D": ["dict()", "$.get('doc')"],
    "A": ["None", "$.get('no')", "(1, 'a')", "$"],
}
FORMS = {
    "N": "N + N; N - N; N * N; N / N; N // N; N % N; N ** 2; N << 2; N & N; N | N; -N; len(A); sum(L); int(A); abs(N);"
    "round(N, 1); min(L); max(N, N); max(L, key=lambda v: -v, default=N); L[N]; D[S]; D.get(S, N); S.count(S);"
    "L.index(N); A == A; A < A; N < N <= N; A in A; N not in L; any(L); all(v > N for v in L); "
    "isinstance(A, (str, int)); next(iter(L), N); S.startswith(S); (lambda v, w=N: v + w)(N)",
    "S": "S + S; S * 2; S[N:]; S[::-1]; str(A); repr(A); S.upper(); S.strip(S); S.replace(S, S); S.zfill(4);"
    "S.join(map(str, L)); '%s|%5s' % (A, A); '{}{!r:>6}'.format(A, A); format(N, '.1f'); json.dumps(A);"
    "json.dumps(A, indent=1); re.sub('[ab]', S, S); re.sub('(a)|b', r'<\\1>', S); f'{$[\"n\"]:>3}{$!r}' + S",
    "L": "L + L; L * 2; L[N:N]; [N, *L]; sorted(L, reverse=True); sorted(L, key=lambda v: v % 2); list(reversed(L));"
    "[v * N for v in L if v != N]; [v + w for v in L for w in L]; list(filter(None, L)); sum([L, L], L);"
    "list(range(N)); list(D.values()); sorted(set(L) - set(L)); [v * w for v, w in zip(L, L)]",
    "D": "{S: N}; {**D, S: N}; D | D; dict(D, a=N); {str(v): w for v, w in enumerate(L)}; dict.fromkeys(S, N)",
    "A": "N; S; L; D; [A, A]; (A,); {S: A}; A if A else A; A or A; A and A; not A; A + A; A * A; A[A]; S.split(S);"
    "S.split(); S.partition(S); re.findall('(a)|(,)', S); re.split('( )|,', S); list(D.items()); tuple(L); bool(A)",
}


@st.composite
def sources(draw, kind="A", depth=4):
    if depth == 0 or (depth < 3 and draw(st.booleans())):
        return draw(st.sampled_from(LEAVES[kind]))
    form = draw(st.sampled_from(FORMS[kind].split(";"))).strip()
    return "(" + re.sub(r"\b[NSLDA]\b", lambda hole: draw(sources(hole[0], depth - 1)), form) + ")"


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(max_examples=500, deadline=None, database=None)
@given(st.sampled_from("NSLDA").flatmap(sources))
def test_an_expression_gives_what_python_gives(run, source):
    data = deepcopy(DATA)
    try:
        expected = eval(source.replace("$", "data"), {"data": DATA, "json": json, "re": re})
    except Exception:
        with pytest.raises(FlowmillError):
            run(source, data)
    else:
        assert encode(run(source, data)) == encode(expected)
    assert data == DATA


@settings(max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"$.()[]{}'\"\\:,*=!# \n\0é1", "f'", "$.(", "get", "len", " for x in ", "lambda"])))
def test_any_text_gives_a_plain_value_or_a_clear_error(run, pieces):
    try:
        result = run("".join(pieces), DATA)
    except FlowmillError as error:
        assert error.problem.fix
    else:
        assert encode(result)
