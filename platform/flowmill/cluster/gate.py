"""Turns in a lane, on a worker. The store keeps their order, since Temporal may bring the runs in any."""

import asyncio
from bisect import insort

from flowmill.core.plan import Lane
from flowmill.core.run import Run
from flowmill.engine.gate import LANE_POLL, Gate
from flowmill.engine.journal import Journal


class WorkerGate(Gate):
    async def take_turn(self, run: Run, lane: Lane, journal: Journal, *, wait: bool) -> bool:
        """Each run asks once, which holds its place if it leaves the worker. After that only the oldest asks."""
        queue, me = self._queues[lane.key], (run.created, run.id)
        await journal.flush()
        insort(queue.by_age, me)
        try:
            while not await self._store.take_turn(run, lane.limit):
                if not wait:
                    return False
                if queue.by_age[0] == me:
                    await queue.pause()
                while queue.by_age[0] != me:
                    await asyncio.sleep(LANE_POLL)
        finally:
            queue.by_age.remove(me)
        return True
