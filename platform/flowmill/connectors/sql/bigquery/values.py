"""Our values as BigQuery takes them: query parameters, lines to load, and the columns for those."""

import json
import math
from base64 import b64encode
from collections.abc import Iterable
from datetime import date, time
from typing import Any

import pyarrow as pa
from google.cloud import bigquery
from google.cloud.bigquery.dbapi._helpers import bigquery_scalar_type

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError

_COLUMN_TYPES = {
    "BOOL": pa.types.is_boolean,
    "INT64": pa.types.is_integer,
    "FLOAT64": pa.types.is_floating,
    "NUMERIC": lambda kind: pa.types.is_decimal(kind) and kind.scale <= 9 and kind.precision - kind.scale <= 29,
    "BIGNUMERIC": pa.types.is_decimal,
    "TIMESTAMP": lambda kind: pa.types.is_timestamp(kind) and kind.tz,
    "DATETIME": pa.types.is_timestamp,
    "DATE": pa.types.is_date,
    "TIME": pa.types.is_time,
    "BYTES": lambda kind: pa.types.is_binary(kind) or pa.types.is_large_binary(kind),
}


def parameter(name: str | None, value: Any) -> Any:
    """A list is an array, and a dict a struct."""
    if isinstance(value, dict):
        return bigquery.StructQueryParameter(name, *(parameter(str(key), each) for key, each in value.items()))
    if not isinstance(value, list | tuple | set | frozenset):
        return bigquery.ScalarQueryParameter(name, _scalar_type(name, [value]), value)
    if value and all(isinstance(each, dict) for each in value):
        if any(each.keys() != next(iter(value)).keys() for each in value):
            raise FlowmillError("bad-value", f"the rows in {name!r} differ in their keys", "give each the same keys")
        return bigquery.ArrayQueryParameter(name, "STRUCT", [parameter(None, each) for each in value])
    items = sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)
    return bigquery.ArrayQueryParameter(name, _scalar_type(name, items), items)


def _scalar_type(name: str | None, values: Iterable[Any]) -> str:
    kinds = {bigquery_scalar_type(value) for value in values if value is not None} or {"STRING"}
    if kinds == {"INT64", "FLOAT64"}:
        return "FLOAT64"
    if len(kinds) > 1 or None in kinds:
        fix = "give a text, number, boolean, date, time or bytes, a dict, or a list of one of these"
        raise FlowmillError("bad-value", f"BigQuery has no type for the value of {name!r}", fix)
    return str(kinds.pop())


def json_lines(rows: list[Values]) -> bytes:
    try:
        text = "\n".join(map(_ENCODE, rows))
    except ValueError:
        text = "\n".join(_ENCODE(_finite(row)) for row in rows)
    return f"{text}\n".encode() if rows else b""


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return value.isoformat() if isinstance(value, date | time) else str(value)


_ENCODE = json.JSONEncoder(default=_as_text, allow_nan=False, separators=(",", ":")).encode


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity; BigQuery reads them from text."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def widened(schema: Any, batch: Any) -> Any:
    """The Arrow schema that holds both the rows so far and these."""
    try:
        theirs = pa.schema(pa.array(batch).type if batch else []) if isinstance(batch, list) else batch.schema
        return pa.unify_schemas([schema, theirs], promote_options="permissive") if schema else theirs
    except (pa.ArrowException, OverflowError) as error:
        cause = f"the rows give a column no single type: {str(error)[:200]}"
        raise FlowmillError("mixed-column", cause, "create the table first, or convert the values") from None


def columns(schema: Iterable[Any]) -> list[bigquery.SchemaField]:
    """For Arrow's fields. Left to guess, BigQuery would read the text 007 as a number."""
    return [_column(each.name, each.type) for each in schema]


def _column(name: str, kind: Any, mode: str = "NULLABLE") -> bigquery.SchemaField:
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return _column(name, kind.value_type, "REPEATED")
    if pa.types.is_struct(kind):
        return bigquery.SchemaField(name, "RECORD", mode, fields=columns(kind))
    return bigquery.SchemaField(
        name, next((ours for ours, fits in _COLUMN_TYPES.items() if fits(kind)), "STRING"), mode
    )
