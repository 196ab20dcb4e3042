"""A result that is held in memory."""

import asyncio

from flowmill.connectors.sql.base import Batch
from flowmill.connectors.sql.values import are_plain, plain, rows_in
from flowmill.core.codec import Values, encode
from flowmill.core.problem import FlowmillError, TooLarge
from flowmill.core.settings import Settings

_FEW = 100
"""Rows that are not worth a thread."""


class Rows:
    def __init__(self, settings: Settings) -> None:
        self.rows: list[Values] = []
        self._megabytes, self._size = settings.max_result_mb, 0

    async def add(self, batch: Batch) -> None:
        rows, size = (
            _stored(batch) if isinstance(batch, list) and len(batch) < _FEW else await asyncio.to_thread(_stored, batch)
        )
        self._size += size
        if self._size > self._megabytes * 2**20:
            cause = f"the result is over the limit of {self._megabytes} MB after {len(self.rows) + len(rows):,} rows"
            raise TooLarge("result-too-large", cause, "send it `to` a file or a table, or raise max-result-mb")
        self.rows += rows


def plain_rows(batch: Batch) -> list[Values]:
    try:
        rows = rows_in(batch)
        return [*rows] if are_plain(rows) else [{name: plain(value) for name, value in row.items()} for row in rows]
    except (ValueError, OverflowError) as error:
        raise FlowmillError("sql-failed", f"a value cannot be read: {error}", "cast its column to text") from None


def _stored(batch: Batch) -> tuple[list[Values], int]:
    rows = plain_rows(batch)
    return rows, len(encode(rows))
