"""`pytest --cluster`: every `Flowmill` that a test opens keeps its state in MongoDB, and hands its runs to Temporal.

Each home has a database. A `Flowmill` that would have carried out runs gets a worker with its settings, which shares
nothing with it but the servers and the home, and stops when it closes.
"""

import asyncio
from contextlib import ExitStack, contextmanager
from contextvars import Context
from dataclasses import replace

import pytest

from flowmill import Flowmill
from flowmill.app.keeper import working_for_cluster
from tests.support.cluster import VAULT_KEY, temporal_address
from tests.support.mongo import mongo_url

_databases = {}
_workers = {}


def release(home=None):
    """Empties the database of this home, or those of all, for the next test."""
    for each in [home] if home else list(_databases):
        if each in _databases:
            _databases.pop(each)[1].close()


def _settings_on_cluster(settings):
    if settings.home not in _databases:
        stack = ExitStack()
        _databases[settings.home] = stack.enter_context(mongo_url()), stack
    store, environ = _databases[settings.home][0], {"FLOWMILL_VAULT_KEY": VAULT_KEY, **settings.environ}
    return replace(settings, store=store, temporal=temporal_address(), environ=environ)


class Companion:
    """The worker of one `Flowmill`, from the moment that this needs one."""

    def __init__(self, mill):
        self._settings = replace(mill.settings, drain_seconds=0)
        self._task, self._stop = None, asyncio.Event()
        for owner, name in ((mill.cluster, "_follow"), (mill.cluster.temporal, "wake")):
            setattr(owner, name, self._starting(getattr(owner, name)))

    def _starting(self, method):
        def start_and_call(*args):
            self._task = self._task or asyncio.create_task(self._work(), context=Context())
            return method(*args)

        return start_and_call

    async def _work(self):
        async with Flowmill.of(self._settings) as mill, working_for_cluster(mill):
            await self._stop.wait()

    async def close(self):
        self._stop.set()
        if self._task:
            await self._task


@contextmanager
def every_mill_on_cluster():
    enter, leave = Flowmill.__aenter__, Flowmill.__aexit__

    async def entering(mill):
        if mill.settings.temporal:
            return await enter(mill)
        mill.settings = _settings_on_cluster(mill.settings)
        _workers[mill] = Companion(await enter(mill))
        return mill

    async def leaving(mill, *error):
        try:
            await leave(mill, *error)
        finally:
            if mill in _workers:
                await _workers.pop(mill).close()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Flowmill, "__aenter__", entering)
        patch.setattr(Flowmill, "__aexit__", leaving)
        yield
