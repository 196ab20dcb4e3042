"""Rows as Arrow, under one schema that loses nothing of any batch, and Arrow as plain values."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import repeat
from typing import Any

import pyarrow as pa

from flowmill.core.problem import FlowmillError
from flowmill.files.rows.row import Batch
from flowmill.files.rows.table import Table, as_text, plain, records_of

EXACT_FLOAT = 2**53
UNREADABLE = (ValueError, OverflowError, KeyError)
"""What Arrow raises for a value that Python cannot hold."""
TYPES: list[tuple[set[Any], Any]] = [
    ({bool}, pa.bool_()),
    ({int, "long"}, pa.int64()),
    ({int, float}, pa.float64()),
    ({bytes}, pa.binary()),
    ({date}, pa.date32()),
    ({datetime}, pa.timestamp("us")),
    ({"zoned datetime"}, pa.timestamp("us", "UTC")),
    ({time}, pa.time64("us")),
    ({timedelta}, pa.duration("us")),
]
"""The first that holds all of a column's kinds of value is its type. Any other column is text."""


def schema_of(table: Table) -> Any:
    kinds: dict[str, set[Any]] = {name: set() for name in table.names}
    types: dict[str, set[Any]] = {name: set() for name in table.names}
    for batch in table.outlines():
        if type(batch) is list:
            for name, cells in _columns(batch, table.names).items():
                kinds[name] |= _kinds(cells)
        else:
            for field in batch.schema:
                types[field.name].add(field.type)
    for name, found in kinds.items():
        if found:
            types[name].add(next((kind for holds, kind in TYPES if found <= holds), pa.string()))
    common = {name: _common(found - {pa.null()}) for name, found in types.items()}
    # Only the values tell whether a wider type is exact: a float rounds a long id.
    if widened := [name for name, found in types.items() if len(found - {pa.null()}) > 1]:
        for batch in table.batches():
            columns = _columns(batch, widened)
            common |= {name: pa.string() for name in widened if not _fits(columns[name], common[name])}
    return pa.schema([(encodable(name), kind) for name, kind in common.items()])


def batches_as(schema: Any, table: Table) -> Iterator[Any]:
    """`schema` is the table's own."""
    for batch in filter(len, table.batches()):
        yield pa.record_batch(list(map(_array, _columns(batch, table.names).values(), schema.types)), schema=schema)


def as_texts(column: Any) -> Any:
    """A list or an Arrow array, by way of Python."""
    cells = column if type(column) is list else plain_column(column)
    if {str, type(None)}.issuperset(map(type, cells)):
        with suppress(UnicodeEncodeError):  # half a surrogate pair
            return pa.array(cells, pa.string())
    return pa.array([text if (text := as_text(cell)) is None else encodable(text) for cell in cells], pa.string())


def encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def plain_column(column: Any) -> list[Any]:
    try:
        cells: list[Any] = simplified(column).to_pylist(maps_as_pydicts="strict")
    except UNREADABLE as error:
        raise FlowmillError("bad-row", f"a value cannot be read: {error}", "correct it") from None
    return cells if is_plain(column.type) else list(map(plain, cells))


def simplified(column: Any) -> Any:
    kind = _simpler(column.type)
    if pa.types.is_float32(column.type):
        column = column.cast(pa.string())  # or 0.1 would become 0.10000000149
    return column if column.type == kind else column.cast(kind, safe=False)


def is_plain(kind: Any) -> bool:
    return any(test(kind) for test in (pa.types.is_string, pa.types.is_integer, pa.types.is_float64))


def _simpler(kind: Any) -> Any:
    """Python's times end at microseconds."""
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    if pa.types.is_time64(kind):
        return pa.time64("us")
    if pa.types.is_duration(kind):
        return pa.duration("us")
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_simpler(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_simpler(kind.value_type))
    return pa.float64() if pa.types.is_float32(kind) else kind


def _columns(batch: Batch, names: list[str]) -> dict[str, Any]:
    if type(batch) is list:
        rows = records_of(batch)
        return {name: list(map(dict.get, rows, repeat(name))) for name in names}
    present = dict(zip(batch.schema.names, batch.columns, strict=True))
    return {name: present[name] if name in present else pa.nulls(len(batch)) for name in names}


def _kinds(cells: list[Any]) -> set[Any]:
    kinds: set[Any] = set(map(type, cells)) - {type(None)}
    return set(map(_kind, cells)) - {type(None)} if kinds & {int, datetime, time} else kinds


def _kind(cell: Any) -> Any:
    kind = type(cell)
    if kind is int:
        return int if abs(cell) <= EXACT_FLOAT else "long" if -(2**63) <= cell < 2**63 else "huge"
    return f"zoned {kind.__name__}" if kind in (datetime, time) and cell.tzinfo else kind


def _common(types: set[Any]) -> Any:
    if any(map(pa.types.is_decimal, types)) and any(map(pa.types.is_floating, types)):
        return pa.string()  # Arrow would round the decimals and not say so
    try:
        schemas = [pa.schema([("cell", kind)]) for kind in sorted(types, key=str) or [pa.string()]]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def _fits(column: Any, kind: Any) -> bool:
    try:
        _array(column, kind)
    except (pa.ArrowException, OverflowError):
        return False
    return True


def _array(column: Any, kind: Any) -> Any:
    if type(column) is not list and column.type == kind:
        return column
    if kind in (pa.string(), pa.large_string()):
        return as_texts(column).cast(kind)
    return pa.array(column, kind) if type(column) is list else column.cast(kind)
