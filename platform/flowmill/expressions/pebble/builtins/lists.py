"""Filters of lists and maps. Several take text too."""

from collections.abc import Mapping
from typing import Any

from flowmill.expressions.pebble.library import filter_, function
from flowmill.expressions.pebble.operators import inclusive_range
from flowmill.expressions.pebble.scope import Scope
from flowmill.expressions.pebble.values import LISTS, is_empty, kind_of, refuse

function("range")(inclusive_range)


def _items(value: Any) -> list[Any]:
    if not isinstance(value, LISTS):
        refuse(f"a filter of lists was given {kind_of(value)}", "give it a list; fromJson(text) reads one")
    return value if isinstance(value, list) else list(value)


def _ordered(value: Any) -> Any:
    return value if isinstance(value, str) else _items(value)


@filter_("default", nulls=True)
def default(value: Any, default: Any) -> Any:
    return default if is_empty(value) else value


@filter_("length", nulls=True)
def length(value: Any) -> int:
    return len(value) if isinstance(value, (str, bytes, Mapping, *LISTS)) else 0


@filter_("first")
def first(value: Any) -> Any:
    return next(iter(_ordered(value)), None)


@filter_("last")
def last(value: Any) -> Any:
    return next(reversed(_ordered(value)), None)


@filter_("reverse")
def reverse(value: Any) -> Any:
    return _ordered(value)[::-1]


@filter_("slice")
def slice_(value: Any, from_index: int = 0, to_index: int | None = None) -> Any:
    items = _ordered(value)
    end = len(items) if to_index is None else to_index
    if not 0 <= from_index <= end <= len(items):
        refuse("slice reaches outside its input", "keep 0 <= fromIndex <= toIndex <= length; min(a, b) can help")
    return items[from_index:end]


@filter_("join")
def join(scope: Scope, value: Any, separator: Any = "") -> str:
    return scope.joined(list(map(scope.text, scope.bounded(_items(value)))), scope.text(separator))


@filter_("sort")
def sort(scope: Scope, value: Any) -> list[Any]:
    return sorted(scope.bounded(_items(value)))


@filter_("rsort")
def rsort(scope: Scope, value: Any) -> list[Any]:
    return sort(scope, value)[::-1]


@filter_("chunk")
def chunk(scope: Scope, value: Any, size: int) -> list[Any]:
    if size < 1:
        refuse("the size of a chunk is less than 1")
    items = _items(value)
    scope.spend(len(items) // size * 64)
    return [items[start : start + size] for start in range(0, len(items), size)]


@filter_("flatten")
def flatten(scope: Scope, value: Any) -> list[Any]:
    return [leaf for item in scope.bounded(_items(value)) for leaf in (item if isinstance(item, LISTS) else [item])]


@filter_("merge", nulls=True)
def merge(scope: Scope, value: Any, items: Any) -> Any:
    scope.shares = True
    if value is None or items is None:
        return items if value is None else value
    return {**value, **items} if isinstance(value, Mapping) else _items(value) + _items(items)


@filter_("keys")
def keys(value: Any) -> list[Any]:
    return list(value if isinstance(value, Mapping) else range(len(_items(value))))


@filter_("values")
def values(value: Any) -> list[Any]:
    return list(value.values())
