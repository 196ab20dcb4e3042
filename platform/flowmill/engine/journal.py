"""One run's side of the journal: appending without waiting, and waiting only where it matters."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar

from flowmill.core.codec import Values
from flowmill.core.problem import StoreDown, Unavailable
from flowmill.core.run import LogLine, Record, Run
from flowmill.engine.encoder import Encoder
from flowmill.stores.runs import Entry, LostRun
from flowmill.stores.store import Store
from flowmill.stores.write import Write

T = TypeVar("T")
Witness = Callable[[Run], Write[Any] | None]
"""Gives what is to be committed together with a run's new state, if anything."""


class Journaling(Protocol):
    """Where a walk keeps its records. `Journal` describes each method."""

    @property
    def failure(self) -> BaseException | None: ...

    @property
    def encoder(self) -> Encoder: ...

    def append(self, record: Record, shared: Values | None = None) -> int: ...

    def log(self, line: LogLine) -> None: ...

    def run_changed(self) -> None: ...

    async def committed(self, ticket: int) -> None: ...

    async def commit_with(self, write: Write[T], record: Callable[[T], Record]) -> tuple[T, int]: ...

    async def writes_committed(self) -> None: ...

    async def commit(self, write: Write[T], at_once: bool = False) -> T: ...

    def fail(self, error: BaseException) -> None: ...


class Journal:
    """Records are sent when the run next yields, so steps that only compute share a commit.

    After one commit fails no other is sent, since a journal with a hole in it could not be resumed.
    """

    def __init__(self, store: Store, run: Run, encoder: Encoder, witness: Witness, *, new: bool) -> None:
        self.failure: BaseException | None = None
        self.on_failure: Callable[[], None] | None = None
        self._store = store
        self._run = run
        self.encoder = encoder
        self._loop = asyncio.get_running_loop()
        self._new = new
        self._changed = False
        self._witness, self._state = witness, run.state
        self._beside = [write] if new and (write := witness(run)) else []
        self._entries: list[Entry] = []
        self._logs: list[LogLine] = []
        self._scheduled = True  # by `open`
        self._appended = 0
        self._committed = 0
        self._ahead: Write[Any] | None = None
        """The last write whose result the run has used before its commit. What follows must not land without it."""
        self._last_write = 0
        self._sent: asyncio.Future[Any] | None = None
        self._waiters: list[tuple[int, asyncio.Future[None]]] = []
        self._is_crowded = False
        """Its items wait for commits together, each holding a place idle, so they do not wait for other runs too."""

    def open(self) -> None:
        """Call it once the run's task is scheduled, so that its first steps share the commit that creates it."""
        self._appended += 1
        self._loop.call_soon(self._send)

    def append(self, record: Record, shared: Values | None = None) -> int:
        """Returns a ticket for `committed`. Raises, and appends nothing, if the record cannot be stored."""
        self._entries.append(self.encoder.entry(record, shared))
        return self._ticket()

    def log(self, line: LogLine) -> None:
        self._logs.append(line)
        self._ticket()

    def run_changed(self) -> None:
        """Store the run's own fields with the next commit."""
        self._changed = True
        if self._run.state is not self._state:
            self._state = self._run.state
            self._beside += filter(None, [self._witness(self._run)])
        self._ticket()

    def beside(self, write: Write[Any]) -> None:
        """Make this part of the next commit."""
        self._beside.append(write)
        self._ticket()

    async def committed(self, ticket: int) -> None:
        """Wait until the record with this ticket, and all before it, are on disk."""
        if self.failure is not None:
            raise self.failure
        if ticket > self._committed:
            waiter = self._loop.create_future()
            self._waiters.append((ticket, waiter))
            await waiter

    async def flush(self) -> None:
        self._send()
        await self.committed(self._appended)

    async def commit_with(self, write: Write[T], record: Callable[[T], Record]) -> tuple[T, int]:
        """Apply `write` and the record of its result as one, after what is pending. Gives the result and a ticket.

        Where the store can give the result at once, the run goes on ahead and the write shares the next commit.
        """
        self._send()
        if self.failure is not None:
            raise self.failure
        results: list[T] = []
        ahead = False

        def entry(result: T) -> Entry:
            if ahead and result != results[-1]:
                cause = "a commit had to be retried, and another process changed the same data meanwhile"
                raise StoreDown("store-unavailable", cause, f"flowmill runs resume {self._run.id}")
            results.append(result)
            return self.encoder.alone(record(result))

        recording = self._store.runs.recording(self._run, write, entry)
        recording.needs = self._ahead
        done = self._store.commit(recording)
        if ahead := self._store.hasten():
            self._appended += 1
            self._ahead, self._last_write = recording, self._appended
            self._track(done)
            return results[-1], self._appended
        try:
            return await done, 0
        except (Unavailable, LostRun) as error:
            self.fail(error)
            raise

    async def commit(self, write: Write[T], at_once: bool = False) -> T:
        """A write with no record, in the run's name. A store fault stops the run, as for a record."""
        self._send()
        if self.failure is not None:
            raise self.failure
        try:
            return await self._store.commit(self._store.runs.fenced(self._run, write), at_once)
        except (Unavailable, LostRun) as error:
            self.fail(error)
            raise

    async def writes_committed(self) -> None:
        """Wait until a read would see all that the run has written."""
        await self.committed(self._last_write)

    def _ticket(self) -> int:
        self._appended += 1
        if not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self._send)
        return self._appended

    def _send(self) -> None:
        if not self._scheduled:
            return
        self._scheduled = False
        # Its callback may not have run yet.
        if self._sent is not None and self._sent.done() and (error := self._sent.exception()):
            self.fail(error)
        if self.failure is not None:
            return
        runs = self._store.runs
        write: Write[Any]
        if created := self._new:
            write = runs.creating(self._run, self._entries, self._logs)
        else:
            write = runs.appending(self._run, self._entries, self._logs, update=self._changed)
        if self._beside:
            write, self._beside = self._store.together(write, *self._beside), []
        self._entries, self._logs, self._new, self._changed = [], [], False, False
        write.needs = self._ahead
        if created:  # if the id is taken, what follows would land in another process's run
            self._ahead, self._last_write = write, self._appended
        self._is_crowded |= len(self._waiters) > 1
        self._track(self._store.commit(write, at_once=self._is_crowded))

    def _track(self, sent: "asyncio.Future[Any]") -> None:
        self._sent = sent
        sent.add_done_callback(partial(self._landed, self._appended))

    def _landed(self, ticket: int, sent: "asyncio.Future[Any]") -> None:
        if error := sent.exception():
            return self.fail(error)
        self._committed = ticket
        if ticket >= self._last_write:
            self._ahead = None
        waiters, self._waiters = self._waiters, []
        for wanted, waiter in waiters:
            if wanted > ticket:
                self._waiters.append((wanted, waiter))
            elif not waiter.done():
                waiter.set_result(None)
        return None

    def fail(self, error: BaseException) -> None:
        """Stop the run where it is, to be resumed."""
        if self.failure is None and self.on_failure:
            self._loop.call_soon(self.on_failure)  # not at once: whoever met the fault may be on the way out with it
        self.failure = self.failure or error
        waiters, self._waiters = self._waiters, []
        for _, waiter in waiters:
            if not waiter.done():
                waiter.set_exception(self.failure)
