"""Databases on the MongoDB that `.ci/services` starts."""

import atexit
import os
from contextlib import contextmanager
from functools import cache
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
