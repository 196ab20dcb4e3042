"""The flows of MyMagic's manual that need a service, each against one on loopback."""

import asyncio
import os
import sys
import uuid
from urllib.parse import urlsplit

import pytest

from flowmill import Flowmill
from flowmill.expressions.pebble import read_ion
from flowmill.formats.flow.storage import locate
from tests.flow_data.test_manual_examples import allowed, load, programs  # noqa: F401
from tests.support.bigquery import BigQuery
from tests.support.brokers import ended, listening, on, queue, sqs_server  # noqa: F401
from tests.support.flows import execution, task_run
from tests.support.scripts import StandInDocker
from tests.support.sql import db  # noqa: F401
from tests.support.sql import on as on_database

# As much of the package as the example uses.
POLARS = """
class from_dicts(list):
    def glimpse(self): pass
    def select(self, names): return from_dicts([names, *([row[name] for name in names] for row in self)])
    def write_csv(self, file): __import__("csv").writer(open(file, "w")).writerows(self)
"""


async def stored(mill, run, task):
    assert run.error is None, run.error
    return locate(mill.settings.home, task_run(await execution(mill, run.id), task)["outputs"]["uri"]).read_bytes()


async def logged(mill, run):
    assert run.error is None, run.error
    return "".join(line.message for line in await mill.store.runs.logs(run.id))


async def test_the_bigquery_examples_load_a_download_and_store_a_query_as_csv(tmp_path, api, allowed):  # noqa: F811
    api.on("*", b"id\n7\n")
    with BigQuery() as google:
        allowed.append(google.url)
        environ = {"BIGQUERY_EMULATOR_HOST": google.url, "GOOGLE_CLOUD_PROJECT": "acme"}
        async with Flowmill(tmp_path / "home", environ=environ) as mill:
            loading, asking = [await mill.run(await load(mill, number, api.url)) for number in (10, 22)]

            assert (loading.error, google.uploads) == (None, [b"id\n7\n"])
            assert (await stored(mill, asking, "write_to_csv")).split() == [b"id", b"1"]


@on_database("postgresql")
async def test_the_polling_example_takes_the_rows_of_a_table(tmp_path, api, allowed, db):  # noqa: F811
    server = urlsplit(db.url)
    allowed.append(f"http://{server.hostname}:{server.port}")
    await db("create table {t} (word text); insert into {t} values ('mill')")
    values = {"url": f"jdbc:postgresql://{server.hostname}:{server.port}{server.path}"}
    values |= {"username": server.username, "password": server.password}
    defaults = [{"type": "ai.mymagic.plugin.jdbc", "values": values, "forced": True}]
    async with Flowmill(tmp_path / "home", environ={}, plugin_defaults=defaults) as mill:
        # `DELETE *` is not SQL.
        await load(mill, 37, api.url, [("my_table", db.table), ("DELETE *", "DELETE"), ("PT5M", "PT1S")])
        async with listening(mill):
            (run,) = await ended(mill, 1)

        assert '[{"word":"mill"}]' in await logged(mill, run)
    assert await db("select * from {t}") == []


@pytest.fixture
def endpoint(allowed, sqs_server):  # noqa: F811
    allowed.append(sqs_server)
    return sqs_server


@on("sqs")
async def test_the_realtime_example_hears_a_message(tmp_path, api, endpoint, queue):  # noqa: F811
    defaults = [{"type": "ai.mymagic.plugin.aws", "values": {"endpointOverride": endpoint}}]
    async with Flowmill(tmp_path / "home", environ={}, plugin_defaults=defaults) as mill:
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            await mill.secrets.set(name, uuid.uuid4().hex)
        await load(mill, 38, api.url, [("123456789/MyQueue", f"123456789012/{queue.name}")])
        await queue.put(mill, "an order")
        async with listening(mill):
            (run,) = await ended(mill, 1)

        assert '"data":"an order"' in await logged(mill, run)


def in_docker(tmp_path, **scripts):
    path = f"{StandInDocker(tmp_path / 'docker').folder}{os.pathsep}{programs(tmp_path, **scripts)}"
    return Flowmill(tmp_path / "home", environ={"PATH": path})


async def test_the_example_of_plugin_defaults_passes_a_scripts_file_to_duckdb(tmp_path, api):
    api.on("*", {"products": [{"brand": "a", "price": 1}, {"brand": "a", "price": 2}, {"brand": "b", "price": 9}]})
    scripts = {"pip": f"cat > polars.py <<'END'{POLARS}END", "python": f'PYTHONPATH=. exec {sys.executable} "$@"'}
    async with in_docker(tmp_path, **scripts) as mill:
        rows = read_ion(await stored(mill, await mill.run(await load(mill, 43, api.url)), "sql_query"))

    assert [(row["brand"], row["avg_price"]) for row in rows] == [("b", 9), ("a", 1.5)]


async def test_the_concurrency_examples_queue_or_fail_a_third_run(tmp_path, api):
    async with in_docker(tmp_path, sleep="exec /bin/sleep 0.5") as mill:
        names = [await load(mill, number, api.url) for number in (55, 56)]
        runs = await asyncio.gather(*(mill.run(name) for name in names for _ in range(3)))

    assert [run.error and run.error.code for run in runs] == [None] * 5 + ["concurrency-limit"]
    assert runs[2].started >= min(run.finished for run in runs[:2])
