"""Fitting rows to a table that exists. A file's cells are all text, and its headers are written for people."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flowmill.connectors.sql.base import Batch
from flowmill.core.problem import FlowmillError
from flowmill.files.rows.names import Names

_KINDS = {
    "other": r".*\[\]$|interval|numeric|decimal|real|float|double|money|time\b|year|uuid|json",
    "boolean": r"bool|tinyint\(1\)",
    "integer": r"u?(tiny|small|medium|big|huge)?int(eger)?\b",
    "date": r"date|timestamp",
    "bytea": r"bytea$",
    "bytes": r"(tiny|medium|long)?blob$|(var)?binary",
}
"""By how the names of databases' types start. Any other is text."""


class Fitting:
    def __init__(self, names: list[str], types: Mapping[str, str], *, converts: bool) -> None:
        """`types` has the table's columns, each with the database's name for its type.

        A database that `converts` would round a fraction, or guess the order of a date, and not say so.
        """
        wanted = Names(frozenset(types))
        self.names, self._converts = wanted.meant(names), converts
        if doubled := wanted.doubled(self.names):
            raise FlowmillError("bad-row", f"two columns could be the table's {doubled!r}", "rename one")
        self._kinds = [_kind(types.get(name, "").lower()) for name in self.names]

    def __call__(self, batch: Batch) -> Batch:
        return pa.record_batch(list(map(self._fit, batch.columns, self.names, self._kinds)), names=batch.schema.names)

    def _fit(self, column: Any, name: str, kind: str) -> Any:
        if self._converts:
            _check_exact(column, name, kind)
        if kind == "text" or column.type != pa.string():
            return column
        column = pc.if_else(pc.equal(pc.utf8_trim_whitespace(column), ""), None, column)
        if kind == "boolean":  # MySQL refuses the words, and SQLite would keep them as text
            words = pc.utf8_lower(column)
            return pc.if_else(pc.equal(words, "true"), "1", pc.if_else(pc.equal(words, "false"), "0", column))
        if kind in ("bytea", "bytes"):
            is_text = pc.invert(pc.starts_with(column, r"\x")) if kind == "bytea" else column.is_valid()
            fix = "carry bytes in Parquet, Avro or Ion, or load text and decode it"
            _refuse(column.filter(is_text), name, "holds bytes, and {} may or may not be Base64", fix)
        return column


def _kind(type_name: str) -> str:
    return next((kind for kind, start in _KINDS.items() if re.match(start, type_name)), "text")


def _check_exact(column: Any, name: str, kind: str) -> None:
    is_text = column.type == pa.string()
    if kind == "integer" and (is_text or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)):
        is_fraction = (
            pc.match_substring_regex(column, r"\.\d*[1-9]\d*\s*$")
            if is_text
            else pc.not_equal(pc.trunc(column), column)
        )
        _refuse(column.filter(is_fraction), name, "holds whole numbers, and {} is none", "round it, or change the type")
    if kind == "date" and is_text:
        unclear = column.filter(pc.match_substring_regex(column, r"^\s*\d\d?[./-]\d\d?[./-]\d\d"))
        fix = "write dates as 2030-01-31, or load them as text and convert them in SQL"
        _refuse(unclear, name, "holds dates, and {} does not start with a year of four digits", fix)


def _refuse(values: Any, name: str, why: str, fix: str) -> None:
    if len(values):
        raise FlowmillError("bad-row", f"the column {name!r} {why.format(repr(str(values[0])[:60]))}", fix)
