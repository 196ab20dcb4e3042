"""Workflows that say what event started them, and ways to read that back."""

import asyncio

from flowmill.app.operations import Operations
from flowmill.stores.runs import RunFilter
from flowmill.triggers.poller import Poll
from flowmill.triggers.relay import Relay
from tests.support.definitions import compute, workflow


def reacting(*tasks, name="react", keys=None, **job):
    says = compute("say", {"event": "$.run['event']"})
    return workflow(name, says, *tasks, outputs=["event", "who"], jobs=[{"name": "on", **job}], **(keys or {}))


async def ended(mill, name="react"):
    """Oldest first, with their values, once nothing is under way."""
    while mill.engine.active:
        await asyncio.sleep(0.005)
    return [await mill.engine.with_values(run) for run in reversed(await mill.runs.find(RunFilter(name), 1000))]


async def events(mill, name="react"):
    return [run.outputs.get("event") for run in await ended(mill, name)]


async def listed(mill, name="react/on"):
    return next(each for each in (await Operations(mill).schedules.list())["schedules"] if each["name"] == name)


async def relayed(mill, name="react"):
    async with Relay(mill.services, mill.engine, mill.outbox).working() as relay:
        while mill.engine.active or await relay.pass_on() or mill.engine.active:
            await asyncio.sleep(0.005)
    return await events(mill, name)


async def polled(mill):
    """One turn, by a poller that has nothing but the store to go by."""
    (trigger,) = await mill.events.current("poll")
    await Poll(mill.events, trigger).turn()
    return await ended(mill, trigger.target)
