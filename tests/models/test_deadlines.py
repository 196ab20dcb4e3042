import asyncio

import pytest

from flowmill.models.deadlines import TICK, Deadlines


async def test_each_call_is_stopped_at_its_own_limit_and_one_that_ended_is_left_alone():
    deadlines, ended = Deadlines(), []

    async def call(limit, takes):
        async with asyncio.Timeout(None) as timeout:
            deadlines.set(timeout, limit)
            try:
                await asyncio.sleep(takes)
            finally:
                deadlines.clear(timeout)
                ended.append(limit)

    await call(TICK * 1.1, 0)
    for stopped in await asyncio.gather(call(TICK * 1.5, 30), call(0.01, 30), return_exceptions=True):
        assert type(stopped) is TimeoutError
    with pytest.raises(TimeoutError):
        await call(TICK * 1.2, 30)

    assert ended == [TICK * 1.1, 0.01, TICK * 1.5, TICK * 1.2]
