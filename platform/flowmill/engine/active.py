"""A run that this process is carrying out."""

import asyncio
import time

from flowmill.core.problem import Unavailable
from flowmill.core.run import Run, State
from flowmill.core.usage import by_model
from flowmill.engine.journal import Journal
from flowmill.engine.walk import Listener, Walk


class ActiveRun:
    def __init__(self, walk: Walk, journal: Journal) -> None:
        self.walk = walk
        self._journal = journal
        self.run = walk.run
        self._walking = False
        walk.ports.gate.join(self.run)
        self.task = asyncio.create_task(self._carry_out())

    async def saved(self) -> Run:
        """Wait until the run exists on disk, so that its id may be handed out."""
        await self._journal.committed(1)
        return self.run

    async def result(self) -> Run:
        """Wait for its end. Giving up the wait does not stop the run."""
        try:
            return await asyncio.shield(self.task)
        except asyncio.CancelledError:
            if (waiter := asyncio.current_task()) and waiter.cancelling():
                raise
        cause = f"Flowmill shut down during run {self.run.id}"
        raise Unavailable("shutting-down", cause, "it goes on when the server starts again, or with `runs resume`")

    async def result_for(self, parent: Walk) -> Run:
        """`result`, for the run above it. If that is cancelled, so is this."""
        try:
            return await self.result()
        except asyncio.CancelledError:
            if not parent.is_cancelled:
                raise
            self.cancel()
            return await self.result()

    def listen(self, listener: Listener) -> None:
        """`listener` must not raise or block. It also hears the run's children."""
        self.walk.family.listeners.append(listener)

    def cancel(self) -> None:
        if not self.walk.cancelled:
            self.walk.cancelled = True
            if self._walking:
                self.task.cancel()

    async def _carry_out(self) -> Run:
        walk, run = self.walk, self.run
        self._walking = True
        try:
            if walk.cancelled:
                raise asyncio.CancelledError
            await walk.ports.gate.enter(run, self._journal)
            run.state, run.started = State.RUNNING, run.started or time.time()
            self._journal.run_changed()
            (run.state, run.error), run.outputs = await walk.to_end()
        except asyncio.CancelledError:
            if not walk.cancelled:
                await self._journal.flush()
                raise
            self.task.uncancel()
            run.state = State.CANCELLED
        finally:
            self._walking = False
        run.finished, run.usage = time.time(), by_model(walk.spent)
        self._journal.run_changed()
        await self._journal.flush()
        return run
