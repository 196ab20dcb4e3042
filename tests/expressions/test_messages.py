import pytest

from flowmill.core.problem import FlowmillError, Position
from flowmill.expressions.python import compile_expression

AT = Position("flow.yml", 7, 3)
DATA = {"events": {}, "rows": [{"a": "x"}, {"a": None}], "token": "hunter2", "nothing": None}


@pytest.mark.parametrize(
    ("source", "cause", "fix"),
    [
        ("$.get('event').get('id')", "`$.get('event')` is None because `$` has no key 'event'", "'events'"),
        ("$.get('user').get('id')", "no key 'user'", ".get('user', {})"),
        ("$.get('user', {}).get('name').lower()", "`$` has no key 'user'", ".get('user', "),
        ("$.get('nothing').lower()", "`$.get('nothing')` is None, so", "or '')"),
        ("len($.get('list'))", "no key 'list'", ".get('list', [])"),
        ("$.get('count') + 1", "no key 'count'", ".get('count', 0)"),
        ("{**$.get('doc')}", "no key 'doc'", ".get('doc', {})"),
        ("[x for x in $.get('list')]", "no key 'list'", ".get('list', [])"),
        ("$.(yeer) > 1", "the state has no key 'yeer'", "'year'"),
        ("$.get('rows')[2]", "`$.get('rows')` has no item `2`: its length is 2", "len()"),
        ("$.get('docs', [])[0]", "it is empty (`$` has no key 'docs')", "len()"),
        ("$['row']", "`$` has no key 'row'", "'rows'"),
        ("[row['a'].upper() for row in $.get('rows')]", "`row['a']` is None", "or '')"),
        ("$.get('rows').get('a')", "`$.get('rows')` is a list", "[0]"),
        ("$.get('token') + 1", "`$.get('token')` is text", "str()"),
        ("next(x for x in [])", "found no item", "default"),
        ("$.event.name", "reads a key with a dot", "$.get('event', {}).get('name')"),
        ("$.items", "reads a key with a dot", "$.get('items')"),
        ("lenn($.get('x'))", "`lenn`", "'len'"),
        ("$.get('x').lowr()", "`.lowr()`", "'lower'"),
        ("datetime.utcnw()", "`datetime.utcnw`", "'datetime.utcnow'"),
        ("$.get('rows').append(1)", "in place", "[*items, item]"),
        ("[1, 2", "not a Python expression", "quotes"),
        ("$name + 1", "not a Python expression", "$.get('name')"),
        ("len($)) + (1", "not a Python expression", "quotes"),
        ("dict($=1)", "`$` cannot name", "quotes"),
        ("$.get(“a”)", "invalid character", "plain quotes"),
        ("[len]", "function", "call it"),
    ],
)
def test_a_failure_names_the_place_the_cause_and_the_fix(names, source, cause, fix):
    with pytest.raises(FlowmillError) as caught:
        compile_expression(source, AT)(DATA, names)
    problem = caught.value.problem
    assert problem.at == AT
    assert source in problem.cause
    assert cause in problem.cause
    assert fix in problem.fix


@pytest.mark.parametrize(
    "call",
    ["int({})", "float({})", "$[{}]", "[].index({})", "datetime.fromisoformat({})", "json.loads({})", "format(1, {})",
     "datetime.strptime({}, '%Y')", "datetime.strptime('2024' + {}, '%Y')", "int({} * 9999)", "dict(**{{{}: 1}}) + 1"],
)  # fmt: skip
def test_a_message_holds_no_data(run, call):
    with pytest.raises(FlowmillError) as caught:
        run(call.format("$.get('token')"), DATA)
    assert "hunter" not in str(caught.value)
    assert len(str(caught.value)) < 400
