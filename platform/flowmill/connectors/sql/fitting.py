"""Fitting rows to a table that exists. A file's cells are all text, and its headers are written for people."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flowmill.connectors.sql.base import Batch
from flowmill.core.problem import FlowmillError
from flowmill.files.rows.names import Names

_BOOLEAN = re.compile(r"bool|tinyint\(1\)", re.IGNORECASE)
_BYTES = re.compile(r"bytea$|(tiny|medium|long)?blob$|(var)?binary", re.IGNORECASE)
_NOT_TEXT = re.compile(
    r"u?(tiny|small|medium|big|huge)?int|numeric|decimal|real|float|double|money|bool|date|time|year|uuid|json|.*\[\]$",
    re.IGNORECASE,
)


class Fitting:
    def __init__(self, names: list[str], types: Mapping[str, str]) -> None:
        """`types` has the table's columns, each with the database's name for its type."""
        wanted = Names(frozenset(types))
        self.names = wanted.meant(names)
        if doubled := wanted.doubled(self.names):
            raise FlowmillError("bad-row", f"two columns could be the table's {doubled!r}", "rename one")
        self._types = [types.get(name, "") for name in self.names]

    def __call__(self, batch: Batch) -> Batch:
        return pa.record_batch(list(map(_fitted, batch.columns, self.names, self._types)), names=batch.schema.names)


def _fitted(column: Any, name: str, kind: str) -> Any:
    if column.type != pa.string() or not (_NOT_TEXT.match(kind) or _BYTES.match(kind)):
        return column
    column = pc.if_else(pc.equal(pc.utf8_trim_whitespace(column), ""), None, column)
    if _BOOLEAN.match(kind):  # MySQL refuses the words, and SQLite would keep them as text
        words = pc.utf8_lower(column)
        return pc.if_else(pc.equal(words, "true"), "1", pc.if_else(pc.equal(words, "false"), "0", column))
    if _BYTES.match(kind) and column.null_count < len(column):
        is_hex = kind == "bytea" and pc.all(pc.starts_with(column, r"\x")).as_py()  # as PostgreSQL itself writes it
        if not is_hex:
            cause = f"the column {name!r} holds bytes, and the rows have text, which may or may not be Base64"
            raise FlowmillError("bad-row", cause, "carry bytes in Parquet, Avro or Ion, or load text and decode it")
    return column
