"""Parquet."""

import io
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from flowmill.core.jsontext import to_json
from flowmill.files.rows.columns import Columns, LongInt, as_text
from flowmill.files.rows.names import Names
from flowmill.files.rows.opened import BLOCK, Opened
from flowmill.files.rows.row import MAX_ROW, TOO_LONG, Fault, Lines, Row

BATCH_ROWS = 1000
GROUP_ROWS = 20_000
BATCH_BYTES = 2**23
TYPES: list[tuple[set[type], Any]] = [
    ({str}, pa.string()),
    ({bool}, pa.bool_()),
    ({int, LongInt}, pa.int64()),
    ({int, float}, pa.float64()),
]
"""The first that holds all of a column's values is its type. Any other column is text."""


def read(opened: Opened) -> Iterator[Row]:
    """A row's `line` is its number in the file."""
    file = pq.ParquetFile(opened.random_access(), buffer_size=16 * BLOCK, pre_buffer=False)
    wanted = Names(opened.reading.columns)
    names = wanted.meant(file.schema_arrow.names)
    if doubled := Names(frozenset(names)).doubled(names):
        raise opened.error("ambiguous-file", f"two columns are named {doubled!r}", "rename one")
    schema = pa.schema([(name, _simpler(kind)) for name, kind in zip(names, file.schema_arrow.types, strict=True)])
    unplain = [field.name for field in schema if not _is_plain(field.type)]
    line = 0
    for group in range(file.num_row_groups):
        facts = file.metadata.row_group(group)
        size = min(max(BATCH_BYTES * facts.num_rows // max(facts.total_byte_size, 1), 1), BATCH_ROWS)
        for batch in file.iter_batches(size, row_groups=[group], use_threads=False):
            simple = pa.record_batch(list(map(_cast, batch.columns, schema.types)), names=names)
            may_be_long = simple.nbytes > MAX_ROW
            for value in _values(simple):
                line += 1
                opened.progress = line / file.metadata.num_rows
                if isinstance(value, Fault):
                    yield value.row(opened.name, line)
                    continue
                for name in unplain:
                    value[name] = _plain(value[name])
                is_long = may_be_long and len(to_json(value)) > MAX_ROW
                yield TOO_LONG.row(opened.name, line) if is_long else Row(value, line)


def write(stream: BinaryIO, format: str, lines: Lines) -> None:
    columns = Columns(lines)
    types = [next((kind for holds, kind in TYPES if kinds <= holds), pa.string()) for kinds in columns.kinds.values()]
    schema = pa.schema(zip(map(_encodable, columns.names), types, strict=True))
    with pq.ParquetWriter(_Sink(stream), schema) as writer:
        for rows in _groups(columns.rows()):
            writer.write_batch(pa.record_batch(list(map(_array, zip(*rows, strict=True), types)), schema=schema))


class _Sink(io.RawIOBase):
    """Gives pyarrow the methods that it expects of a file."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._stream.write(bytes(data))
        return len(data)


def _groups(rows: Iterator[list[Any]]) -> Iterator[list[list[Any]]]:
    group, size = [], 0
    for cells in rows:
        cells = [as_text(cell) if type(cell) in (dict, list) else cell for cell in cells]
        group.append(cells)
        size += 8 * len(cells) + sum([len(cell) for cell in cells if type(cell) is str])
        if len(group) == GROUP_ROWS or size >= BATCH_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _array(values: tuple[Any, ...], kind: Any) -> Any:
    if kind != pa.string():
        return pa.array(values, kind)
    return pa.array([text if (text := as_text(value)) is None else _encodable(text) for value in values], kind)


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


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


def _cast(column: Any, kind: Any) -> Any:
    if pa.types.is_float32(column.type):
        column = column.cast(pa.string())  # or 0.1 would become 0.10000000149
    return column if column.type == kind else column.cast(kind, safe=False)


def _is_plain(kind: Any) -> bool:
    return any(test(kind) for test in (pa.types.is_string, pa.types.is_integer, pa.types.is_float64))


def _values(batch: Any) -> list[Any]:
    try:
        return list(batch.to_pylist(maps_as_pydicts="strict"))
    except (ValueError, OverflowError, KeyError) as error:
        if len(batch) == 1:
            return [Fault(f"a value in this row cannot be read: {error}", "correct it")]
        return [value for index in range(len(batch)) for value in _values(batch.slice(index, 1))]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, str | int | float | bytes | date | time | timedelta):
        return value
    return format(value, "f") if isinstance(value, Decimal) else str(value)
