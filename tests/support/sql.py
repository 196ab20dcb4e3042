"""Databases to test against. The `db` fixture runs a test on each kind."""

import os
import uuid

import pytest

from flowmill import Flowmill
from flowmill.connectors.sql import Query
from flowmill.core.caller import Caller
from flowmill.files import Access
from tests.support.needs import missing

SERVERS = {"postgresql": "FLOWMILL_TEST_POSTGRES_URL", "mysql": "FLOWMILL_TEST_MARIADB_URL"}
KINDS = ["sqlite", "duckdb", *SERVERS]


def on(*kinds):
    return pytest.mark.parametrize("db", kinds, indirect=True)


class Database:
    """In a query, `{t}` is a table of this test's own."""

    def __init__(self, kind, mill, project):
        self.kind, self.mill, self.project = kind, mill, project
        self.url = os.environ.get(SERVERS[kind]) if kind in SERVERS else f"{kind}:shop.db"
        if not self.url:
            missing(f'{SERVERS[kind]} is not set: eval "$(.ci/services up)"')
        self.table = f"t{uuid.uuid4().hex[:12]}"
        self.table_url = f"{self.url}?table={self.table}"
        self.sql, self.access = mill.services.sql, Access(lambda _: {}, Caller())

    async def __call__(self, text, *, url=None, options=None, **values):
        return await self.sql.rows(
            url or self.url, Query(text, {"t": self.table, **values}, options or {}), self.access
        )

    async def column(self, text, **values):
        return [next(iter(row.values())) for row in await self(text, **values)]

    async def load(self, *batches, **how):
        async def source():
            for batch in batches:
                if isinstance(batch, Exception):
                    raise batch
                yield batch

        return await self.sql.load(self.table_url, source(), self.access, **how)


@pytest.fixture(params=KINDS)
async def db(request, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    async with Flowmill(project=project, home=project / ".flowmill", environ={"FLOWMILL_MAX_RESULT_MB": "1"}) as mill:
        database = Database(request.param, mill, project)
        await database("create table {t} (id integer); drop table {t}")
        yield database
        if database.kind in SERVERS:
            await database("drop table if exists {t}")
