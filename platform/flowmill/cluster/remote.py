"""A run that this process has started, or waits for, and that a worker carries out."""

import asyncio
import time
from contextlib import nullcontext, suppress
from dataclasses import fields
from typing import TYPE_CHECKING

from flowmill.cluster.news import events_in
from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.core.run import Run, State
from flowmill.engine.active import ActiveRun
from flowmill.engine.attempt import Attempt
from flowmill.engine.engine import unknown_run
from flowmill.engine.journal import Journal
from flowmill.engine.lines import WHEN_TOLD
from flowmill.engine.walk import Walk
from flowmill.stores.handover import Ticket

if TYPE_CHECKING:
    from flowmill.cluster.engine import ClusterEngine

BACKLOG_AFTER = 2.0


class RemoteRun(ActiveRun):
    """With a `ticket` it hands the run over. Without, that was done before, and the journal is never opened."""

    def __init__(self, engine: "ClusterEngine", walk: Walk, journal: Journal, ticket: Ticket | None) -> None:
        self.walk, self.run, self.size = walk, walk.run, journal.encoder.blob_bytes
        self._engine, self._journal, self._ticket = engine, journal, ticket
        self.handed_over = asyncio.Event()
        """Set as well if that has failed."""
        self._waiters = 0
        self._changed = asyncio.Event()
        self._cancelling: asyncio.Task[None] | None = None
        walk.ports.gate.join(self.run, self.size)
        self.task = asyncio.create_task(self._carry_out())
        self.task.add_done_callback(lambda _: self._changed.set())
        self.task.add_done_callback(lambda _: self.handed_over.set())
        if ticket:
            journal.open()

    @property
    def has_caller(self) -> bool:
        """Whether somebody waits for an end that may come soon."""
        return bool(self._waiters or self.walk.family.listeners) and self.run.state is not State.PAUSED

    async def result(self) -> Run:
        self._waiters += 1
        try:
            return await super().result()
        finally:
            self._waiters -= 1

    async def saved(self) -> Run:
        return await super().saved() if self._ticket else self.run

    async def result_for(self, parent: Attempt) -> Run:
        try:
            while not self.task.done():
                is_paused = self.run.state is State.PAUSED
                self._changed.clear()
                async with parent.walk.lines.resting(WHEN_TOLD) if is_paused else nullcontext():
                    await self._changed.wait()
        except asyncio.CancelledError:
            if not parent.is_stopped:
                self.task.cancel()
                raise
            self.cancel()
        return await self.result()

    def cancel(self) -> None:
        async def ask() -> None:
            with suppress(FlowmillError):  # it has ended by itself
                await self.saved()
                await self._engine.cancel(self.run.id)

        self._cancelling = self._cancelling or asyncio.create_task(ask())

    async def _carry_out(self) -> Run:
        run, engine, family, gate = self.run, self._engine, self.walk.family, self.walk.ports.gate
        is_heard = False
        if ticket := self._ticket:
            # Its starter has had until now to say what it wants to hear.
            if is_heard := run.parent is None and bool(family.listeners):
                ticket = ticket._replace(channel=run.id, streamed=[*map(list, family.streamed)])
            self._journal.beside(engine.handover.releasing(run, ticket))
            await self._journal.flush()
            start = time.monotonic()
            if await engine.temporal.wake(run.id, ticket.queue):
                noting = asyncio.create_task(self._note_told(start))
                self.task.add_done_callback(lambda _: noting.cancel())
        self.handed_over.set()
        while True:
            while not run.state.finished:
                if (state := await engine.watcher.change(run.id, run.state, self._hear if is_heard else None)) is None:
                    raise unknown_run(run.id)
                run.state = state
                if run.parent is None:
                    (gate.pause if state is State.PAUSED else gate.unpause)(run)
                self._changed.set()
            if await self._read_end():
                return run

    async def _note_told(self, start: float) -> None:
        """So that workers do not tell Temporal again of every run in a backlog."""
        await asyncio.sleep(BACKLOG_AFTER)
        if self.run.state is State.QUEUED:
            with suppress(Unavailable):
                await self._engine.handover.told([self.run.id], time.monotonic() - start)

    async def _read_end(self) -> bool:
        try:
            ended = await self._engine.stored_with_values(self.run.id)
        except Unavailable:
            await asyncio.sleep(1)
            return False
        for field in fields(Run):
            setattr(self.run, field.name, getattr(ended, field.name))
        return ended.state.finished  # or it was restarted at once

    def _hear(self, news: bytes) -> None:
        with suppress(FlowmillError):  # sealed with another key, say, which must not stop the watch over other runs
            for event in events_in(news, self.walk.ports.sealer, self.run):
                for listener in self.walk.family.listeners:
                    listener(event)
