"""An Avro file as Arrow, with the very types of its schema."""

from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import fastavro
import pyarrow as pa
from fastavro.schema import expand_schema

from flowmill.core.problem import FlowmillError
from flowmill.files.rows.row import BATCH_ROWS, Batch

_TYPES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    **dict.fromkeys(("string", "enum"), pa.string()),
    **dict.fromkeys(("bytes", "fixed"), pa.binary()),
    "uuid": pa.uuid(),
    "date": pa.date32(),
    "time-millis": pa.time32("ms"),
    "time-micros": pa.time64("us"),
    "timestamp-millis": pa.timestamp("ms", "UTC"),
    "timestamp-micros": pa.timestamp("us", "UTC"),
    "local-timestamp-millis": pa.timestamp("ms"),
    "local-timestamp-micros": pa.timestamp("us"),
}


def arrow_batches(file: IO[bytes]) -> Iterator[Batch]:
    """The first is empty, and holds the columns."""
    rows = fastavro.reader(file)
    record = _type(expand_schema(rows.writer_schema))
    if not pa.types.is_struct(record):
        raise _unfit("is not a record")
    schema = pa.schema(record)
    yield pa.RecordBatch.from_pylist([], schema)
    while batch := list(islice(rows, BATCH_ROWS)):
        yield pa.RecordBatch.from_pylist(batch, schema)


def _type(schema: Any) -> Any:
    if isinstance(schema, list):
        kinds = [kind for kind in schema if kind != "null"] or ["null"]
        if len(kinds) > 1:
            raise _unfit("has a union of several types")
        return _type(kinds[0])
    match schema if isinstance(schema, dict) else {"type": schema}:
        case {"logicalType": "decimal", "precision": precision}:
            return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, schema.get("scale", 0))
        case {"logicalType": kind} if kind in _TYPES:
            return _TYPES[kind]
        case {"type": "record", "fields": fields}:
            return pa.struct([(field["name"], _type(field["type"])) for field in fields])
        case {"type": "array", "items": items}:
            return pa.list_(_type(items))
        case {"type": "map", "values": values}:
            return pa.map_(pa.string(), _type(values))
        case {"type": kind} if kind in _TYPES:
            return _TYPES[kind]
    raise _unfit("holds itself")


def _unfit(reason: str) -> FlowmillError:
    return FlowmillError("bad-schema", f"the schema {reason}, so it gives no columns", "give each field one type")
