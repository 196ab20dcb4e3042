"""A cluster of real MongoDB and Temporal, under a database of its own."""

import asyncio
from contextlib import asynccontextmanager, contextmanager
from os import environ

from flowmill import Flowmill
from flowmill.app.keeper import working_for_cluster
from tests.support.mongo import mongo_url
from tests.support.needs import missing

VAULT_KEY = "test-vault-key-0123456789abcdef0123456789"


def temporal_address():
    return environ.get("FLOWMILL_TEST_TEMPORAL_ADDRESS") or missing('no Temporal: eval "$(.ci/services up)"')


@contextmanager
def cluster_environ():
    """For every process of one new cluster."""
    temporal = temporal_address()
    with mongo_url(fresh=True) as store:
        yield {"FLOWMILL_STORE": store, "FLOWMILL_TEMPORAL": temporal, "FLOWMILL_VAULT_KEY": VAULT_KEY}


@asynccontextmanager
async def worker(home, environ, *queues, project=None, **settings):
    """In the test's own event loop, and otherwise as far from the test's `Flowmill` as another machine."""
    async with Flowmill(home, project, environ, **settings) as mill, working_for_cluster(mill, queues):
        yield mill


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.1)
