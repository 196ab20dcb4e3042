"""Random documents, filters and sorts, drawn from few enough values that they often meet."""

from datetime import datetime

from hypothesis import strategies as st

scalars = st.sampled_from(
    [None, True, False, 0, 1, 1.0, 2, -1.5, 2**53, 2**53 + 1, "", "a", "ab", "a\0", "2026-01-01", "x" * 200]
) | st.sampled_from([1, 2, "a", "x" * 200 + "y", datetime(2026, 1, 1), datetime(1960, 5, 1), float("nan")])
fields = st.sampled_from(["a", "b"])
values = st.recursive(scalars, lambda each: st.lists(each, max_size=3) | st.dictionaries(fields, each), max_leaves=5)
names = st.sampled_from(["one", "two"])
documents = st.tuples(names, st.dictionaries(fields, scalars | values), st.dictionaries(fields, scalars))
paths = st.sampled_from(["value.a"] * 4 + ["value.b", "value.a.b", "value.a.0", "metadata.a", "metadata", "name"])
sorts = st.lists(st.tuples(paths, st.sampled_from([1, -1])), max_size=2, unique_by=lambda pair: pair[0]).map(tuple)

_operator = st.one_of(
    st.tuples(st.sampled_from(["$gt", "$gte", "$lt", "$lte"]), scalars),
    st.tuples(st.sampled_from(["$eq", "$ne"]), scalars | values),
    st.tuples(st.sampled_from(["$in", "$nin", "$all"]), st.lists(scalars | names, max_size=3)),
    st.sampled_from([("$exists", True), ("$exists", False), ("$size", 1), ("$type", "string")]),
    st.sampled_from([("$regex", "^a"), ("$regex", "^ab?"), ("$regex", "^xx"), ("$regex", "y$")]),
)
_operators = st.lists(_operator, min_size=1, max_size=2).map(dict)
conditions = st.one_of(
    scalars,
    _operators,
    _operators.map(lambda inner: {"$not": inner}),
    (_operators | st.fixed_dictionaries({"b": scalars | _operators})).map(lambda inner: {"$elemMatch": inner}),
)
_joined = st.recursive(
    st.dictionaries(paths, conditions | _operators, max_size=2),
    lambda each: st.dictionaries(st.sampled_from(["$or", "$and", "$nor"]), st.lists(each, min_size=1, max_size=2)),
    max_leaves=3,
)
filters = st.builds(lambda a, b: a | b, _joined, st.sampled_from([{}, {"name": "one"}]))
