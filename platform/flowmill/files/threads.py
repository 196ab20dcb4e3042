"""Running a writer's code off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


async def on_own_thread(work: Callable[[], None]) -> None:
    """A writer waits for the loop, which may need the shared pool: enough writers in that pool would lock it."""
    pool = ThreadPoolExecutor(1, "flowmill-write")
    try:
        await asyncio.get_running_loop().run_in_executor(pool, work)
    finally:
        pool.shutdown(wait=False)
