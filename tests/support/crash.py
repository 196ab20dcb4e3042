"""Kills a Flowmill at a chosen commit, as far as its store and the outside can tell."""

import asyncio
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.problem import Conflict, Unavailable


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

        def at_once_unless_dying(at_once=database._commit_at_once):
            if after is None or self.commits < after:  # otherwise the write is left to the commit that dies
                at_once()
                self.commits += not database._queue

        async def call_unless_dead(key, caller):
            if self._dead.is_set():
                await asyncio.Future()
            last[asyncio.current_task()] = key
            return await call(key, caller)

        database._commit, outside.call = commit_or_die, call_unless_dead
        database._commit_at_once = at_once_unless_dying
        self._restore = lambda: vars(outside).pop("call")

    async def during(self, work):
        working, dying = asyncio.ensure_future(work), asyncio.ensure_future(self._dead.wait())
        await asyncio.wait([working, dying], return_when=asyncio.FIRST_COMPLETED)
        dying.cancel()
        await self._mill.engine.close()
        with suppress(Unavailable, asyncio.CancelledError):
            await working
        self._restore()


class Result(NamedTuple):
    seen: Any
    calls: Counter
    at_risk: Counter
    commits: int

    def check_against(self, unbroken):
        assert self.seen == unbroken.seen
        assert self.calls.keys() == unbroken.calls.keys()
        assert self.calls - unbroken.calls <= self.at_risk


class Trial(NamedTuple):
    """One run, from its definitions to what it leaves behind."""

    name: str
    install: Any
    """Takes the Flowmill."""
    answer: Any
    """Takes one of the run's waits, and gives the answer or None."""
    observe: Any
    """Takes the Flowmill, and gives all that an observer could see at the end."""
    outside: type

    async def carry_out(self, home, crash_at):
        """Each of `crash_at` is the number of commits that one process lives for. A last one lives on."""
        outside, at_risk = self.outside(), Counter()
        for number, after in enumerate([*crash_at, None]):
            async with Flowmill(home=home, environ={}) as mill:
                if not number:
                    await self.install(mill)
                crash = Crash(mill, after, outside)
                await crash.during(self._drive(mill))
                at_risk += crash.calls_at_risk
        async with Flowmill(home=home, environ={}) as mill:
            return Result(await self.observe(mill), outside.calls, at_risk, crash.commits)

    async def at_shares(self, folder, shares):
        """Check it with a crash after each share of its commits. Gives the unbroken result."""
        unbroken = await self.carry_out(folder / "unbroken" / "home", [])
        crash_at = [int(share * unbroken.commits / len(shares)) for share in shares]
        (await self.carry_out(folder / "broken" / "home", crash_at)).check_against(unbroken)
        return unbroken

    async def at_every_commit(self, folder):
        """Check it once for each commit. Gives the unbroken result, and the others."""
        unbroken, others = await self.carry_out(folder / "unbroken" / "home", []), []
        for after in range(unbroken.commits):
            others.append(await self.carry_out(folder / str(after) / "home", [after]))
            others[-1].check_against(unbroken)
        return unbroken, others

    async def _drive(self, mill):
        """Starts the run or resumes all that is left, and answers every question until nothing goes on."""
        if not await mill.runs.find():
            await mill.engine.start(None, self.name, {"who": "w"})
        for run in await mill.runs.unfinished():
            await mill.engine.resume(run.id)
        runs = Operations(mill).runs
        while active := list(mill.engine.active.values()):
            await asyncio.wait([each.task for each in active], timeout=0.01)
            for run in (each.run for each in active if each.run.state == "paused" and not each.run.parent):
                for waiting in await runs.waits(run.id):
                    if answer := self.answer(waiting):
                        with suppress(Conflict):
                            await runs.answer(run.id, answer, task=waiting["task"])
