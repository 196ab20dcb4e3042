"""Values on their way between a driver and a run."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, repeat
from typing import Any

from flowmill.connectors.sql.base import Batch
from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json

_PLAIN = {type(None), bool, int, float, str, bytes, datetime, date, time, timedelta}


def json_text(value: Any) -> str:
    return to_json(plain(value)).decode()


def plain(value: Any) -> Any:
    """A value that a run can store. A decimal is a number if one can hold its every digit, and else is text."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Decimal):
        if value.is_finite() and int(value.as_tuple().exponent) >= 0:
            return int(value)
        number = float(value)
        return number if not value.is_finite() or Decimal(repr(number)) == value else format(value, "f")
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if hasattr(value, "months"):  # Arrow's interval
        return timedelta(days=30 * value.months + value.days, microseconds=value.nanoseconds // 1000)
    return [plain(item) for item in value] if isinstance(value, list | tuple | set) else str(value)


def are_plain(rows: list[Values]) -> bool:
    """Whether `plain` would change no cell. Asking is many times quicker than doing it."""
    return _PLAIN.issuperset(map(type, chain.from_iterable(map(dict.values, rows))))


def named(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[Values]:
    return list(map(dict, map(zip, repeat(names), rows)))


def rows_in(batch: Batch) -> list[Values]:
    if isinstance(batch, list):
        return batch
    return named(batch.schema.names, zip(*map(_listed, batch.columns), strict=True))


def python_rows(batch: Batch, adapted: Callable[[Any], Any]) -> Iterator[Sequence[Any]]:
    """The rows of an Arrow batch. Every driver takes text and numbers as they are."""
    columns = (
        _listed(column) if str(column.type) in ("string", "int64", "double") else map(adapted, _listed(column))
        for column in batch.columns
    )
    return zip(*columns, strict=True)


def with_json(batch: Batch, columns: list[int]) -> Batch:
    """An Arrow batch as it is, or as a list if it has JSON in `columns`, or intervals, which files do not take."""
    import pyarrow as pa

    intervals = [field.name for field in batch.schema if pa.types.is_interval(field.type)]
    if not columns and not intervals:
        return batch
    rows, parsed = rows_in(batch), [batch.schema.names[index] for index in columns]
    for row in rows:
        row |= {name: plain(row[name]) for name in intervals}
        row |= {name: row[name] and json.loads(row[name]) for name in parsed}
    return rows


def for_file(batch: Batch, format: str | None) -> Batch:
    """The file layer knows decimals only in Arrow, so they go that way to Parquet, and as exact text elsewhere."""
    if not isinstance(batch, list) or are_plain(batch):
        return batch
    from flowmill.files.rows import table

    if format == "parquet":
        import pyarrow as pa

        columns = {name: [row[name] for row in batch] for name in batch[0]}
        for name in [name for name, cells in columns.items() if not {dict, list}.isdisjoint(map(type, cells))]:
            columns[name] = [cell if cell is None else json_text(cell) for cell in columns[name]]
        with suppress(pa.ArrowException, OverflowError, TypeError):
            return pa.record_batch(columns)
    return table.plain(batch)


def _listed(column: Any) -> list[Any]:
    from flowmill.files.rows.arrow import simplified

    return list(simplified(column).to_pylist(maps_as_pydicts="strict"))
