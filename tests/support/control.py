"""Short ways to write and run workflows that steer."""

import asyncio

from flowmill.app.operations import Operations
from tests.support.definitions import install, task, workflow


def group(name, *tasks, **keys):
    return task("group", name, tasks=list(tasks), **keys)


def wait(name, config, **keys):
    return task("wait", name, config=config, **keys)


def fail(name, message="it broke", **keys):
    return task("fail", name, config={"message": message}, **keys)


async def ran(mill, *tasks, given=None, **keys):
    """Installs these tasks as `main`, and runs it. Its output `state` is the whole state."""
    await install(mill, workflow("main", *tasks, outputs={"state": "$"}, **keys))
    return await mill.run("main", given)


async def waits(mill, run_id, count=1):
    """Once there are so many."""
    while len(found := await Operations(mill).runs.waits(run_id)) < count:
        await asyncio.sleep(0.1 if mill.cluster else 0.005)
    return found
