import asyncio
import inspect

import pytest

from flowmill import AsyncClient, Client
from flowmill.client.calls import Subject
from tests.support.server import ADMIN_KEY, served


class Threaded:
    """`Client` with the manners of `AsyncClient`, so that one test serves both."""

    def __init__(self, inner):
        self._inner = inner

    def __getattr__(self, name):
        found = getattr(self._inner, name)
        if isinstance(found, Subject):
            return Threaded(found)
        assert inspect.ismethod(found)
        return self._follow if name == "follow" else lambda *a, **k: asyncio.to_thread(found, *a, **k)

    async def _follow(self, run_id):
        events = self._inner.follow(run_id)
        while event := await asyncio.to_thread(next, events, None):
            yield event


@pytest.fixture(params=["blocking", "awaiting"])
async def connect(request):
    made = []

    def connect(url, token=ADMIN_KEY, **options):
        blocking = request.param == "blocking"
        made.append(Threaded(Client(url, token, **options)) if blocking else AsyncClient(url, token, **options))
        return made[-1]

    yield connect
    for client in made:
        await client.close()


@pytest.fixture
async def server(tmp_path):
    async with served(tmp_path) as server:
        yield server


@pytest.fixture
def client(server, connect):
    return connect(server.url)
