"""docs/brokers.md, on real servers."""

import asyncio
from types import SimpleNamespace

from flowmill.connectors.brokers import Message
from tests.limits.limit import MB, cap, mill_in
from tests.support import brokers
from tests.support.plugins import outputs_of, plugin


async def new_queue(kind):
    return await brokers.queue.__wrapped__(SimpleNamespace(param=kind))


@cap(100_000, far=200_000)
async def core_nats_waiting(size, folder):
    queue = await new_queue("nats")
    queue.url += ".core?type=core"
    async with mill_in(folder) as mill, queue.reading(mill) as line:
        for start in range(0, size, 5000):
            await queue.put(mill, *range(start, min(start + 5000, size)))
        await asyncio.sleep(2)
        bodies = [int(each.message.body) for each in await line.gather(size, None)]
    assert bodies == list(range(len(bodies)))
    return len(bodies)


async def consumed(folder, body, count):
    """How many the first task takes. Later ones take all the rest."""
    queue, counts = await new_queue("redis-list"), []
    server = queue.url.rpartition("/")[0].replace("://", "://{username}:{password}@".format(**queue.credentials))
    taking = plugin("redis.list.ListPop", "a", url=f"{server}/0", key=queue.name, maxRecords=count)
    async with mill_in(folder) as mill:
        for start in range(0, count, step := min(8 * MB // len(body), 5000)):
            await queue.put(mill, *[Message(body, "", {})] * min(step, count - start))
        while sum(counts) < count:
            counts.append((await outputs_of(mill, taking))["a"]["count"])
            assert counts[-1]
    assert sum(counts) == count
    return counts[0]


@cap(65_535, far=100_000)
async def consumed_records(size, folder):
    return await consumed(folder, b"x", size)


@cap(128, far=300)
async def consumed_mb(size, folder):
    return await consumed(folder, b"x" * MB, size)
