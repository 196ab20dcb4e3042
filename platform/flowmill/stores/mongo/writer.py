"""The one writer that commits for every run of a process together."""

import asyncio
import random
import time
from collections import deque
from typing import Any, NamedTuple, TypeVar

from bson.errors import BSONError
from pymongo import WriteConcern
from pymongo.asynchronous.client_session import AsyncClientSession
from pymongo.asynchronous.database import AsyncDatabase
from pymongo.errors import PyMongoError
from pymongo.read_concern import ReadConcern

from flowmill.core.problem import TooLarge
from flowmill.stores.mongo.connection import LAPSED, LIFETIME, WRITE_CONFLICT, code_of, is_passing, unavailable
from flowmill.stores.mongo.keys import Doc
from flowmill.stores.mongo.transaction import Transaction, reads_of
from flowmill.stores.write import Write

T = TypeVar("T")

MOST_WRITES = 2000
SLOTS = 64
LONG_CONFLICT = 1.0
"""Seconds after which a rival's transaction is taken to be that of a frozen process."""
COMMIT_MS = 10_000
LONG_ATTEMPT = 5.0
"""Seconds after which a transaction that the server ends is taken to have outlived its time limit."""


class Queued(NamedTuple):
    write: Write[Any]
    done: "asyncio.Future[Any]"
    in_order: bool


class Spoiled(Exception):
    """The write at this place failed after some of it had reached the server."""

    def __init__(self, place: int) -> None:
        self.place = place


class Lapsed(Exception):
    """The writes take longer than the server lets a transaction last, so trying them as they are would never end."""


class Writer:
    def __init__(self, database: AsyncDatabase[Doc], name: str, patience: float) -> None:
        self._database = database
        self._name = name
        self._patience = patience
        self._queue: deque[Queued] = deque()
        self._draining: asyncio.Task[None] | None = None
        self._apart: set[asyncio.Task[None]] = set()
        self._slot = random.randrange(SLOTS)

    def commit(self, write: Write[T], *, in_order: bool = True) -> "asyncio.Future[T]":
        """One that need not be `in_order` steps out of the queue, rather than hold it up while a rival has its data."""
        loop = asyncio.get_running_loop()
        done: asyncio.Future[T] = loop.create_future()
        self._queue.append(Queued(write, done, in_order))
        if self._draining is None:
            self._draining = loop.create_task(self._drain())
        return done

    async def finish(self) -> None:
        while busy := self._draining or next(iter(self._apart), None):
            await asyncio.wait([busy])

    async def _drain(self) -> None:
        try:
            while self._queue:
                batch = [self._queue.popleft() for _ in range(min(len(self._queue), MOST_WRITES))]
                if fault := await self._land(batch):
                    # Later writes may depend on these, so they must not land without them.
                    while self._queue:
                        _settle(self._queue.popleft(), None, fault)
        finally:
            self._draining = None

    async def _land(self, batch: list[Queued]) -> Exception | None:
        """Settles every write, in one transaction unless some spoil it. Gives the fault that outlasted our patience."""
        parts, fault = [batch], None
        while parts:
            part = parts.pop()
            if fault is None and part:
                try:
                    await self._commit_patiently(part)
                    continue
                except Spoiled as spoiled:
                    if len(part) > 1:  # only those before it have been applied in vain, so the cost stays linear
                        parts += part[spoiled.place + 1 :], [part[spoiled.place]], part[: spoiled.place]
                    else:
                        _settle(part[0], None, part[0].write.failure)
                    continue
                except Lapsed:
                    if len(part) > 1:  # one by one, since each halving would wait out the limit again
                        parts += [[queued] for queued in reversed(part)]
                    else:
                        cause = f"a write takes longer than the MongoDB at {self._name} lets a transaction last"
                        fix = f"write or delete less at once, or raise MongoDB's parameter {LIFETIME}"
                        _settle(part[0], None, TooLarge("write-too-large", cause, fix))
                    continue
                except Exception as error:
                    if is_passing(error):
                        fault = unavailable(self._name, error)
                    elif len(part) > 1:  # something in the bulk was refused, and halving finds whose
                        parts += part[len(part) // 2 :], part[: len(part) // 2]
                        continue
                    else:
                        is_refusal = isinstance(error, PyMongoError | BSONError)
                        _settle(part[0], None, unavailable(self._name, error) if is_refusal else error)
                        continue
            for queued in part:
                _settle(queued, None, fault)
        return fault

    async def _commit_patiently(self, batch: list[Queued]) -> None:
        began, pause, has_lapsed = time.monotonic(), 0.004, False
        while batch:
            tried = time.monotonic()
            try:
                results = await self._commit(batch, began + self._patience)
            except PyMongoError as error:
                if code_of(error) in LAPSED and time.monotonic() - tried >= LONG_ATTEMPT:
                    if has_lapsed:
                        raise Lapsed from None
                    began, has_lapsed = time.monotonic(), True  # once may be a process that was frozen
                    continue
                waited = time.monotonic() - began
                if not is_passing(error) or _may_have_landed(error) or waited > self._patience:
                    raise
                if code_of(error) == WRITE_CONFLICT:
                    self._slot = random.randrange(SLOTS)
                    if waited > LONG_CONFLICT and self._draining is asyncio.current_task():
                        self._set_apart(batch)
            else:
                for queued, result in zip(batch, results, strict=True):
                    _settle(queued, result, queued.write.failure)
                return
            await asyncio.sleep(random.uniform(0, pause))
            pause = min(pause * 1.5, 0.1 if waited < LONG_CONFLICT else 1.0)

    def _set_apart(self, batch: list[Queued]) -> None:
        async def land(queued: Queued) -> None:
            await self._land([queued])

        for queued in batch:
            if not queued.in_order:
                self._apart.add(task := asyncio.create_task(land(queued)))
                task.add_done_callback(self._apart.discard)
        batch[:] = [queued for queued in batch if queued.in_order]

    async def _commit(self, batch: list[Queued], deadline: float) -> list[Any]:
        async with self._database.client.start_session() as session:  # leaving it aborts what is not committed
            await session.start_transaction(ReadConcern("snapshot"), WriteConcern("majority"), None, COMMIT_MS)
            transaction = Transaction(self._database, session, self._slot)
            await transaction.load(reads_of(*(queued.write for queued in batch)))
            results = [await _apply(transaction, queued.write, place) for place, queued in enumerate(batch)]
            await transaction.send_all()
            await _conclude(session, deadline)
            return results


async def _apply(transaction: Transaction, write: Write[Any], place: int) -> Any:
    write.failure = write.needs.failure if write.needs else None
    if write.failure is not None:
        return None
    transaction.begin_write()
    try:
        return await write.apply(transaction)
    except (PyMongoError, BSONError):
        raise
    except Exception as error:
        write.failure = error
        if not transaction.undo_write():
            raise Spoiled(place) from None
        return None


async def _conclude(session: AsyncClientSession, deadline: float) -> None:
    """If the answer is lost, only the commit is asked for again: the server knows whether it has happened."""
    while True:
        try:
            return await session.commit_transaction()
        except PyMongoError as error:
            if not _may_have_landed(error) or time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.05)


def _may_have_landed(error: PyMongoError) -> bool:
    return error.has_error_label("UnknownTransactionCommitResult")


def _settle(queued: Queued, result: Any, failure: Exception | None) -> None:
    queued.write.failure = failure
    if queued.done.cancelled():
        return
    if failure is None:
        queued.done.set_result(result)
    else:
        queued.done.set_exception(failure)
