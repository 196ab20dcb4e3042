"""Rows that can be gone through more than once, since a table's columns are known only after its last row."""

import asyncio
import pickle
from collections.abc import AsyncIterable, Iterable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

from flowmill.core.jsontext import jsonable, to_json
from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.files.rows.header import unnamed
from flowmill.files.rows.row import BATCH_BYTES, BATCH_ROWS, Batch

MOST_COLUMNS = 10_000
LONE_COLUMN = "value"


class Table:
    def batches(self) -> Iterator[Batch]:
        raise NotImplementedError

    def outlines(self) -> Iterator[Batch]:
        """The batches, where one in Arrow may be left without its rows."""
        return self.batches()

    @cached_property
    def names(self) -> list[str]:
        """Every column of any row, in the order in which they first appear."""
        names: dict[str, None] = {}
        for batch in self.outlines():
            names |= dict.fromkeys(chain.from_iterable(records_of(batch)) if type(batch) is list else _names(batch))
            if len(names) > MOST_COLUMNS:
                cause = f"the rows have more than {MOST_COLUMNS:,} distinct keys"
                raise FlowmillError("too-many-columns", cause, "write them as JSON Lines")
        return list(names)

    def values(self) -> Iterator[Any]:
        return chain.from_iterable(map(values_of, self.batches()))

    def records(self) -> Iterator[dict[str, Any]]:
        return chain.from_iterable(map(records_of, self.batches()))


class _Entry(NamedTuple):
    offset: int
    rows: int
    outline: Batch | None


class Spool(Table):
    """Keeps batches in a temporary file that has no name, or in memory while they are small."""

    def __init__(self) -> None:
        self.count = 0
        self._file = SpooledTemporaryFile(BATCH_BYTES)  # noqa: SIM115
        self._entries: list[_Entry] = []

    async def fill(self, batches: AsyncIterable[Batch] | Iterable[Batch]) -> None:
        if not isinstance(batches, AsyncIterable):
            await asyncio.to_thread(self.extend, batches)
            return
        async for batch in batches:
            await asyncio.to_thread(self.extend, [batch])

    def extend(self, batches: Iterable[Batch]) -> None:
        vars(self).pop("names", None)  # found anew when next asked for
        for batch in batches:
            outline = None if type(batch) is list else self._outline(batch)
            try:
                self._entries.append(_Entry(self._file.seek(0, 2), len(batch), outline))
                pickle.dump(batch, self._file, pickle.HIGHEST_PROTOCOL)
            except OSError as error:
                raise no_room(error) from None
            self.count += len(batch)

    def batches(self) -> Iterator[Batch]:
        return map(self._load, self._entries)

    def outlines(self) -> Iterator[Batch]:
        return (self._load(entry) if entry.outline is None else entry.outline for entry in self._entries)

    def close(self) -> None:
        self._file.close()

    def _load(self, entry: _Entry) -> Batch:
        self._file.seek(entry.offset)
        return pickle.load(self._file)

    def _outline(self, batch: Batch) -> Batch:
        import pyarrow as pa

        last = self._entries[-1].outline if self._entries else None
        return (
            last if last is not None and last.schema == batch.schema else pa.RecordBatch.from_pylist([], batch.schema)
        )


def no_room(error: OSError) -> Unavailable:
    cause = f"a temporary file cannot be written: {error.strerror or error}"
    return Unavailable("storage-unavailable", cause, "free some space, or set TMPDIR to a larger disk")


def in_batches(rows: list[Any]) -> Iterator[Batch]:
    return (rows[start : start + BATCH_ROWS] for start in range(0, len(rows), BATCH_ROWS))


def values_of(batch: Batch) -> list[Any]:
    """Its rows as plain values."""
    if type(batch) is list:
        return batch
    from flowmill.files.rows.arrow import plain_column

    names = _names(batch)
    return [dict(zip(names, cells, strict=True)) for cells in zip(*map(plain_column, batch.columns), strict=True)]


def records_of(batch: Batch) -> list[dict[str, Any]]:
    """Its rows as dicts with text for keys. A list's items are numbered columns, and any other value is one column."""
    rows = values_of(batch)
    if set(map(type, rows)) <= {dict} and set(map(type, chain.from_iterable(rows))) <= {str}:
        return rows
    return list(map(_record, rows))


def plain(value: Any) -> Any:
    """What a library gave, as a plain value. Decimals and UUIDs become text."""
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, str | int | float | bytes | date | time | timedelta):
        return value
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def as_text(value: Any) -> str | None:
    """A value as a cell of text. Nested ones are JSON."""
    if value is None or type(value) is str:
        return value
    if type(value) in (int, float):
        return repr(value)
    if isinstance(value, bool | dict | list | tuple | set | frozenset):
        return to_json(value).decode()
    return value.isoformat() if type(value) is datetime else str(jsonable(plain(value)))


def _record(row: Any) -> dict[str, Any]:
    if isinstance(row, list | tuple):
        return {unnamed(column): cell for column, cell in enumerate(row)}
    if not isinstance(row, dict):
        return {LONE_COLUMN: row}
    record = {as_text(key) or "": cell for key, cell in row.items()}
    if len(record) < len(row):
        raise FlowmillError("bad-row", "two keys of a row are the same as text", "rename one")
    return record


def _names(batch: Batch) -> list[str]:
    names: list[str] = batch.schema.names
    if len(set(names)) < len(names):
        doubled = next(name for name in names if names.count(name) > 1)
        raise FlowmillError("bad-row", f"two columns are named {doubled!r}", "rename one")
    return names
