"""A scheduler on a clock that the test steps."""

import asyncio
from contextlib import asynccontextmanager
from datetime import datetime

from flowmill.app.operations import Operations
from flowmill.stores.runs import RunFilter
from flowmill.triggers.clock import Clock, from_moment
from flowmill.triggers.scheduler import BEAT, Scheduler
from tests.support.definitions import compute, workflow

SLOT = "$.run.get('slot').isoformat()"


class SteppedClock(Clock):
    """It takes the place of every `Clock`, so that operations see the same time."""

    def __init__(self, monkeypatch):
        self._now = self._steady = self._waits = 0
        self._alarm = None
        self.set("2030-01-01T00:00:30Z")
        monkeypatch.setattr(Clock, "now", lambda _: self._now)

    def steady(self):
        return self._steady

    async def wait(self, span, alarm):
        self._alarm, self._waits = alarm, self._waits + 1
        await alarm.wait()

    def set(self, time):
        """As an operator would: no time passes."""
        self._now = from_moment(datetime.fromisoformat(time))

    def add(self, seconds):
        self._now += round(seconds * 1000)
        self._steady += round(seconds * 1000)

    async def beat(self):
        """Returns once the scheduler has done what is due, and saved its marks."""
        self._steady += BEAT
        waits = self._waits
        while self._waits == waits:
            if self._alarm:
                self._alarm.set()
            await asyncio.sleep(0)


class Rig:
    def __init__(self, mill, clock, outside):
        self.mill, self.clock, self.outside = mill, clock, outside
        self.ops = Operations(mill).schedules

    @asynccontextmanager
    async def firing(self):
        mill = self.mill
        async with Scheduler(mill.store, mill.engine, mill.settings, self.clock, mill.services).working():
            await self.settle()
            yield

    async def settle(self):
        """Until nothing is going on but calls that hang."""
        quiet = 0
        while quiet < 2:
            await self.clock.beat()
            quiet += 1
            while self.mill.engine.active and not self.outside.in_flight & self.outside.hanging:
                quiet = 0
                await asyncio.sleep(0)

    async def step(self, seconds, times=1):
        for _ in range(times):
            self.clock.add(seconds)
            await self.settle()

    async def runs(self, name="tick"):
        """Oldest first."""
        return [await self.mill.runs.get(run.id) for run in reversed(await self.mill.runs.find(RunFilter(name), 5000))]

    async def slots(self, name="tick"):
        """The hour and minute of each run's slot."""
        return [run.outputs["slot"][11:16] for run in await self.runs(name)]

    async def history(self, name="tick"):
        slots = reversed((await self.ops.get(name))["history"])
        return [(each["state"], each["first"][11:16], each["last"][11:16], each["slots"]) for each in slots]


def ticking(*tasks, name="tick", version=1, **job):
    """A workflow with one job, by default every minute, that outputs its slot."""
    timing = {} if "interval" in job else {"cron": "* * * * *"}
    outputs = {"slot": SLOT, "version": str(version)}
    tasks = tasks or [compute("one", {"n": "1"})]
    return workflow(name, *tasks, outputs=outputs, jobs=[{"name": "job", **timing, **job}])
