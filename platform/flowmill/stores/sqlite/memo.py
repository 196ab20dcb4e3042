"""Small reads that every run repeats, kept for as long as no commit can have changed them."""

import sqlite3
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

MOST = 1024
LONGEST = 2048


class Memo:
    """Asking the writer whether another process has committed is several times quicker than any read."""

    def __init__(self, writer: sqlite3.Connection, is_busy: Callable[[], bool]) -> None:
        """While `is_busy`, the writer may be on another thread."""
        self._writer, self._is_busy = writer, is_busy
        self._kept: dict[Hashable, Any] = {}
        self._version = 0
        self._is_outdated = False

    def outdate(self) -> None:
        """Every write to a table that is read through `recall` must call this as it is applied."""
        self._is_outdated = True

    def recall(self, key: Hashable, read: Callable[[], T]) -> T:
        if self._is_busy() or (self._is_outdated and self._writer.in_transaction):
            return read()
        try:
            (version,) = self._writer.execute("PRAGMA data_version").fetchall()[0]
        except sqlite3.Error:  # the writer never waits for a lock, and a reader does
            return read()
        if self._is_outdated or version != self._version or len(self._kept) > MOST:
            self._kept, self._version, self._is_outdated = {}, version, False
        found: T = self._kept[key] if key in self._kept else read()
        if not isinstance(found, bytes) or len(found) <= LONGEST:
            self._kept[key] = found
        return found
