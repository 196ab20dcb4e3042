"""Databases on the MongoDB that `.ci/services` starts."""

import asyncio
import atexit
import os
from contextlib import contextmanager, suppress
from functools import cache
from urllib.parse import urlsplit
from uuid import uuid4

from tests.support.needs import missing

_free = []


def server_url():
    return os.environ.get("FLOWMILL_TEST_MONGO_URL") or missing('no MongoDB: eval "$(.ci/services up mongo)"')


@cache
def client():
    from pymongo import MongoClient

    return MongoClient(server_url())


def database_of(url):
    return client()[url.partition("?")[0].rpartition("/")[2]]


@contextmanager
def mongo_url(*, fresh=False):
    """The URL of an empty database. Unless `fresh`, it is one that has its indexes from an earlier test."""
    url = _free.pop() if _free and not fresh else f"{server_url()}/test_{uuid4().hex}"
    database = database_of(url)
    try:
        yield url
    finally:
        if fresh:
            client().drop_database(database)
        else:
            for name in database.list_collection_names():
                database[name].delete_many({"_id": {"$ne": "format"}} if name == "meta" else {})
            _free.append(url)


@atexit.register
def _drop_all():
    for url in _free:
        client().drop_database(database_of(url))


class Proxy:
    """Stands before the server, to go down or to lose the answers to commits."""

    def __init__(self):
        self.is_down = False
        self.commits_to_lose = 0
        self._open = set()

    async def start(self, url):
        """Gives the URL that leads through it."""
        self._target = urlsplit(url)
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        return f"mongodb://127.0.0.1:{port}{self._target.path}?directConnection=true&serverSelectionTimeoutMS=1500"

    def go_down(self):
        self.is_down = True
        for writer in self._open:
            writer.close()

    def stop(self):
        self.go_down()
        self._server.close()

    async def _serve(self, from_client, to_client):
        if self.is_down:
            to_client.close()
            return
        from_server, to_server = await asyncio.open_connection(self._target.hostname, self._target.port)
        self._open |= {to_client, to_server}
        is_lost = False

        async def copy(reader, writer):
            nonlocal is_lost
            with suppress(OSError):
                while (data := await reader.read(2**16)) and not is_lost:
                    if writer is to_server and self.commits_to_lose and b"commitTransaction" in data:
                        self.commits_to_lose, is_lost = self.commits_to_lose - 1, True
                    writer.write(data)
            writer.close()

        await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))
