"""Kills a Flowmill at a chosen commit, as far as its store and the outside can tell."""

import asyncio
from collections import Counter
from contextlib import suppress

from flowmill.core.problem import Unavailable


class Crash:
    """Lets `after` commits through, and loses every later one. With `after=None` it only counts them."""

    def __init__(self, mill, after, outside):
        self.commits = 0
        self.calls_at_risk = Counter()
        """The last call of each line of execution: a crash may repeat these and no others."""
        self._mill = mill
        self._dead = asyncio.Event()
        database = mill.store._database
        commit, call, last = database._commit, outside.call, {}

        async def commit_or_die(batch):
            if after is not None and self.commits >= after:
                if not self._dead.is_set():
                    self.calls_at_risk = Counter(key for task, key in last.items() if not task.done())
                    self._dead.set()
                database._roll_back()
                return [(None, Unavailable("killed", "the process is dead"))] * len(batch)
            self.commits += 1
            return await commit(batch)

        async def call_unless_dead(key, caller):
            if self._dead.is_set():
                await asyncio.Future()
            last[asyncio.current_task()] = key
            return await call(key, caller)

        database._commit, outside.call = commit_or_die, call_unless_dead
        self._restore = lambda: vars(outside).pop("call")

    async def during(self, work):
        working, dying = asyncio.ensure_future(work), asyncio.ensure_future(self._dead.wait())
        await asyncio.wait([working, dying], return_when=asyncio.FIRST_COMPLETED)
        dying.cancel()
        await self._mill.engine.close()
        with suppress(Unavailable, asyncio.CancelledError):
            await working
        self._restore()
