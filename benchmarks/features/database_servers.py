"""SQL on PostgreSQL and MariaDB. The bare form is psycopg or PyMySQL, on a connection that is already open."""

from collections.abc import Iterable
from typing import Any

from benchmarks.features import data
from benchmarks.features.databases import sql_task
from benchmarks.features.files import file_task, taken
from benchmarks.features.jobs import Job, Values, feature, flow, workflow
from benchmarks.features.site import Site, located
from benchmarks.harness import service
from flowmill.core.ids import new_id


class Table:
    """A new one, of orders."""

    def __init__(self, site: Site, database: str, count: int = 0) -> None:
        self.server = server = service(database)
        root, self.keys = located(server)
        self.url, self.name, self._copies = root + server.path, f"orders_{new_id()}", database == "postgres"
        self.all = f"select * from {self.name} order by id"
        if self._copies:
            import psycopg

            connection: Any = psycopg.connect(server.geturl(), autocommit=True)
        else:
            import pymysql

            login = {"user": server.username, "password": server.password, "database": server.path[1:]}
            connection = pymysql.connect(host=server.hostname, port=server.port, autocommit=True, **login)
        self._cursor = site.closing.enter_context(connection).cursor()
        texts = ", ".join(f"c{place} text" for place in range(3, 8))
        self._cursor.execute(f"create table {self.name} (id int primary key, c1 text, c2 double precision, {texts})")
        site.closing.callback(self._cursor.execute, f"drop table {self.name}")
        if count:
            self.load(data.rows(count))

    def load(self, rows: Iterable[Values]) -> None:
        """In the database's quickest way."""
        values = [tuple(row.values()) for row in rows]
        if self._copies:
            with self._cursor.copy(f"copy {self.name} from stdin") as copy:
                for row in values:
                    copy.write_row(row)
        else:
            self._cursor.executemany(f"insert into {self.name} values ({', '.join(['%s'] * 8)})", values)

    def fetch(self, query: str = "", *values: Any) -> list[Values]:
        self._cursor.execute(query or self.all, values)
        names = [column[0] for column in self._cursor.description]
        return [dict(zip(names, row, strict=True)) for row in self._cursor.fetchall()]

    def emptied(self, _: Any) -> list[Values]:
        rows = self.fetch()
        self._cursor.execute(f"truncate {self.name}")
        return rows


def _jobs(database: str) -> None:
    @feature(2000, "rows", f"{database}-rows")
    async def rows(site: Site, n: int) -> Job:
        table = Table(site, database, n)
        tasks = [sql_task("$['rows']", url=table.url, query=table.all)]
        return await workflow(site, tasks, {}, table.fetch, table.keys)

    @feature(30, "queries", f"{database}-lookups")
    async def lookups(site: Site, n: int) -> Job:
        table = Table(site, database, n)
        query, loop = f"select * from {table.name} where id = ", {"foreach": {"value": f"range({n})"}}
        task = sql_task("$['rows']", url=table.url, query=f"{query}:id") | loop | {"inputs": {"id": "$.(item)"}}
        return await workflow(
            site, [task], {}, lambda: [table.fetch(f"{query}%s", at)[0] for at in range(n)], table.keys
        )

    @feature(2000, "rows", f"{database}-to-parquet")
    async def to_parquet(site: Site, n: int) -> Job:
        table = Table(site, database, n)
        tasks = [sql_task("$['file']", url=table.url, query=table.all, to="data/out.parquet")]

        def bare() -> Any:
            return data.write_parquet(site.path("bare.parquet"), table.fetch())

        def seen(name: Any) -> Any:
            return taken(site.folder / name, data.read_parquet)

        return await workflow(site, tasks, {}, bare, table.keys, seen=seen)

    @feature(2000, "rows", f"csv-to-{database}")
    async def from_csv(site: Site, n: int) -> Job:
        table, source = Table(site, database), data.write_csv(site.path("rows.csv"), data.rows(n))
        tasks = file_task({"action": "copy", "from": "data/rows.csv", "to": f"{table.url}?table={table.name}"}, "$")
        return await workflow(
            site, tasks, {}, lambda: table.load(data.read_csv(source)), table.keys, seen=table.emptied
        )


_jobs("postgres")
_jobs("mariadb")


@feature(2000, "rows")
async def postgres_rows_flow(site: Site, n: int) -> Job:
    table = Table(site, "postgres", n)
    task = {"id": "query", "type": "jdbc.postgresql.Query", "url": f"jdbc:{table.url}", "sql": table.all}
    task |= {"username": table.server.username, "password": table.server.password, "fetchType": "FETCH"}
    return await flow(site, [task], "{{ outputs.query.rows }}", {}, table.fetch)
