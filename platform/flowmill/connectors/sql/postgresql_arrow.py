"""Between the CSV of PostgreSQL's `copy` and Arrow, with no Python object for each value."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyarrow import csv

from flowmill.connectors.sql.base import Batch
from flowmill.connectors.sql.values import json_text
from flowmill.core.problem import FlowmillError
from flowmill.files.rows.table import as_text

_NUMERIC = 1700
_BY_OID = {
    16: pa.bool_(),
    20: pa.int64(),
    21: pa.int16(),
    23: pa.int32(),
    700: pa.float32(),
    701: pa.float64(),
    1082: pa.date32(),
    1083: pa.time64("us"),
    1114: pa.timestamp("us"),
    1184: pa.timestamp("us", "UTC"),
    **dict.fromkeys((19, 25, 1042, 1043, 2950), pa.string()),
}
_NOT_AS_CSV = [pa.types.is_nested, pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary]
_NOT_AS_CSV += [pa.types.is_duration, pa.types.is_interval, pa.types.is_binary_view, pa.types.is_string_view]


def arrow_schema(names: list[str], columns: Any) -> Any:
    """For libpq's description of a result. None unless each of its types can be read from CSV."""
    types = [_arrow_type(columns.ftype(index), columns.fmod(index)) for index in range(len(names))]
    return pa.schema(zip(names, types, strict=True)) if types and None not in types else None


def parsed(blocks: Iterable[bytearray], schema: Any) -> Iterator[Batch]:
    parsing = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    converting = csv.ConvertOptions(
        column_types=schema,
        null_values=[""],
        true_values=["t"],
        false_values=["f"],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    for block in blocks:
        if not block:
            yield pa.RecordBatch.from_pylist([], schema)
            continue
        # A first line to skip, or a value that begins the block with a byte order mark would lose it.
        block[:0] = b"-\n"
        reading = csv.ReadOptions(use_threads=False, block_size=len(block), skip_rows=1, column_names=schema.names)
        try:
            yield from csv.read_csv(pa.BufferReader(block), reading, parsing, converting).to_batches()
        except pa.ArrowInvalid as error:
            fix = "cast a column that holds `infinity`, `NaN` or a year outside 1 to 9999 to text"
            raise FlowmillError("sql-failed", f"a value cannot be exported: {error}", fix) from None


def as_csv(batch: Batch) -> Any:
    """None unless PostgreSQL reads each of its types as Arrow writes it."""
    for kind in batch.schema.types:
        if isinstance(kind, pa.BaseExtensionType) or any(test(kind) for test in _NOT_AS_CSV):
            return None
    sink = pa.BufferOutputStream()
    csv.write_csv(batch, sink, csv.WriteOptions(include_header=False))
    return memoryview(sink.getvalue()).cast("B")


def as_literal(value: Any, is_array: bool) -> Any:
    if is_array and isinstance(value, str) and value.startswith("["):
        return [item if item is None or isinstance(item, list) else as_text(item) for item in json.loads(value)]
    return json_text(value) if isinstance(value, dict) or (isinstance(value, list) and not is_array) else value


def _arrow_type(oid: int, modifier: int) -> Any:
    if oid != _NUMERIC:
        return _BY_OID.get(oid)
    precision, scale = divmod(modifier - 4, 2**16)
    return pa.decimal128(precision, scale) if 0 < precision <= 38 and scale <= precision else None
