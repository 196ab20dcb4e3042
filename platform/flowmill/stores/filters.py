"""MongoDB's filter language, read into a tree that can test a document or be turned into index look-ups."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from flowmill.core.problem import FlowmillError, nearest
from flowmill.stores import filter_keys as keys
from flowmill.stores.filter_keys import LISTS, MISSING, candidates, key, reach

Span = tuple[bytes, bytes]
"""Keys from the first, up to but not including the second."""
Parts = tuple[str, ...]

REGEX_SECONDS = 1.0
DEEPEST = 20
LITERAL_START = r"\^([\w:/@ -]+)(?![?*{])"
NULLS = (keys.ABSENT, keys.NULL)


class Filter:
    def matches(self, document: Any) -> bool:
        raise NotImplementedError


class All(Filter):
    def __init__(self, parts: Iterable[Filter]) -> None:
        self.parts: list[Filter] = [p for part in parts for p in (part.parts if isinstance(part, All) else [part])]

    def matches(self, document: Any) -> bool:
        return all(part.matches(document) for part in self.parts)


class Either(Filter):
    def __init__(self, parts: Iterable[Filter]) -> None:
        self.parts = list(parts)

    def matches(self, document: Any) -> bool:
        return any(part.matches(document) for part in self.parts)


class Not(Filter):
    def __init__(self, part: Filter) -> None:
        self.part = part

    def matches(self, document: Any) -> bool:
        return not self.part.matches(document)


class Within(Filter):
    """Some value at the path has one of the keys `points`, or a key in `span`. This is what an index can answer."""

    def __init__(self, path: Parts, values: Iterable[Any] = (), span: Span | None = None) -> None:
        self.path = path
        self.values = list(values)
        self.points = {point for value in self.values for point in (NULLS if value is None else [key(value)])}
        self.span = span

    def matches(self, document: Any) -> bool:
        found = map(key, _tried(document, self.path))
        if self.span is None:
            return not self.points.isdisjoint(found)
        return any(self.span[0] <= each < self.span[1] for each in found)


class Passes(Filter):
    """Some value at the path passes a test. `whole` keeps a list's items from being tried too."""

    def __init__(self, path: Parts, test: Callable[[Any], bool], *, whole: bool = False) -> None:
        self.path = path
        self._test = test
        self._values = reach if whole else _tried

    def matches(self, document: Any) -> bool:
        return any(map(self._test, self._values(document, self.path)))


def _tried(document: Any, path: Parts) -> list[Any]:
    # The path is empty inside `$elemMatch`, where the item itself is tried.
    return candidates(document, path) if path else [document]


def parse(filters: Any) -> All:
    """Raises `FlowmillError` for a filter that MongoDB would refuse. `document_id` is another name for `_id`."""
    try:
        return _parse(filters, 0, {"document_id": "_id"})
    except RecursionError:
        raise _bad("a value in the filter is nested too deeply", "flatten it") from None


def required(filters: All, field: str) -> list[str] | None:
    """The texts that `name` or `_id` must be among for a match, or None if the filter does not say."""
    for part in filters.parts:
        if isinstance(part, Within) and part.path == (field,) and part.span is None:
            return list(dict.fromkeys(value for value in part.values if isinstance(value, str)))
    return None


def _parse(filters: Any, depth: int, aliases: dict[str, str]) -> All:
    if not isinstance(filters, dict) or not all(isinstance(path, str) for path in filters):
        raise _bad(f"a filter must be a dict of paths and conditions, not {filters!r:.80}", "write {'value.x': 1}")
    parts: list[Filter] = []
    for path, condition in filters.items():
        if not path.startswith("$"):
            parts.append(_condition(tuple((aliases.get(path) or path).split(".")), condition, depth))
            continue
        if path not in _JOINS:
            raise _unknown(path, _JOINS)
        if not _listed(path, condition):
            raise _bad(f"{path} needs at least one filter", "add one, or leave it out")
        parts.append(_JOINS[path]([_parse(branch, _deeper(depth), aliases) for branch in condition]))
    return All(parts)


def _either(branches: list[Filter]) -> Filter:
    """Equalities on one path become one `$in`, which costs a document the same however many there are."""
    equal: dict[Parts, list[Any]] = {}
    others = []
    for branch in branches:
        match branch:
            case All(parts=[Within(span=None) as only]):
                equal.setdefault(only.path, []).extend(only.values)
            case _:
                others.append(branch)
    return Either([*(Within(path, values) for path, values in equal.items()), *others])


def _deeper(depth: int) -> int:
    if depth >= DEEPEST:
        raise _bad(f"the filter is nested more than {DEEPEST} deep", "flatten it")
    return depth + 1


def _has_operators(condition: Any) -> bool:
    return isinstance(condition, dict) and any(isinstance(name, str) and name[:1] == "$" for name in condition)


def _condition(path: Parts, condition: Any, depth: int) -> Filter:
    if not _has_operators(condition):
        return Within(path, [condition])
    parts = []
    for name, operand in condition.items():
        if name == "$regex":
            parts.append(_regex(path, operand, condition.get("$options") or ""))
        elif name == "$options":
            if "$regex" not in condition:
                raise _bad("$options has no $regex beside it", "add $regex, or remove $options")
        elif name in _NESTING:
            parts.append(_NESTING[name](path, operand, _deeper(depth)))
        elif name in _OPERATORS:
            parts.append(_OPERATORS[name](path, operand))
        else:
            raise _unknown(str(name), [*_OPERATORS, *_NESTING, "$regex", "$options"])
    return parts[0] if len(parts) == 1 else All(parts)


def _range(path: Parts, bound: Any, *, above: bool, inclusive: bool) -> Filter:
    point = key(bound)
    if point in (keys.NULL, keys.NAN):
        return Within(path, [bound] if inclusive else [])
    edge = point if above == inclusive else point + b"\0"
    return Within(path, span=(edge, bytes([point[0] + 1])) if above else (point[:1], edge))


def _exists(path: Parts, wanted: Any) -> Filter:
    present = Within(path, span=(keys.NULL, keys.END))
    return present if wanted else Not(present)


def _regex(path: Parts, source: Any, options: Any) -> Filter:
    from flowmill.expressions.python.patterns import compile_regex

    if not isinstance(source, str) or not isinstance(options, str) or set(options) - set("imsxu"):
        raise _bad(
            f"$regex {source!r:.80} with $options {options!r:.20} cannot be used", "give text, and options of imsx"
        )
    try:
        pattern = compile_regex(f"(?{options}){source}" if options else source)
    except ValueError as error:
        raise _bad(f"$regex {source!r:.80} is not valid: {error}", "put \\ before a character meant as it is") from None

    def test(value: Any) -> bool:
        try:
            return isinstance(value, str) and pattern.search(value, timeout=REGEX_SECONDS, concurrent=True) is not None
        except (TimeoutError, MemoryError):  # a pattern that calls itself may run out of either
            cause = f"$regex {source!r:.80} took more than {REGEX_SECONDS:g} s on one value"
            raise FlowmillError("regex-too-slow", cause, "avoid a repeat inside a repeat, such as (a+)+") from None

    # What a pattern says the text starts with is also a range, which an index can answer.
    if not options and "|" not in source and "(?" not in source and (start := re.match(LITERAL_START, source)):
        prefix = keys.TEXT + start[1].encode()
        return All([Within(path, span=(prefix, prefix + b"\xff")), Passes(path, test)])
    return Passes(path, test)


def _size(path: Parts, size: Any) -> Filter:
    if type(size) not in (int, float) or size < 0 or size % 1:
        raise _bad(f"$size needs a whole number, not {size!r:.80}", "write {'$size': 2}")
    return Passes(path, lambda value: isinstance(value, LISTS) and len(value) == size, whole=True)


def _type(path: Parts, wanted: Any) -> Filter:
    from datetime import date

    kinds: dict[Any, tuple[type, ...]] = {"number": (int, float)}
    for name, number, types in (
        ("double", 1, (float,)),
        ("string", 2, (str,)),
        ("object", 3, (dict,)),
        ("array", 4, LISTS),
        ("binData", 5, (bytes,)),
        ("bool", 8, (bool,)),
        ("date", 9, (date, type(keys.EPOCH))),
        ("null", 10, (type(None),)),
        ("int", 16, (int,)),
        ("long", 18, (int,)),
    ):
        kinds[name] = kinds[number] = types
    accepted: set[type] = set()
    for each in wanted if isinstance(wanted, LISTS) else [wanted]:
        if not isinstance(each, str | int) or each not in kinds:
            raise _bad(f"{each!r:.80} is not a $type", nearest(str(each), (k for k in kinds if isinstance(k, str))))
        accepted.update(kinds[each])
    return Passes(path, lambda value: value is not MISSING and type(value) in accepted)


def _not(path: Parts, condition: Any, depth: int) -> Filter:
    if not _has_operators(condition):
        raise _bad(f"$not needs operators, not {condition!r:.80}", "write {'$ne': ...} or {'$not': {'$gt': ...}}")
    return Not(_condition(path, condition, depth))


def _all(path: Parts, wanted: Any, depth: int) -> Filter:
    parts = [_condition(path, each, depth) for each in _listed("$all", wanted)]
    return All(parts) if parts else Within(path)


def _element(path: Parts, condition: Any, depth: int) -> Filter:
    bare = _has_operators(condition) and _JOINS.keys().isdisjoint(condition)
    inner = _condition((), condition, depth) if bare else _parse(condition, depth, {})

    def fits(item: Any) -> bool:
        if bare or isinstance(item, dict):
            return inner.matches(item)
        return isinstance(item, LISTS) and inner.matches({str(place): each for place, each in enumerate(item)})

    return Passes(path, lambda value: isinstance(value, LISTS) and any(map(fits, value)), whole=True)


def _listed(operator: str, operand: Any) -> Any:
    if not isinstance(operand, list | tuple | set | frozenset):
        raise _bad(f"{operator} needs a list, not {operand!r:.80}", "give a list; `... or []` turns None into one")
    return operand


def _bad(cause: str, fix: str) -> FlowmillError:
    return FlowmillError("bad-filter", cause, fix)


def _unknown(operator: str, known: Iterable[str]) -> FlowmillError:
    return FlowmillError("unknown-operator", f"{operator!r:.80} is not an operator here", nearest(operator, known))


_JOINS: dict[str, Callable[[list[Filter]], Filter]] = {
    "$and": All,
    "$or": _either,
    "$nor": lambda parts: All(map(Not, parts)),
}
_NESTING: dict[str, Callable[[Parts, Any, int], Filter]] = {"$not": _not, "$all": _all, "$elemMatch": _element}
_OPERATORS: dict[str, Callable[[Parts, Any], Filter]] = {
    "$eq": lambda path, value: Within(path, [value]),
    "$ne": lambda path, value: Not(Within(path, [value])),
    "$in": lambda path, values: Within(path, _listed("$in", values)),
    "$nin": lambda path, values: Not(Within(path, _listed("$nin", values))),
    "$gt": lambda path, bound: _range(path, bound, above=True, inclusive=False),
    "$gte": lambda path, bound: _range(path, bound, above=True, inclusive=True),
    "$lt": lambda path, bound: _range(path, bound, above=False, inclusive=False),
    "$lte": lambda path, bound: _range(path, bound, above=False, inclusive=True),
    "$exists": _exists,
    "$size": _size,
    "$type": _type,
}
