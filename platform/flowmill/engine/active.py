"""A run that this process is carrying out."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext

from flowmill.core.plan import Lane
from flowmill.core.problem import Problem, Unavailable
from flowmill.core.run import Run, State
from flowmill.core.usage import by_model
from flowmill.engine.attempt import Attempt, sleep_until
from flowmill.engine.deadlocks import Deadlock
from flowmill.engine.journal import Journal
from flowmill.engine.lines import LOOK_AGAIN
from flowmill.engine.ports import Listener
from flowmill.engine.walk import Walk


class ActiveRun:
    def __init__(self, walk: Walk, journal: Journal, reschedule: Callable[[Walk], Awaitable[bool]]) -> None:
        self._reschedule = reschedule
        self.walk = walk
        self._journal = journal
        self.run = walk.run
        self._walking = False
        self.size = journal.encoder.blob_bytes
        walk.ports.gate.join(self.run, self.size)
        self.task = asyncio.create_task(self._carry_out())
        journal.open()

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

    async def result_for(self, parent: Attempt) -> Run:
        """`result`, for the run above it. If its task is cancelled or out of time, this is cancelled."""
        self.walk.lines.stand_for(parent.walk.lines)
        try:
            return await self.result()
        except asyncio.CancelledError:
            if not parent.is_stopped:
                self.walk.lines.stand_for(None)  # it goes on alone until its parent is resumed
                raise
            self.cancel()
            return await self.result()

    def listen(self, listener: Listener) -> None:
        """`listener` must not raise or block. It also hears the run's children."""
        self.walk.family.listeners.append(listener)

    def cancel(self) -> None:
        if not self.walk.cancelled:
            self.walk.cancelled = True
            self._interrupt()

    def _interrupt(self) -> None:
        if self._walking:
            self.task.cancel()

    async def _carry_out(self) -> Run:
        walk, run = self.walk, self.run
        # A run that only waits looks at no commit, and would never hear that it has to be resumed.
        self._walking, self._journal.on_failure = True, self._interrupt
        try:
            if walk.cancelled:
                raise asyncio.CancelledError
            if await self._is_let_in():
                run.state, run.started = State.RUNNING, run.started or time.time()
                self._journal.run_changed()
                (state, error, _), run.outputs = await walk.to_end()
                # It stays unfinished until its successor exists, so that a crash cannot lose that.
                retried = state is State.FAILED and walk.reschedule and await self._reschedule(walk)
                run.state, run.error = State.RETRIED if retried else state, error
        except asyncio.CancelledError:
            if not walk.cancelled:
                await self._journal.flush()
                raise
            self.task.uncancel()
            run.state = State.CANCELLED
        finally:
            self._walking, self._journal.on_failure = False, None
        run.finished, run.usage = time.time(), by_model(walk.spent)
        self._journal.run_changed()
        await self._journal.flush()
        return run

    async def _is_let_in(self) -> bool:
        walk, run, gate = self.walk, self.run, self.walk.ports.gate
        if walk.history.not_before:
            await sleep_until(walk.lines, walk.history.not_before)
        # The lane first, so that a long queue in one lane holds no places.
        if run.lane and run.state is State.QUEUED:  # in a cluster, a run keeps its turn from worker to worker
            lane = (walk.plan.lane(run.inputs) or Lane(run.lane))._replace(key=run.lane)
            waits = lane.excess == "queue" or run.started is not None
            watching = gate.deadlocks.watching(run) if walk.lines.is_within_turn else nullcontext()
            try:
                async with walk.lines.resting(LOOK_AGAIN) if run.parent else nullcontext(), watching:
                    with walk.lines.alarm(LOOK_AGAIN):
                        has_turn = await gate.take_turn(run, lane, self._journal, wait=waits)
            except Deadlock as error:
                run.state, run.error = State.FAILED, error.problem
                return False
            if not has_turn:
                run.state = State.FAILED if lane.excess == "fail" else State.CANCELLED
                cause = f"{run.name!r} allows {lane.limit} at once, and that many were under way"
                run.error = Problem("concurrency-limit", cause, "start it again later")
                return False
        if run.parent is None:
            await gate.occupy(run)
        return True
