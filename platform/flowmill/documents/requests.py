"""What users ask for, checked and put in the store's terms."""

from typing import Any

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.stores.documents import Put, Sort

FIELDS = ("_id", "name", "value", "metadata", "created", "updated")
DIRECTIONS: dict[Any, int] = {1: 1, -1: -1, "1": 1, "-1": -1, "asc": 1, "desc": -1}


def read_sort(given: Any) -> Sort:
    """From `[f, 1]`, `[f, 1, g, -1]`, `[[f, 1], [g, -1]]` or `{f: 1}`. An unknown field is one of the value's."""
    items = list(given.items()) if isinstance(given, dict) else given or []
    flat: list[Any] = [items]
    if isinstance(items, list | tuple):
        flat = [part for item in items for part in (item if isinstance(item, list | tuple) else [item])]
    pairs = list(zip(flat[::2], flat[1::2], strict=False))
    if len(flat) % 2 or not all(isinstance(f, str) and isinstance(d, int | str) and d in DIRECTIONS for f, d in pairs):
        fix = "give each field with 1 or -1, as in ['updated', -1]"
        raise FlowmillError("bad-sort", f"{given!r:.80} is not a sort order", fix)
    return tuple((_sort_path(field), DIRECTIONS[direction]) for field, direction in pairs)


def _sort_path(field: str) -> str:
    if field == "document_id":
        return "_id"
    return field if field.partition(".")[0] in FIELDS else f"value.{field}"


def read_count(what: str, given: Any) -> int:
    """A whole number, which may be written as text."""
    number = read_number(what, given)
    if number < 0 or number % 1:
        raise FlowmillError("bad-value", f"{what} is {given!r:.80}", "give a whole number, 0 or more")
    return int(min(number, 2**53))


def read_number(what: str, given: Any) -> float:
    try:
        number = float(given)
    except (TypeError, ValueError, OverflowError):
        number = float("nan")
    if number != number:
        raise FlowmillError("bad-value", f"{what} is {given!r:.80}", "give a number")
    return number


def check_put(put: Put) -> None:
    if not isinstance(put.name, str) or not put.name:
        raise FlowmillError("bad-document", f"a document's name is {put.name!r:.80}", "give it some text as a name")
    if not isinstance(put.metadata, dict | None):
        raise FlowmillError("bad-document", f"a document's metadata is {put.metadata!r:.80}", "give a dict")
    if isinstance(put.replaces, dict):
        check_target(put.replaces)


def check_target(filters: Values) -> None:
    """Refuse a filter that could change more documents than were meant, or other ones."""
    if not filters:
        fix = "add `filters`; {'name': ...} covers a whole collection"
        raise FlowmillError("empty-filter", "an empty filter would match every document", fix)
    for path, condition in filters.items() if isinstance(filters, dict) else ():
        if _has_none(condition):
            cause = f"the filter on {path!r} holds None, so it does not say which documents to change"
            fix = "pass the missing input; to match an absent or null field, use $exists or {'$type': 'null'}"
            raise FlowmillError("none-in-filter", cause, fix)


def _has_none(value: Any) -> bool:
    if isinstance(value, dict | list | tuple | set):
        return any(map(_has_none, value.values() if isinstance(value, dict) else value))
    return value is None
