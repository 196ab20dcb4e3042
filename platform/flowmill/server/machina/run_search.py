"""A search of runs, turned into the store's own filters so that only one page is ever loaded."""

from collections.abc import Collection
from dataclasses import replace
from heapq import merge
from typing import Any

from flowmill.app.operations import Operations
from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.problem import FlowmillError, nearest
from flowmill.core.run import Run, State
from flowmill.server.machina.records import status_of
from flowmill.server.machina.search import TIME_TESTS, Search, moment
from flowmill.stores.runs import RunFilter

TIMES = ("date", "created", "started_time")
MOST_NAMES = 50
TICK = 0.001
"""Records show their times to the millisecond, and a bound copied from one must treat that run as equal to it."""


async def find_runs(ops: Operations, kind: Kind, search: Search) -> tuple[list[Run], int]:
    """The page, and how many runs match in all."""
    store, newest_first = ops.mill.store.runs, _is_newest_first(search)
    counts = {where: await store.count(where) for where in map(ops.runs.visible, _alternatives(kind, search.filters))}
    counts = {where: count for where, count in counts.items() if count}
    total = sum(counts.values())
    if search.offset >= total:
        return [], total

    async def stretch(where: RunFilter, start: int, end: int) -> list[Run]:
        end = min(end, counts[where])
        runs = await store.find(where, end - start, start if newest_first else counts[where] - end)
        return runs if newest_first else runs[::-1]

    start, end = search.offset, search.offset + search.page_size
    if len(counts) == 1:
        return await stretch(next(iter(counts)), start, end), total
    stretches = [await stretch(where, 0, end) for where in counts]
    return list(merge(*stretches, key=lambda run: run.created, reverse=newest_first))[start:end], total


def _is_newest_first(search: Search) -> bool:
    field, direction = (search.flat_order or [("date", -1)])[0]
    if field not in ("_id", *TIMES):
        raise FlowmillError("bad-sort", f"runs cannot be sorted by {field!r:.80}", "sort by `date`")
    return direction < 0


def _alternatives(kind: Kind, filters: Values) -> list[RunFilter]:
    """Filters that no run fits two of."""
    base = RunFilter(kind=kind, children=True)
    names: Collection[str | None] = [None]
    states: Collection[State | None] = [None]
    for field, condition in filters.items():
        operators = condition if condition and isinstance(condition, dict) else {"$eq": condition}
        for operator, operand in operators.items():
            if field == "name":
                _check(field, operator, ("$eq", "$in"))
                names = {name for name in _texts(field, operator, operand) if None in names or name in names}
            elif field == "status":
                _check(field, operator, ("$eq", "$in", "$ne", "$nin"))
                given, wanted = _texts(field, operator, operand), operator in ("$eq", "$in")
                fitting = (state for state in State if (status_of(kind, state) in given) == wanted)
                states = {state for state in fitting if None in states or state in states}
            elif field in TIMES:
                _check(field, operator, TIME_TESTS)
                base = _bounded(base, operator, moment(field, operand).timestamp())
            else:
                known = ("name", "status", *TIMES)
                raise _bad(f"runs cannot be filtered by {field!r:.80}", nearest(field, known))
    return [replace(base, name=name, state=state) for name in names for state in states]


def _check(field: str, operator: str, known: tuple[str, ...]) -> None:
    if operator not in known:
        raise _bad(f"a run's `{field}` cannot be tested with {operator!r:.80}", f"use one of {', '.join(known)}")


def _texts(field: str, operator: str, operand: Any) -> list[str]:
    texts = [operand] if operator in ("$eq", "$ne") else operand
    if not isinstance(texts, list) or len(texts) > MOST_NAMES or not all(isinstance(text, str) for text in texts):
        fix = f"give text, or for $in a list of at most {MOST_NAMES} texts"
        raise _bad(f"a run's `{field}` cannot be compared with {operand!r:.80}", fix)
    return texts


def _bounded(where: RunFilter, operator: str, time: float) -> RunFilter:
    edge = time + TICK if operator in ("$gt", "$lte") else time
    if operator.startswith("$g"):
        return replace(where, since=edge if where.since is None else max(edge, where.since))
    return replace(where, until=edge if where.until is None else min(edge, where.until))


def _bad(cause: str, fix: str) -> FlowmillError:
    return FlowmillError("bad-filter", cause, fix)
