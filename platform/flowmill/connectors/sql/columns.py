"""The columns of a table that is made for some rows."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import pyarrow as pa

from flowmill.connectors.sql.base import Batch
from flowmill.connectors.sql.values import json_text
from flowmill.files.rows.arrow import batches_as, schema_of
from flowmill.files.rows.table import Table, records_of

_MOST_DIGITS, _MOST_DECIMALS = 38, 30
_KINDS = {
    pa.types.is_boolean: "bool",
    pa.types.is_integer: "int",
    pa.types.is_floating: "float",
    pa.types.is_date: "date",
    pa.types.is_time: "time",
    pa.types.is_duration: "interval",
    pa.types.is_nested: "json",
    pa.types.is_binary: "bytes",
    pa.types.is_large_binary: "bytes",
    pa.types.is_fixed_size_binary: "bytes",
}


class Columns(Table):
    """Rows under one Arrow schema. Decimals and JSON that came in lists travel as text, which databases convert."""

    def __init__(self, rows: Table) -> None:
        self._rows = rows
        self._json: set[str] = set()
        self._digits: dict[str, tuple[int, int]] = {}
        """For a column of nothing but decimals and integers, how many come before the point and after it."""
        others: set[str] = set()
        for batch in rows.outlines():
            if isinstance(batch, list):
                self._survey(records_of(batch), others)
            else:
                others.update(batch.schema.names)
        self._digits = {name: digits for name, digits in self._digits.items() if name not in others}
        self.schema = schema_of(self)

    def batches(self) -> Iterator[Batch]:
        return map(self._with_json_text, self._rows.batches())

    def outlines(self) -> Iterator[Batch]:
        return map(self._with_json_text, self._rows.outlines())

    def as_arrow(self) -> Iterator[Batch]:
        return batches_as(self.schema, self)

    def types(self, known: Mapping[str, str]) -> list[str]:
        """Each column's type, from a database's own for each kind. A kind that it lacks is text."""
        text = known.get("text", "text")
        return [known.get(kind, text).format(*digits) for kind, *digits in (self._kind(f, known) for f in self.schema)]

    def _kind(self, field: Any, known: Mapping[str, str]) -> tuple[Any, ...]:
        kind = field.type
        if field.name in self._json:
            return ("json",)
        if kind == pa.string() and field.name in self._digits:
            whole, scale = self._digits[field.name]
            fits = "number" not in known and whole + scale <= _MOST_DIGITS and scale <= _MOST_DECIMALS
            return ("decimal", _MOST_DIGITS, scale) if fits else ("number",)
        if pa.types.is_decimal(kind):
            fits = kind.precision <= _MOST_DIGITS and 0 <= kind.scale <= _MOST_DECIMALS
            return ("decimal", kind.precision, kind.scale) if fits else ("number",)
        if kind == pa.uint64():
            return "decimal", 20, 0
        if pa.types.is_timestamp(kind):
            return ("instant" if kind.tz else "timestamp",)
        return (next((name for test, name in _KINDS.items() if test(kind)), "text"),)

    def _survey(self, rows: list[dict[str, Any]], others: set[str]) -> None:
        for name in {name for row in rows for name in row}:
            cells = [cell for row in rows if (cell := row.get(name)) is not None]
            kinds = set(map(type, cells))
            if kinds & {dict, list, tuple, set}:
                self._json.add(name)
            if kinds - {int, Decimal}:
                others.add(name)
            elif cells:
                whole, scale = self._digits.get(name, (0, 0))
                numbers = [Decimal(cell) for cell in (cells if Decimal in kinds else (min(cells), max(cells)))]
                if all(number.is_finite() for number in numbers):
                    whole = max(whole, *(number.adjusted() + 1 for number in numbers))
                    scale = max(scale, *(-int(number.as_tuple().exponent) for number in numbers))
                else:
                    whole = _MOST_DIGITS + 1
                self._digits[name] = whole, scale

    def _with_json_text(self, batch: Batch) -> Batch:
        if not self._json or not isinstance(batch, list):
            return batch
        return [
            row | {name: json_text(row[name]) for name in self._json if row.get(name) is not None}
            for row in records_of(batch)
        ]
