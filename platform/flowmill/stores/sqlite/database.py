"""Connections to the SQLite file, and the one writer that commits for every run together."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from flowmill.core.problem import StoreDown, Unavailable
from flowmill.stores.sqlite.memo import Memo
from flowmill.stores.write import Write

T = TypeVar("T")
Queued = tuple[Write[Any], "asyncio.Future[Any]"]
Outcome = tuple[Any, Exception | None]

# A sync quicker than this costs less than handing it to a thread and waiting for the interpreter lock.
QUICK_SYNC = 0.001
# Such a sync holds up the event loop. While writes keep coming, the next one waits up to this many times as long.
GATHERING = 25
PASSING = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_PROTOCOL,
}


def is_passing(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in PASSING


class Database:
    def __init__(self, path: Path, patience: float) -> None:
        self.path = path
        self._patience = patience
        self._connections: list[sqlite3.Connection] = []
        self._local = threading.local()
        self._readers = ThreadPoolExecutor(4, "flowmill-read")
        self._syncer = ThreadPoolExecutor(1, "flowmill-write")
        self._writer = self._connect(wait=0)  # we wait for the lock ourselves, without blocking the event loop
        self._queue: list[Queued] = []
        self._outcomes: list[Outcome] = []
        """Of the writes that the open transaction holds."""
        self._committing = self._is_urgent = False
        self._draining: asyncio.Task[None] | None = None
        self._sync_time = self._last_sync = self._synced = 0.0
        self.memo = Memo(self._writer, lambda: self._committing)

    def peek(self, query: Callable[[sqlite3.Connection], T]) -> T:
        """Run `query` here and now. A look-up by key is quicker than a hop to a thread."""
        try:
            if not hasattr(self._local, "connection"):
                self._local.connection = self._connect(wait=5)
            return query(self._local.connection)
        except sqlite3.Error as error:
            raise self._unavailable(error) if is_passing(error) else error from None

    def rows(self, query: str, values: Any = ()) -> list[Any]:
        """`peek`, for one statement."""
        return self.peek(lambda db: db.execute(query, values).fetchall())

    def snapshot(self, query: Callable[[sqlite3.Connection], T]) -> T:
        """`peek`, with all its statements seeing the same commits."""

        def in_snapshot(connection: sqlite3.Connection) -> T:
            connection.execute("BEGIN")
            try:
                return query(connection)
            finally:
                connection.rollback()

        return self.peek(in_snapshot)

    async def read(self, query: Callable[[sqlite3.Connection], T]) -> T:
        """`snapshot`, off the event loop."""
        return await asyncio.get_running_loop().run_in_executor(self._readers, self.snapshot, query)

    def commit(self, write: Write[T], at_once: bool = False) -> "asyncio.Future[T]":
        loop = asyncio.get_running_loop()
        done: asyncio.Future[T] = loop.create_future()
        self._queue.append((write, done))
        self._is_urgent |= at_once
        # One that comes on the heels of another shares the next commit, so that many callers do not each sync.
        if at_once and self._sync_time < min(QUICK_SYNC, time.perf_counter() - self._synced):
            self._commit_at_once()
        if self._queue and self._draining is None:
            self._draining = loop.create_task(self._drain())
        return done

    def hasten(self) -> bool:
        applied = len(self._outcomes)
        if self._committing or any(write.slow for write, _ in self._queue[applied:]):
            return False
        try:
            return not any(failure for _, failure in self._apply(self._queue)[applied:])
        except sqlite3.Error:
            self._roll_back()  # the commit meets the same fault, and has patience
            return False

    async def close(self) -> None:
        while self._draining is not None:
            await asyncio.shield(self._draining)
        self._readers.shutdown(cancel_futures=True)
        self._syncer.shutdown()
        for connection in reversed(self._connections):
            connection.close()

    def _connect(self, wait: float) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=5, isolation_level=None, check_same_thread=False)
        self._connections.append(connection)
        for pragma in ("synchronous=FULL", "fullfsync=ON", "cache_size=-16000"):
            connection.execute(f"PRAGMA {pragma}")
        connection.execute(f"PRAGMA busy_timeout={wait * 1000:.0f}")
        return connection

    async def _drain(self) -> None:
        try:
            while await self._gathered():
                batch, self._queue, self._committing = self._queue, [], True
                try:
                    outcomes = await self._commit_patiently(batch)
                except sqlite3.Error as error:
                    # Later writes may depend on these, so they must not land without them.
                    batch, self._queue = batch + self._queue, []
                    outcomes = [(None, self._unavailable(error))] * len(batch)
                self._report(batch, outcomes)
                self._committing = False
        finally:
            self._draining, self._committing = None, False

    async def _gathered(self) -> bool:
        """Whether there is anything to commit, once a turn of the event loop has added no more or time is up."""
        patience = GATHERING * self._sync_time if self._sync_time < QUICK_SYNC else 0
        seen, until = 0, self._synced + patience
        while len(self._queue) > seen and not self._is_urgent and time.perf_counter() < until:
            seen = len(self._queue)
            await asyncio.sleep(0)
        return bool(self._queue)

    def _commit_at_once(self) -> None:
        if not self.hasten():
            return
        try:
            self._sync()
        except sqlite3.Error:
            self._roll_back()  # the usual commit has patience
        else:
            batch, self._queue = self._queue, []
            self._report(batch, self._outcomes)

    def _report(self, batch: list[Queued], outcomes: list[Outcome]) -> None:
        self._outcomes, self._is_urgent = [], False
        for (_, done), (result, failure) in zip(batch, outcomes, strict=True):
            if done.cancelled():
                continue
            if failure is None:
                done.set_result(result)
            else:
                done.set_exception(failure)

    async def _commit_patiently(self, batch: list[Queued]) -> list[Outcome]:
        deadline, pause = time.monotonic() + self._patience, 0.001
        while True:
            try:
                return await self._commit(batch)
            except sqlite3.Error as error:
                self._roll_back()
                if not is_passing(error) or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, 0.05)

    async def _commit(self, batch: list[Queued]) -> list[Outcome]:
        # Quick statements run here: on another thread each would queue for the interpreter lock.
        loop = asyncio.get_running_loop()
        if any(write.slow for write, _ in batch):
            return await loop.run_in_executor(self._syncer, self._apply_and_sync, batch)
        outcomes = self._apply(batch)
        if self._sync_time < QUICK_SYNC:
            self._sync()
        else:
            await loop.run_in_executor(self._syncer, self._writer.commit)
            # A thread cannot time the disk apart from its wait for the lock, so now and then we try here again.
            self._sync_time *= 0.98
        return outcomes

    def _sync(self) -> None:
        start = time.perf_counter()
        self._writer.commit()
        self._synced = time.perf_counter()
        took = self._synced - start
        # The quicker of the last two, since now and then one also moves the log into the database.
        self._sync_time, self._last_sync = min(took, self._last_sync), took

    def _apply_and_sync(self, batch: list[Queued]) -> list[Outcome]:
        outcomes = self._apply(batch)
        self._writer.commit()
        return outcomes

    def _apply(self, batch: list[Queued]) -> list[Outcome]:
        """Those of `batch` that the open transaction does not hold yet."""
        writer, outcomes = self._writer, self._outcomes
        if not writer.in_transaction:
            writer.execute("BEGIN IMMEDIATE")
        for write, _ in batch[len(outcomes) :]:
            result, write.failure = None, write.needs.failure if write.needs else None
            if write.failure is None:
                writer.execute("SAVEPOINT write")
                try:
                    result = write.apply(writer)
                except Exception as error:
                    if is_passing(error):
                        raise
                    writer.execute("ROLLBACK TO write")
                    write.failure = error
                writer.execute("RELEASE write")
            outcomes.append((result, write.failure))
        return outcomes

    def _roll_back(self) -> None:
        self._writer.rollback()
        self._outcomes = []

    def _unavailable(self, error: Exception) -> Unavailable:
        fix = "free some disk space, or stop the program that holds it; then `flowmill runs resume`"
        kind = StoreDown if is_passing(error) else Unavailable
        return kind("store-unavailable", f"the store {self.path} cannot be used: {error}", fix)
