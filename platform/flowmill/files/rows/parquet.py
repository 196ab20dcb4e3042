"""Parquet."""

from collections.abc import Iterator
from contextlib import closing
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.files.rows.arrow import UNREADABLE, batches_as, is_plain, schema_of, simplified
from flowmill.files.rows.formats import batches_in
from flowmill.files.rows.names import Names
from flowmill.files.rows.opened import BLOCK, Opened
from flowmill.files.rows.output import Sink
from flowmill.files.rows.row import BATCH_BYTES, MAX_ROW, TOO_LONG, Fault, Layout, Row
from flowmill.files.rows.table import Spool, Table, plain

ROWS_AT_ONCE = 1000
ARROW_ROWS = 2**16
SAMPLE_ROWS = 16
MOST_ROW_MB = 128
GROUP_ROWS = 2**20
GROUP_BYTES = 4 * BATCH_BYTES


def read(opened: Opened) -> Iterator[Row]:
    """A row's `line` is its number in the file."""
    line = 0
    for batch in batches(opened, ROWS_AT_ONCE):
        simple = pa.record_batch(list(map(simplified, batch.columns)), names=batch.schema.names)
        unplain = [field.name for field in simple.schema if not is_plain(field.type)]
        may_be_long = simple.nbytes > MAX_ROW
        for value in _values(simple):
            line += 1
            if isinstance(value, Fault):
                yield value.row(opened.name, line)
                continue
            for name in unplain:
                value[name] = plain(value[name])
            is_long = may_be_long and len(to_json(value)) > MAX_ROW
            yield TOO_LONG.row(opened.name, line) if is_long else Row(value, line)


def batches(opened: Opened, most: int = ARROW_ROWS) -> Iterator[Any]:
    """A file with no rows gives one empty batch, which holds its columns."""
    file = pq.ParquetFile(opened.random_access(), buffer_size=16 * BLOCK, pre_buffer=False)
    names = Names(opened.layout.columns).meant(file.schema_arrow.names)
    if doubled := Names(frozenset(names)).doubled(names):
        raise opened.error("ambiguous-file", f"two columns are named {doubled!r}", "rename one")
    if not file.metadata.num_rows:
        yield pa.RecordBatch.from_pylist([], file.schema_arrow).rename_columns(names)
        return
    done = 0
    for group in range(file.num_row_groups):
        size = min(max(BATCH_BYTES // _row_bytes(opened, file, group), 1), most)
        for batch in file.iter_batches(size, row_groups=[group], use_threads=False):
            opened.progress = (done := done + len(batch)) / file.metadata.num_rows
            yield batch.rename_columns(names)


def _row_bytes(opened: Opened, file: Any, group: int) -> int:
    """Roughly, for one row in memory. A long value that repeats is stored once, so the first rows are measured too."""
    facts = file.metadata.row_group(group)
    stored: int = facts.total_byte_size // max(facts.num_rows, 1) + 1
    if stored > MOST_ROW_MB * 2**20:
        raise opened.error("file-too-large", f"its rows are over {MOST_ROW_MB} MB each", "split them")
    if stored * SAMPLE_ROWS > BATCH_BYTES:
        return stored
    first = next(file.iter_batches(SAMPLE_ROWS, row_groups=[group], use_threads=False), None)
    return max(stored, first.nbytes // len(first)) if first else stored


def write(stream: IO[bytes], layout: Layout, table: Table) -> None:
    schema = schema_of(table)
    with pq.ParquetWriter(Sink(stream), schema) as writer:
        group, rows, size = [], 0, 0
        for batch in filter(len, batches_as(schema, table)):
            group.append(batch)
            rows, size = rows + len(batch), size + batch.nbytes
            if rows >= GROUP_ROWS or size >= GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group), rows)
                group, rows, size = [], 0, 0
        if group:
            writer.write_table(pa.Table.from_batches(group), rows)


def append(file: IO[bytes], name: str, layout: Layout, table: Table) -> None:
    """Parquet cannot grow, so the old rows are written again."""
    with closing(Spool()) as both:
        both.extend(map(_typed_by_values, batches_in(file, name, layout._replace(compression="none"))))
        typed = {each.name for each in schema_of(both) if each.type != pa.string()}
        both.extend(table.batches())
        if spoilt := [each.name for each in schema_of(both) if each.name in typed and each.type == pa.string()]:
            cause = f"the new values of {spoilt[0]!r} are not of the type that the column has in {name}"
            raise FlowmillError("cannot-append", cause, "convert them first, or write a new file")
        file.truncate(file.seek(0))
        write(file, layout, both)


def _typed_by_values(batch: Any) -> Any:
    """A column is text when it has had no value yet, which must not turn the first numbers in it into text."""
    columns = [
        pa.nulls(len(each)) if each.type == pa.string() and each.null_count == len(each) else each
        for each in batch.columns
    ]
    return pa.record_batch(columns, names=batch.schema.names)


def _values(batch: Any) -> list[Any]:
    try:
        return list(batch.to_pylist(maps_as_pydicts="strict"))
    except UNREADABLE as error:
        if len(batch) == 1:
            return [Fault(f"a value in this row cannot be read: {error}", "correct it")]
        return [value for index in range(len(batch)) for value in _values(batch.slice(index, 1))]
