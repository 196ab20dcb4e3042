"""Avro container files."""

import bz2
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import partial
from typing import IO, Any

import fastavro
from fastavro.validation import ValidationError
from fastavro.write import Writer

from flowmill.core.problem import FlowmillError
from flowmill.files.rows.names import Names, escaped, unescaped
from flowmill.files.rows.opened import Opened
from flowmill.files.rows.output import Sink
from flowmill.files.rows.row import Layout, Row
from flowmill.files.rows.table import Table, as_text, plain

NOT_IN_NAME = r"^[^A-Za-z_]|[^A-Za-z0-9_]"
MOST_BLOCK_MB = 128
SYNC_SIZE = 16
"""Between blocks, nothing longer than this marker is read."""
UNPACKERS: dict[str, Callable[[], Any]] = {
    "deflate": partial(zlib.decompressobj, -15),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
}
AS_THEY_ARE: dict[str, type] = {
    "null": type(None),
    "string": str,
    "long": int,
    "int": int,
    "double": float,
    "boolean": bool,
}
FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "int": int,
    "long": int,
    "float": float,
    "double": float,
    "boolean": lambda text: {"true": True, "false": False}[text.strip().lower()],
    "bytes": str.encode,
    "decimal": Decimal,
    "date": date.fromisoformat,
    **dict.fromkeys(("time-millis", "time-micros"), time.fromisoformat),
    **dict.fromkeys(("timestamp-millis", "timestamp-micros"), datetime.fromisoformat),
    **dict.fromkeys(("local-timestamp-millis", "local-timestamp-micros"), datetime.fromisoformat),
    **dict.fromkeys(("record", "array", "map"), json.loads),
}
"""For a schema's types, since every cell of CSV and XML is text."""


class _Checked:
    """For a library that holds as much as a file tells it to. `check` sees each block that it reads, and may raise."""

    def __init__(self, stream: IO[bytes], most: int, check: Callable[[bytes], None]) -> None:
        """No read gives more than one byte over `most`."""
        self._stream, self._most, self._check = stream, most, check

    def read(self, size: int) -> bytes:
        self._check(data := self._stream.read(size if 0 <= size <= self._most else self._most + 1))
        return data

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def read(opened: Opened) -> Iterator[Row]:
    """A row's `line` is its number in the file."""
    names = Names(opened.layout.columns)
    records = _reader(opened)
    if isinstance(schema := records.writer_schema, dict):
        opened.columns = [unescaped(field["name"]) for field in schema.get("fields", ())]
    for line, record in enumerate(records, 1):
        value = plain(record)
        if type(value) is dict:
            value = {unescaped(key): item for key, item in value.items()}
        yield names.row(value, opened.name, line)


def _reader(opened: Opened) -> Any:
    """fastavro unpacks a block whole, however large it is, so each is tried against the limit first."""
    most, unpacker = MOST_BLOCK_MB * 2**20, None

    def check(data: bytes) -> None:
        if unpacker and SYNC_SIZE < len(data) <= most:
            data = unpacker().decompress(data, most + 1)
        if len(data) > most:
            cause = f"a block of rows is over {MOST_BLOCK_MB} MB"
            raise opened.error("file-too-large", cause, "write the file with smaller blocks")

    checked: Any = _Checked(opened.unpacked(), most, check)
    reader = fastavro.reader(checked)
    unpacker = UNPACKERS.get(reader.codec)
    return reader


def write(stream: IO[bytes], layout: Layout, table: Table) -> None:
    try:
        schema = json.loads(layout.schema) if isinstance(layout.schema, str) else layout.schema
        schema = schema and fastavro.parse_schema(schema)
    except Exception as error:  # fastavro lets many kinds through
        raise FlowmillError("bad-schema", f"this is not an Avro schema: {error}", "correct `schema`") from None
    _add(Sink(stream), schema or _inferred(table), table)


def append(file: IO[bytes], name: str, layout: Layout, table: Table) -> None:
    """Under the file's own schema."""
    try:
        schema = fastavro.reader(file).writer_schema
    except (ValueError, EOFError):
        raise FlowmillError("damaged-file", f"{name} is not an Avro file", "append to another file") from None
    if isinstance(schema, dict) and schema.get("fields") == []:  # written from no rows, which told no columns
        file.truncate(file.seek(0))
        write(file, layout, table)
    else:
        file.seek(0, 2)
        _add(file, schema, table)


def _add(stream: Any, schema: Any, table: Table) -> None:
    named: dict[str, Any] = {}
    parsed: Any = fastavro.parse_schema(schema, named)
    is_record = isinstance(parsed, dict) and parsed["type"] == "record"
    # To pick a union's branch is to check the value, so a record of unions is not checked twice.
    checks_itself = is_record and all(type(each["type"]) is list for each in parsed["fields"])
    writer = Writer(stream, parsed, codec="deflate", sync_interval=2**16, validator=not checks_itself)
    ready = _ready(parsed["fields"]) if is_record else set()
    for number, row in enumerate(table.records() if is_record else table.values(), 1):
        try:
            is_ready = ready and ready.issuperset(zip(row, map(type, row.values()), strict=True))
            writer.write(row if is_ready else _fitted(row, parsed, named))
        except (ValidationError, ValueError, TypeError, ArithmeticError) as error:
            cause = f"row {number} does not fit the Avro schema: {' '.join(str(error).split())[:300]}"
            raise FlowmillError("bad-row", cause, "correct the row, or write a new file under another schema") from None
    writer.flush()


def _ready(fields: list[Any]) -> set[tuple[str, type]]:
    """The keys and types of value that need no fitting, which most rows hold nothing but."""
    unions = {each["name"]: each["type"] if type(each["type"]) is list else [each["type"]] for each in fields}
    return {(name, holder) for name, union in unions.items() for kind, holder in AS_THEY_ARE.items() if kind in union}


def _fitted(value: Any, schema: Any, named: dict[str, Any]) -> Any:
    """`value` as the type that `schema` asks for. Raises ValueError where fastavro would drop a key."""
    if value is None:
        return None
    if type(schema) is list:
        return _one_of(value, schema, named)
    if type(schema) is str:
        schema = named.get(schema) or {"type": schema}
    kind, logical = schema["type"], schema.get("logicalType")
    if kind == "string":
        return as_text(value)
    if type(value) is str and (convert := FROM_TEXT.get(logical) or FROM_TEXT.get(kind)):
        try:
            value = convert(value)
        except (ValueError, KeyError, ArithmeticError):
            raise ValueError(f"{value[:60]!r} is not of type {logical or kind}") from None
    if logical == "decimal" and type(value) in (int, float):
        return Decimal(repr(value))
    if kind in ("float", "double") and type(value) is int and float(value) != value:
        raise ValueError(f"{value} would be rounded as a {kind}")
    if logical in ("timestamp-millis", "timestamp-micros") and type(value) is datetime and not value.tzinfo:
        return value.replace(tzinfo=UTC)  # fastavro would take this machine's zone
    if kind == "array" and isinstance(value, list | tuple):
        return [_fitted(item, schema["items"], named) for item in value]
    if kind == "map" and type(value) is dict:
        return {key: _fitted(item, schema["values"], named) for key, item in value.items()}
    return _record(value, schema, named) if kind == "record" and type(value) is dict else value


def _one_of(value: Any, union: list[Any], named: dict[str, Any]) -> Any:
    kinds = [kind for kind in union if kind != "null"]
    if value == "" and "null" in union and "string" not in union:
        return None
    if len(kinds) == 1:
        return _fitted(value, kinds[0], named)
    for kind in sorted(kinds, key=lambda kind: (kind == "string") != (type(value) is str)):
        try:
            fitted = _fitted(value, kind, named)
        except ValueError:
            continue
        if fastavro.validate(fitted, fastavro.parse_schema(kind, dict(named)), raise_errors=False):
            return fitted
    raise ValueError(f"{str(value)[:60]!r} fits no type of its union")


def _record(row: dict[str, Any], schema: Any, named: dict[str, Any]) -> dict[str, Any]:
    fields, record = {field["name"]: field["type"] for field in schema["fields"]}, {}
    for key, value in row.items():
        if (name := key if key in fields else escaped(str(key), NOT_IN_NAME)) not in fields:
            raise ValueError(f"it has no field {key!r}")
        try:
            record[name] = _fitted(value, fields[name], named)
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
    return record


def _inferred(table: Table) -> Any:
    from flowmill.files.rows.arrow import schema_of

    return _record_type("row", schema_of(table))


def _record_type(name: str, fields: Any) -> Any:
    described = [
        {"name": escaped(each.name, NOT_IN_NAME), "type": ["null", _type(f"{name}_{at}", each.type)], "default": None}
        for at, each in enumerate(fields)
    ]
    return {"type": "record", "name": name, "fields": described}


def _type(name: str, kind: Any) -> Any:
    from pyarrow import types

    if types.is_struct(kind):
        return _record_type(name, kind)
    if types.is_map(kind) and types.is_string(kind.key_type):
        return {"type": "map", "values": ["null", _type(name, kind.item_type)]}
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return {"type": "array", "items": ["null", _type(name, kind.value_type)]}
    if types.is_decimal(kind):
        return {"type": "bytes", "logicalType": "decimal", "precision": kind.precision, "scale": kind.scale}
    if types.is_timestamp(kind):
        return {"type": "long", "logicalType": "timestamp-micros" if kind.tz else "local-timestamp-micros"}
    simple = {
        types.is_uint64: "string",
        types.is_integer: "long",
        types.is_floating: "double",
        types.is_boolean: "boolean",
        types.is_binary: "bytes",
        types.is_large_binary: "bytes",
        types.is_date: {"type": "int", "logicalType": "date"},
        types.is_time: {"type": "long", "logicalType": "time-micros"},
    }
    return next((avro for test, avro in simple.items() if test(kind)), "string")
