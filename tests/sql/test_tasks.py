import json
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.parse import urlsplit

import pyarrow.parquet as pq
import yaml

from tests.support.definitions import task, workflow
from tests.support.flows import run_flow, task_run
from tests.support.sql import on


async def ran(mill, step, **keys):
    file = mill.settings.project / "main.yml"
    file.write_text(yaml.safe_dump(workflow("main", step, outputs={"state": "$"}, **keys)))
    await mill.sync()
    return await mill.run("main")


async def sql(db, query, inputs=None, keys=None, **config):
    step = task("sql", "step", config={"url": db.url, "query": query, **config}, outputs={"result": "$"})
    return await ran(db.mill, step | {"inputs": {"t": repr(db.table), **(inputs or {})}} | (keys or {}))


def result(run):
    assert run.state.ok, run.error
    return run.outputs["state"]["result"]


async def test_the_result_has_rows_and_counts(db):
    await db("create table {t} (id integer)")

    run = await sql(db, "insert into {t} values (1), (:n); select id from {t} where id > 1", {"n": "1 + 1"})

    assert result(run) == {"rows": [{"id": 2}], "count": 1, "affected": 2}


@on("postgresql", "mysql")
async def test_the_login_comes_from_context_variables(db):
    url = urlsplit(db.url)
    config = {"url": db.url.replace(f"{url.username}:{url.password}@", ""), "query": "select 1 as a"}
    login = {f"{url.scheme}://{url.hostname}": {"username": url.username, "password": url.password}}
    step = task("sql", "step", config=config, outputs={"result": "$"})

    assert result(await ran(db.mill, step, **{"context-variables": login}))["rows"] == [{"a": 1}]
    assert (await ran(db.mill, step)).error.code == "no-credentials"


async def test_rows_go_to_a_file_and_no_rows_leave_its_header(db):
    await db("create table {t} (id integer, name text); insert into {t} values (1, 'a,b')")

    assert result(await sql(db, "select * from {t} where id > :n", {"n": "-1"}, to="all.csv"))["count"] == 1
    result(await sql(db, "select * from {t} where id > 1", to="none.csv"))

    assert (db.project / "all.csv").read_text().splitlines() == ["id,name", '1,"a,b"']
    assert (db.project / "none.csv").read_text().splitlines() == ["id,name"]


async def test_rows_go_to_a_table_of_the_same_database_each_time(db):
    await db("create table {t} (id integer); insert into {t} values (1)")

    for _ in range(2):
        result(await sql(db, "select id + 1 as id from {t}", to=db.table_url))

    assert await db.column("select id from {t} order by id") == [1, 2, 2, 3]


@on("sqlite")
async def test_each_round_of_until_appends(db):
    await db("create table {t} (id integer); insert into {t} values (1)")
    keys = {"until": "$.get('result')['count'] > 1", "interval": 0.01, "timeout": 5}

    result(await sql(db, "select id from {t}", keys=keys, to=db.table_url))

    assert await db.column("select count(*) from {t}") == [4]


async def test_moved_rows_stay_if_their_file_cannot_be_written(db):
    await db("create table {t} (id integer); insert into {t} values (1)")
    (db.project / "taken.csv").write_text("old")

    assert not (await sql(db, "delete from {t} returning id", to="taken.csv", mode="create")).state.ok
    assert await db.column("select id from {t}") == [1]
    result(await sql(db, "delete from {t} returning id", to="new.csv"))
    assert await db.column("select id from {t}") == []


@on("postgresql", "duckdb")
async def test_an_export_keeps_types(db):
    query = """select :text as a, '' as b, null::text as c, 12.50::decimal(9, 2) as d, date '2024-02-29' as e,
        timestamptz '2024-01-01 12:00+02' as f, true as g, 9007199254740993 as h"""
    text = '\ufeffit\'s "a",\r\n\\.'

    result(await sql(db, query, {"text": repr(text)}, to="a.parquet"))
    result(await sql(db, """select '{"a": [1]}'::json as j""", to="a.jsonl"))

    assert list(pq.read_table(db.project / "a.parquet").to_pylist()[0].values()) == [
        text, "", None, Decimal("12.50"), date(2024, 2, 29), datetime(2024, 1, 1, 10, tzinfo=UTC), True, 2**53 + 1,
    ]  # fmt: skip
    assert json.loads((db.project / "a.jsonl").read_text()) == {"j": {"a": [1]}}


@on("postgresql")
async def test_a_query_that_fails_half_way_leaves_the_older_file(db):
    (db.project / "a.csv").write_text("old")

    run = await sql(db, "select 1 / (9000 - generate_series(1, 9000)) as n", to="a.csv")

    assert "division by zero" in run.error.cause
    assert (db.project / "a.csv").read_text() == "old"


@on("sqlite", "postgresql", "mysql")
async def test_flows_fetch_store_and_insert(db):
    await db("create table {t} (id integer, name text); insert into {t} values (1, 'a'), (2, 'b')")
    kind, url, table = f"io.kestra.plugin.jdbc.{db.kind}", f"jdbc:{db.url}", db.table
    found = await run_flow(
        db.mill,
        f"""
        tasks:
        - {{id: one, type: {kind}.Query, url: "{url}", sql: "select * from {table} where id = :id", fetchOne: true,
            parameters: {{id: 2}}}}
        - {{id: store, type: {kind}.Query, url: "{url}", sql: "select * from {table}", fetchType: STORE}}
        - {{id: again, type: {kind}.Batch, url: "{url}", sql: "insert into {table} values (? + 2, ?)",
            from: "{{{{ outputs.store.uri }}}}"}}
        - {{id: both, type: {kind}.Queries, url: "{url}", fetchType: FETCH,
            sql: "select max(id) as n from {table}; delete from {table}; select * from {table}"}}
        """,
    )

    assert task_run(found, "one")["outputs"] == {"row": {"id": 2, "name": "b"}, "size": 1}
    assert task_run(found, "again")["outputs"] == {"rowCount": 2, "updatedCount": 2}
    assert task_run(found, "both")["outputs"] == {"outputs": [{"rows": [{"n": 4}], "size": 1}, {"rows": [], "size": 0}]}


@on("duckdb")
async def test_a_flows_duckdb_query_has_a_working_folder(db):
    found = await run_flow(
        db.mill,
        """
        tasks:
        - id: sum
          type: ai.mymagic.plugin.jdbc.duckdb.Query
          inputFiles: {in.csv: "n\\n1\\n2\\n"}
          outputFiles: [out]
          sql: |
            copy (from 'in.csv') to '{{ outputFiles.out }}' (format csv);
            select sum(n) as total from read_csv_auto('{{ workingDir }}/in.csv', header = true);
          fetch: true
        - {id: read, type: core.debug.Return, format: "{{ read(outputs.sum.outputFiles.out) }}"}
        """,
    )

    assert task_run(found, "sum")["outputs"]["rows"] == [{"total": 3}]
    assert task_run(found, "read")["outputs"] == {"value": "n\n1\n2\n"}


@on("sqlite")
async def test_a_csv_for_a_program_has_no_guards(db):
    result(await sql(db, "select '+49 30' as phone", to="out.csv", guard=False))

    assert (db.project / "out.csv").read_text() == "phone\n+49 30\n"


@on("sqlite", "postgresql")
async def test_a_batch_goes_by_names_and_after_sql_follows_its_query(db):
    await db("create table {t} (a integer, b integer)")
    kind, url, table = f"io.kestra.plugin.jdbc.{db.kind}", f"jdbc:{db.url}", db.table
    found = await run_flow(
        db.mill,
        f"""
        tasks:
        - {{id: rows, type: core.storage.Write, content: "{{a:1,b:2}} {{b:4,a:3}}"}}
        - {{id: load, type: {kind}.Batch, url: "{url}", sql: "insert into {table} values (?, ?)",
            from: "{{{{ outputs.rows.uri }}}}"}}
        - {{id: take, type: {kind}.Query, url: "{url}", sql: "select a from {table} order by a;", fetchType: FETCH,
            afterSQL: "delete from {table} where a = 1 returning b"}}
        """,
    )

    assert task_run(found, "take")["outputs"]["rows"] == [{"a": 1}, {"a": 3}]
    assert await db("select * from {t}") == [{"a": 3, "b": 4}]
