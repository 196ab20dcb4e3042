"""The duties that one server has at a time, such as firing schedules. Temporal picks that server."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from temporalio import activity

from flowmill.cluster.temporal import SERVERS, Temporal
from flowmill.cluster.workflows import LEAD

TICK = 0.5
APPOINT_EVERY = 60.0


@asynccontextmanager
async def standing_for_lead(
    temporal: Temporal, duties: Callable[[], AbstractAsyncContextManager[None]]
) -> AsyncIterator[None]:
    """A lead that was frozen may act for a moment beside its successor. Triggers' run ids make that harmless."""
    one_at_a_time = asyncio.Lock()

    @activity.defn(name=LEAD)
    async def lead() -> None:
        async with one_at_a_time, duties():
            while not activity.is_worker_shutdown():
                activity.heartbeat()
                await asyncio.sleep(TICK)

    async def appoint() -> None:
        while True:  # again and again, in case Temporal has lost its database
            await asyncio.sleep(APPOINT_EVERY if await temporal.appoint_lead() else 2)

    async with temporal.working(lead, {SERVERS: 1}):
        appointing = asyncio.create_task(appoint())
        try:
            yield
        finally:
            appointing.cancel()
