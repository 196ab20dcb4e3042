"""SQL on the databases that need no server. The bare form is sqlite3 or duckdb."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb

from benchmarks.features import data
from benchmarks.features.files import file_task, taken
from benchmarks.features.jobs import Call, Job, Values, feature, flow, workflow
from benchmarks.features.site import Site

SHOP = "sqlite:data/shop.db"
ALL = "select * from orders"
BY_PRICE = "select id::int as id, c2::double as price, c3 as city from 'data/rows.parquet' order by price, id"


def load(path: Path, rows: list[Values]) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"create table orders ({', '.join(rows[0])})")
        database.executemany(
            f"insert into orders values ({', '.join('?' * len(rows[0]))})", (tuple(row.values()) for row in rows)
        )


def fetch(path: Path, query: str = ALL, *values: Any) -> list[Values]:
    with closing(sqlite3.connect(path)) as database:
        cursor = database.execute(query, values)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=False)) for row in cursor]


def shop(site: Site, count: int) -> Path:
    load(
        path := site.path("shop.db"), [row | {"id": int(row["id"]), "c2": float(row["c2"])} for row in data.rows(count)]
    )
    return path


def sql_task(result: str, **config: Any) -> Values:
    return {"type": "sql", "name": "query", "config": {"url": SHOP} | config, "outputs": {"result": result}}


@feature(2000, "rows")
async def sql_rows(site: Site, n: int) -> Job:
    path = shop(site, n)
    return await workflow(site, [sql_task("$['rows']", query=ALL)], {}, lambda: fetch(path))


@feature(2000, "rows")
async def sql_rows_flow(site: Site, n: int) -> Job:
    path = shop(site, n)
    tasks = [{"id": "query", "type": "jdbc.sqlite.Query", "url": f"jdbc:{SHOP}", "sql": ALL, "fetchType": "FETCH"}]
    return await flow(site, tasks, "{{ outputs.query.rows }}", {}, lambda: fetch(path))


@feature(30, "queries")
async def sql_lookups(site: Site, n: int) -> Job:
    path, query = shop(site, n), "select * from orders where rowid = :id"
    task = sql_task("$['rows']", query=query) | {"foreach": {"value": f"range({n})"}, "inputs": {"id": "$.(item) + 1"}}
    return await workflow(site, [task], {}, lambda: [fetch(path, query, at + 1)[0] for at in range(n)])


@feature(2000, "rows")
async def sql_to_parquet(site: Site, n: int) -> Job:
    path, tasks = shop(site, n), [sql_task("$['file']", query=ALL, to="data/out.parquet")]

    def bare() -> Any:
        return data.write_parquet(site.path("bare.parquet"), fetch(path))

    return await workflow(site, tasks, {}, bare, seen=lambda name: taken(site.folder / name, data.read_parquet))


@feature(2000, "rows")
async def csv_to_table(site: Site, n: int) -> Job:
    source = data.write_csv(site.path("rows.csv"), data.rows(n))

    def bare() -> None:
        site.path("shop.db").unlink(missing_ok=True)
        load(site.path("shop.db"), data.read_csv(source))

    tasks = file_task({"action": "copy", "from": "data/rows.csv", "to": f"{SHOP}?table=orders", "mode": "replace"}, "$")
    return await workflow(site, tasks, {}, bare, seen=lambda _: taken(site.path("shop.db"), fetch))


def sorted_by_duckdb(site: Site, count: int) -> Call:
    source = data.write_parquet(site.path("rows.parquet"), data.rows(count))

    def bare() -> Any:
        with duckdb.connect() as database:
            return database.sql(BY_PRICE.replace("data/rows.parquet", str(source))).to_arrow_table().to_pylist()

    return bare


@feature(2000, "rows")
async def duckdb_rows(site: Site, n: int) -> Job:
    return await workflow(site, [sql_task("$['rows']", url="duckdb:", query=BY_PRICE)], {}, sorted_by_duckdb(site, n))


@feature(2000, "rows")
async def duckdb_rows_flow(site: Site, n: int) -> Job:
    task = {"id": "query", "type": "jdbc.duckdb.Query", "url": "jdbc:duckdb:", "sql": BY_PRICE, "fetchType": "FETCH"}
    tasks, inputs = (
        [task | {"inputFiles": {"data/rows.parquet": "{{ inputs.file }}"}}],
        {"file": site.path("rows.parquet")},
    )
    return await flow(site, tasks, "{{ outputs.query.rows }}", inputs, sorted_by_duckdb(site, n))
