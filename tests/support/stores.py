"""Stores of either back end, and runs to put in them."""

from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace

from flowmill.core.run import LogLine, Run, State
from flowmill.core.settings import Settings
from flowmill.stores.opening import open_store
from flowmill.stores.runs import Entry
from tests.support.mongo import mongo_url


@asynccontextmanager
async def stores(back_end, home, **settings):
    """Gives an opener. Each call is another process on the same store."""
    opened = []
    with mongo_url() if back_end == "mongo" else nullcontext("") as url:

        async def open_one(**own):
            opened.append(await open_store(Settings(**{"home": home, "store": url, **settings, **own})))
            return opened[-1]

        open_one.url = url
        try:
            yield open_one
        finally:
            for store in opened:
                await store.close()


def a_run(run_id, name="w", state=State.RUNNING, created=0.0, **fields):
    return Run(run_id, "workflow", name, 1, 1, created, state, **fields)


def creating(store, run, *messages):
    return store.runs.creating(run, [Entry("", b"first")], [LogLine(1.0, "info", "", each) for each in messages])


async def create(store, run_id, *args, **fields):
    await store.commit(creating(store, run := a_run(run_id, *args, **fields)))
    return run


async def finish(store, run, state=State.SUCCESS, finished=1.0):
    await store.commit(store.runs.appending(replace(run, state=state, finished=finished), [], [], update=True))
