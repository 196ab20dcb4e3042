"""Document filters. The oracle walks a filter and compares plain values, with no keys and no tree."""

import operator
import re
from copy import deepcopy
from datetime import datetime

from flowmill.core.problem import FlowmillError
from flowmill.stores.filters import parse
from tests.fuzz.grammar import mutate

SCALARS = [None, True, False, 0, 1, 1.0, 2, -1.5, -0.0, 2**53, 2**53 + 1, float(2**53), -(2**70), -(2**70) - 1, 1e300]
SCALARS += ["", "a", "a", "ab", "a\0", "b", "é", "😀", "\uffff", datetime(2026, 1, 1), datetime(1960, 5, 1), 1, 2]
PATHS = ["a", "a", "a", "b", "a.b", "a.0", "a.b.a", "a.1.b"]
PATTERNS = ["^a", "^ab?", "^ab*$", "b$", "^a|b", "^é", "^a{0}b", "^A"]
ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
TYPES = {"string": (str,), "number": (int, float), "array": (list,), "null": (type(None),), "bool": (bool,)}
ABSENT = object()


def value(pick, depth):
    if not depth or (chance := pick.random()) < 0.4:
        return pick.choice(SCALARS)
    if chance < 0.7:
        return [value(pick, depth - 1) for _ in range(pick.randrange(4))]
    return {key: value(pick, depth - 1) for key in pick.sample("ab", pick.randrange(3))}


def operators(pick, depth):
    def one():
        name = pick.choice([*ORDERS, "$eq", "$ne", "$in", "$nin", "$all", "$exists", "$size", "$type", "$regex"])
        if depth and pick.random() < 0.25:
            name = pick.choice(["$not", "$elemMatch"])
            return name, (operators if name == "$not" or pick.random() < 0.5 else query)(pick, depth - 1)
        if name in ("$in", "$nin", "$all"):
            return name, [value(pick, 1) for _ in range(pick.randrange(4))]
        choices = {"$exists": [True, False], "$size": [0, 1, 2], "$type": list(TYPES), "$regex": PATTERNS}
        return name, value(pick, 1) if name in ("$eq", "$ne") else pick.choice(choices.get(name, SCALARS))

    return dict(one() for _ in range(pick.choice([1, 1, 2])))


def query(pick, depth):
    if depth and pick.random() < 0.25:
        return {pick.choice(["$and", "$or", "$nor"]): [query(pick, depth - 1) for _ in range(pick.randint(1, 3))]}
    paths = pick.sample(PATHS, pick.choice([1, 1, 2]))
    return {path: value(pick, 1) if pick.random() < 0.2 else operators(pick, depth) for path in paths}


def _kind(one):
    return float if type(one) is int else type(one)


def _equal(one, other):
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_equal, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_equal(one[key], other[key]) for key in one)
    return (one is ABSENT and other is None) or (_kind(one) is _kind(other) and one == other)


def _at(found, parts):
    if not parts:
        return [found]
    if isinstance(found, list):
        placed = [item for place, item in enumerate(found) if str(place) == parts[0]]
        inside = [end for item in found if isinstance(item, dict) for end in _at(item, parts)]
        return inside + [end for item in placed for end in _at(item, parts[1:])]
    return _at(found.get(parts[0], ABSENT), parts[1:]) if isinstance(found, dict) else [ABSENT]


def _has_item(items, wanted):
    if all(name[0] == "$" and name not in ("$and", "$or", "$nor") for name in wanted):
        return any(_meets([item], [item], wanted) for item in items)
    maps = ({str(n): each for n, each in enumerate(item)} if isinstance(item, list) else item for item in items)
    return any(isinstance(item, dict) and naive(wanted, item) for item in maps)


def _meets(ends, tried, condition):
    def holds(name, given):
        match name:
            case "$eq":
                return any(_equal(each, given) for each in tried)
            case "$in" | "$all":
                return bool(given) and (any if name == "$in" else all)(holds("$eq", each) for each in given)
            case "$ne" | "$nin":
                return not holds("$eq" if name == "$ne" else "$in", given)
            case "$not":
                return not _meets(ends, tried, given)
            case "$exists":
                return given == any(each is not ABSENT for each in ends)
            case "$size":
                return any(isinstance(each, list) and len(each) == given for each in ends)
            case "$type":
                return any(type(each) in TYPES[given] for each in tried)
            case "$regex":
                return any(isinstance(each, str) and re.search(given, each) for each in tried)
            case "$elemMatch":
                return any(isinstance(each, list) and _has_item(each, given) for each in ends)
        if given is None:
            return name.endswith("e") and holds("$eq", None)
        return any(_kind(each) is _kind(given) and ORDERS[name](each, given) for each in tried)

    is_operators = isinstance(condition, dict) and any(name[0] == "$" for name in condition)
    return all(holds(*pair) for pair in condition.items()) if is_operators else holds("$eq", condition)


def naive(filters, document):
    def holds(name, given):
        if name[0] == "$":
            held = [naive(each, document) for each in given]
            return {"$and": all(held), "$or": any(held), "$nor": not any(held)}[name]
        ends = _at(document, name.split("."))
        return _meets(ends, ends + [item for end in ends if isinstance(end, list) for item in end], given)

    return all(holds(*pair) for pair in filters.items())


def _documents(pick):
    return [{key: value(pick, 3) for key in pick.sample("ab", pick.choice([1, 2, 2]))} for _ in range(8)]


def sound(pick):
    documents = _documents(pick)

    def check(filters):
        parsed, expected = parse(filters), [naive(filters, each) for each in documents]
        for document, matches in zip(documents, expected, strict=True):
            assert parsed.matches(document) == matches, f"it should give {matches} for {document}"
        return "value" if len(set(expected)) > 1 else "all alike"

    return query(pick, 2), check


def _nested(wrap, depth):
    found = 1
    for _ in range(depth):
        found = wrap(found)
    return found


class Deep(list):
    def __repr__(self):
        return "<deep>"


WRONG = [
    None,
    "",
    "$",
    "$where",
    "$options",
    "a." * 2000,
    "a." + "9" * 5000,
    "a.²",
    "a.٣",
    "\ud800",
    "^\ud800",
    -1,
    1.5,
    10**400,
    True,
]
WRONG += [
    float("nan"),
    float("inf"),
    [],
    [[]],
    {},
    {1: 2},
    {"$gt": 1, "a": 2},
    {1, "a"},
    (1,),
    b"a",
    "(",
    "((a{999}){999}){999}",
    "a{9999999999}",
]
WRONG += [
    "(" * 3000,
    "(?L)a",
    "(?a)(?u)a",
    "(?V0)(?V1)",
    "\\N{",
    "(?R)",
    f"({'a?b*' * 2000}){{99999}}",
    Deep([_nested(lambda one: [one], 3000)]),
    Deep([_nested(lambda one: {"a": one}, 600)]),
]


def _spoilt(pick, given):
    if isinstance(given, str) and pick.random() < 0.5:
        return mutate(pick, given, [*"$.^*+?{}()[]|\\0", "{99}", "(?", "(?i)"])
    if not (given and isinstance(given, dict | list)) or pick.random() < 0.15:
        return pick.choice(WRONG)
    given = deepcopy(given)
    key = pick.choice(list(given) if isinstance(given, dict) else range(len(given)))
    if isinstance(given, dict) and pick.random() < 0.3:
        given[pick.choice([each for each in WRONG if isinstance(each, str | int | None)])] = given[key]
    else:
        given[key] = _spoilt(pick, given[key])
    return given


def damaged(pick):
    documents = _documents(pick)

    def check(filters):
        try:
            parsed = parse(filters)
            assert {parsed.matches(each) for each in documents} <= {True, False}
        except FlowmillError as error:
            assert error.problem.fix
            return "refused"
        return "value"

    return _spoilt(pick, query(pick, 2) if pick.random() < 0.7 else {"a": {"$regex": pick.choice(PATTERNS)}}), check


WAYS = [sound, damaged]
