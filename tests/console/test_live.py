"""Pages that load and then draw."""

import asyncio

from flowmill.console.live import in_turn


async def test_a_slow_load_does_not_draw_over_a_later_one():
    class Page:
        stored = "running"

        @in_turn
        async def refresh(self, delay):
            loaded = self.stored
            for _ in range(delay):
                await asyncio.sleep(0)
            self.shown = loaded

    page = Page()
    slow = asyncio.create_task(page.refresh(10))
    await asyncio.sleep(0)
    page.stored = "cancelled"
    await asyncio.gather(slow, page.refresh(0))
    assert page.shown == "cancelled"
