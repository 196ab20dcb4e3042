import asyncio
import sqlite3
import time
from contextlib import closing
from itertools import pairwise
from urllib.parse import urlsplit

import pytest
from aiohttp import web

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.problem import Invalid, Unavailable
from flowmill.triggers.events import Events
from flowmill.triggers.poller import Overtaken, Poller
from tests.support.definitions import compute, install
from tests.support.events import ended, events, listed, polled, reacting, relayed
from tests.support.file_servers import USER, ftp_server, sftp_server
from tests.support.flows import execution, flow_text, save, task_run
from tests.support.probe import probe
from tests.support.s3 import s3  # noqa: F401
from tests.support.sql import db  # noqa: F401


@pytest.fixture
async def mill(tmp_path):
    (tmp_path / "project" / "in").mkdir(parents=True)
    async with Flowmill(tmp_path / "home", tmp_path / "project", {"FLOWMILL_SECRET_TOKEN": "the-token"}) as mill:
        yield mill


@pytest.fixture
async def site():
    class Site:
        status, body, asked = 200, "[]", ()

    async def answer(request):
        Site.asked += ((time.monotonic(), request.headers.get("authorization")),)
        return web.Response(status=Site.status, text=Site.body, content_type="application/json")

    app = web.Application()
    app.router.add_get("/", answer)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    Site.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield Site
    await runner.cleanup()


def shop(mill, *statements):
    with closing(sqlite3.connect(mill.settings.project / "shop.db", isolation_level=None)) as database:
        for statement in statements:
            database.execute(statement)


def fetching(site, **job):
    variables = {"context_variables": {site.url: {"token": "$TOKEN"}}}
    return reacting(poll={"type": "http", "config": {"url": site.url}}, interval=0.1, keys=variables, **job)


async def flow_polling(mill, properties, says):
    tasks = f"tasks: [{{id: say, type: core.debug.Return, format: '{says}'}}]\n"
    await save(mill, flow_text(tasks + f"triggers: [{{id: t, interval: PT0.1S, type: io.kestra.plugin.{properties}}}]"))


async def said(mill):
    return [task_run(await execution(mill, run.id), "say")["outputs"]["value"] for run in await polled(mill)]


async def test_only_a_result_that_is_new_and_not_empty_starts_a_run(mill, site):
    await install(mill, fetching(site))
    for site.body in ("[]", "[1]", "[1]", "[2]", "[]", "[2]"):
        await polled(mill)
    assert [event["body"] for event in await events(mill)] == [[1], [2], [2]]
    assert site.asked[0][1] == "Bearer the-token"


async def test_a_condition_decides_by_itself(mill, site):
    await install(mill, fetching(site, condition="$['body']['ready']"))
    for site.body in ('{"ready": false}', '{"ready": true}', '{"ready": true}'):
        runs = await polled(mill)
    assert len(runs) == 2


async def test_a_failing_poll_is_shown_backs_off_and_recovers(mill, site):
    await install(mill, fetching(site))
    site.status = 404
    async with Poller(mill.events).working():
        while len(site.asked) < 3:
            await asyncio.sleep(0.01)
        view = await listed(mill)
        assert (view["state"], "404" in view["problem"]["cause"], await ended(mill)) == ("broken", True, [])
        site.status, site.body = 200, "[1]"
        while (await listed(mill))["state"] != "active":
            await asyncio.sleep(0.02)
    gaps = [later[0] - earlier[0] for earlier, later in pairwise(site.asked[:4])]
    assert all(gap >= least for gap, least in zip(gaps, (0.2, 0.4, 0.8), strict=True))
    assert len(await ended(mill)) == 1


async def test_a_query_reads_the_watermark_that_its_workflow_keeps(mill):
    config = {"url": "sqlite:shop.db", "query": "select id from orders where id > :mark order by id"}
    poll = {"type": "sql", "config": config, "inputs": {"mark": "$.get('mark')"}}
    move = compute("move", {"mark": "$.run['event']['rows'][-1]['id']"})
    await install(mill, reacting(move, poll=poll, interval=0.1, keys={"keep": {"mark": 0}}))
    for statement in (
        "create table orders (id)",
        "insert into orders values (1), (2)",
        "",
        "insert into orders values (3)",
    ):
        shop(mill, statement)
        await polled(mill)
    assert [[row["id"] for row in event["rows"]] for event in await events(mill)] == [[1, 2], [3]]


def watching(**job):
    return reacting(poll={"type": "file", "config": {"action": "list", "from": "in/*.csv"}}, interval=0.1, **job)


async def names(mill):
    return [[file.rpartition("/")[2] for file in event["files"]] for event in await events(mill)]


async def test_each_new_or_changed_file_is_run_once(mill):
    await install(mill, watching())
    for files in ({}, {"a.csv": "1", "b.csv": "1"}, {}, {"c.csv": "1", "a.csv": "2", "d.txt": "1"}, {}):
        for name, text in files.items():
            (mill.settings.project / "in" / name).write_text(text)
        await polled(mill)
    assert await names(mill) == [["a.csv", "b.csv"], ["a.csv", "c.csv"]]


async def test_files_gather_until_the_condition_holds(mill):
    await install(mill, watching(condition="len($['files']) > 1"))
    for name in "abc":
        (mill.settings.project / "in" / f"{name}.csv").write_text("1")
        await polled(mill)
    assert await names(mill) == [["a.csv", "b.csv"]]


@pytest.mark.parametrize("has_started", [False, True])
async def test_a_crash_beside_the_start_neither_loses_nor_doubles_a_file(mill, monkeypatch, has_started):
    async def crash(*arguments, fire=Events.fire, **options):
        if has_started:
            await fire(*arguments, **options)
        raise Unavailable("store-unavailable", "gone")

    await install(mill, watching())
    (mill.settings.project / "in" / "a.csv").write_text("1")
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(Events, "fire", crash)
        await polled(mill)
    (mill.settings.project / "in" / "b.csv").write_text("1")
    await polled(mill)
    await polled(mill)
    assert await names(mill) == [["a.csv"], ["b.csv"]]


async def test_a_flow_polls_a_url(mill, site):
    wanted = "responseCondition: '{{ response.statusCode == 404 }}'"
    await flow_polling(mill, f"core.http.Trigger, uri: '{site.url}', {wanted}", "{{ trigger.code }} {{ trigger.body }}")
    assert await said(mill) == []
    site.status = 404
    assert await said(mill) == ["404 []"]
    assert (await listed(mill, "acme/test/t"))["when"] == "http every 0.1 s"


async def test_a_flow_polls_a_database(mill):
    await flow_polling(
        mill, "jdbc.sqlite.Trigger, url: 'jdbc:sqlite:shop.db', sql: select * from t", "{{ trigger.rows }}"
    )
    shop(mill, "create table t (id)")
    assert await said(mill) == []
    shop(mill, "insert into t values (7)")
    assert await said(mill) == ['[{"id":7}]']


@pytest.mark.parametrize(("action", "left"), [("NONE", ["in/x/a.txt"]), ("DELETE", []), ("MOVE", ["in/done/x/a.txt"])])
async def test_a_flow_takes_objects_away_only_once_their_run_is_committed(mill, s3, monkeypatch, action, left):  # noqa: F811
    async def crash(*_, **__):
        raise Unavailable("store-unavailable", "gone")

    keys = "endpointOverride: '{endpoint}', accessKeyId: {access_key_id}, secretKeyId: {secret_access_key}"
    properties = f"aws.s3.Trigger, bucket: {s3.name}, prefix: in/, action: {action}, moveTo: {{key: in/done}}, "
    await flow_polling(mill, properties + keys.format(**s3.variables), "{{ read(trigger.objects[0].uri) }}")
    s3.put("in/x/a.txt", "hello")
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(Events, "fire", crash)
        await polled(mill)
    assert s3.list() == ["in/x/a.txt"]
    assert (await said(mill), await said(mill), s3.list()) == (["hello"], ["hello"], left)


async def test_a_flow_takes_files_from_a_server(mill, tmp_path):
    async with sftp_server(tmp_path / "served") as server:
        for folder in ("in", "done"):
            (server.folder / folder).mkdir()
        login = f"host: 127.0.0.1, port: {server.port}, username: {USER['username']}, password: '{USER['password']}'"
        properties = f"fs.sftp.Trigger, {login}, from: in, action: MOVE, moveDirectory: done"
        await flow_polling(mill, properties, "{{ read(trigger.files[0].path) }}")
        assert await said(mill) == []
        for _ in range(2):  # the same file, put there again, is new
            (server.folder / "in" / "a.txt").write_text("hello")
            found = await said(mill)
        assert (found, [*server.folder.rglob("*.txt")]) == (["hello", "hello"], [server.folder / "done" / "a.txt"])


async def test_a_polling_trigger_is_no_task(mill):
    with pytest.raises(Invalid, match="is a trigger, not a task"):
        await save(mill, flow_text("tasks: [{id: t, type: core.http.Trigger, uri: 'https://example.com'}]"))


@pytest.mark.parametrize("db", ["duckdb", "postgresql", "mysql"], indirect=True)
async def test_a_flow_polls_each_kind_of_database(db):  # noqa: F811
    query = f"jdbc.{db.kind}.Trigger, url: 'jdbc:{db.url}', sql: select * from {db.table}"
    await flow_polling(db.mill, query, "{{ trigger.rows }}")
    await db("create table {t} (id integer)")
    assert await said(db.mill) == []
    await db("insert into {t} values (7)")
    assert await said(db.mill) == ['[{"id":7}]']


async def test_a_flow_takes_files_over_ftp(mill, tmp_path):
    with ftp_server(tmp_path / "served") as server:
        (server.folder / "in").mkdir()
        login = f"port: {urlsplit(server.root).port}, username: {USER['username']}, password: '{USER['password']}'"
        properties = f"fs.ftp.Trigger, host: 127.0.0.1, {login}, from: in, action: DELETE"
        await flow_polling(mill, properties, "{{ read(trigger.files[0].path) }}")
        assert await said(mill) == []
        (server.folder / "in" / "a.txt").write_text("hello")
        assert (await said(mill), [*server.folder.rglob("*.txt")]) == (["hello"], [])


async def test_two_servers_that_look_at_once_start_one_run(mill):
    await install(mill, watching())
    (mill.settings.project / "in" / "a.csv").write_text("1")
    outcomes = await asyncio.gather(polled(mill), polled(mill), return_exceptions=True)
    assert (sum(isinstance(each, Overtaken) for each in outcomes), await names(mill)) == (1, [["a.csv"]])


async def test_what_a_poll_spends_is_the_cost_of_a_skipped_run_that_sets_off_nothing(mill, outside):
    follower = reacting(name="next", after="react", states=["skipped"])
    await install(mill, reacting(poll=probe("look"), interval=0.1, condition="False"), follower)
    (run,) = await polled(mill)
    assert (run.state, run.labels["system.poll"], run.usage[0].cost) == ("skipped", "true", 0.25)
    assert (await Operations(mill).runs.get(run.id))["state"] == "skipped"
    assert await relayed(mill, "next") == []
