"""MySQL and MariaDB."""

import json
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from typing import Any, ClassVar

from flowmill.connectors.sql.base import Batch
from flowmill.connectors.sql.connection import FETCH_ROWS, Connection, batched, failed
from flowmill.connectors.sql.remote import Remote, Server
from flowmill.connectors.sql.statements import BACKTICK, ESCAPED, Statement, Syntax
from flowmill.connectors.sql.values import json_text, python_rows
from flowmill.core.codec import Values
from flowmill.core.extras import extra
from flowmill.core.problem import FlowmillError

_BAD_LOGIN = (1044, 1045, 1049, 1698)
_MAY_PASS = (1040, 1053, 1205, 1213, 1927, 2003, 2006, 2013)
_NO_TABLE, _DENIED = 1146, 1142
_JSON = 245
# Without strictness a value that does not fit is cut. Strings must end where `statements` thinks they do.
_MODE = "concat(replace(replace(@@sql_mode, 'NO_BACKSLASH_ESCAPES', ''), 'ANSI_QUOTES', ''), ',STRICT_ALL_TABLES')"


class Mysql(Connection):
    syntax: ClassVar = Syntax(rf'{ESCAPED}|"(?:[^"\\]|\\.|"")*+"|{BACKTICK}', r"(?:#|--(?=\s|$))[^\n]*", False, "`")
    types: ClassVar = {
        "bool": "boolean",
        "int": "bigint",
        "float": "double",
        "decimal": "decimal({}, {})",
        "bytes": "longblob",
        "date": "date",
        "time": "time(6)",
        "timestamp": "datetime(6)",
        "instant": "datetime(6)",
        "interval": "time(6)",
        "json": "json",
        "text": "longtext character set utf8mb4",
    }
    ddl_commits: ClassVar = True
    no_rows: ClassVar = "select null from dual where false"

    def __init__(self, server: Server) -> None:
        with extra("mysql"):
            import pymysql

        self.faults = (pymysql.Error,)
        self._server = server
        try:
            self.driver = _connect(server)
            self.execute(f"set sql_mode = {_MODE}, time_zone = '+00:00'")
        except pymysql.Error as error:
            raise self.explained(error) from None
        except OSError as error:
            raise failed(f"{server.host}:{server.port} cannot be reached: {error}", may_pass=True) from None

    def marker(self, number: int) -> str:
        return "\0"  # no query holds one, whereas the driver's `%s` may well stand in a string

    def adapted(self, value: Any) -> Any:
        if isinstance(value, datetime) and value.tzinfo:
            return value.astimezone(UTC)  # the driver would drop the offset
        return json_text(value) if isinstance(value, dict | list | tuple | set) else value

    def run(self, text: str, values: Sequence[Any] = ()) -> Iterator[Batch]:
        cursor = self._cursor = self.driver.cursor()
        if values:
            cursor.execute(text.replace("%", "%%").replace("\0", "%s"), values)
        else:
            cursor.execute(text)
        self.affected = cursor.rowcount
        if cursor.description:
            names = [column[0] for column in cursor.description]
            parsed = [column[0] for column in cursor.description if column[1] == _JSON]
            self.affected = 0
            for batch in batched(names, iter(lambda: list(cursor.fetchmany(FETCH_ROWS)), [])):
                for name in parsed:
                    for row in batch:
                        row[name] = row[name] and json.loads(row[name])
                self.affected += len(batch)
                yield batch
        cursor.close()

    def insert(self, table: str, names: list[str], batches: Iterable[Batch]) -> None:
        start = f"insert into {table} ({', '.join(map(self.syntax.name, names))}) values "
        marks = f"({', '.join(['%s'] * len(names))})"
        with self.driver.cursor() as cursor:
            for batch in batches:
                rows: list[str] = []
                size = 0
                for row in python_rows(batch, self.adapted):
                    rows.append(cursor.mogrify(marks, row))
                    if (size := size + len(rows[-1])) > 2**19:  # well within any `max_allowed_packet`
                        cursor.execute(start + ",".join(rows))
                        rows, size = [], 0
                if rows:
                    cursor.execute(start + ",".join(rows))

    def check_loadable(self, table: str) -> None:
        schema, _, name = table.rpartition(".")
        text = (
            "select engine from information_schema.tables join information_schema.engines using (engine) "
            "where table_schema = coalesce(nullif(\0, ''), database()) and table_name = \0 and transactions <> 'YES'"
        )
        if found := [row for batch in self.run(text, [schema, name]) for row in batch]:
            cause = f"{table} is a {next(iter(found[0].values()))} table, in which a failed load cannot be undone"
            raise FlowmillError("no-transactions", cause, f"run `alter table {table} engine = InnoDB`")

    def is_missing_table(self, error: Exception) -> bool:
        return error.args[:1] == (_NO_TABLE,)

    def is_denied(self, error: Exception) -> bool:
        return error.args[:1] == (_DENIED,)

    def explained(self, error: Exception) -> FlowmillError:
        number, reason = error.args if len(error.args) == 2 else (0, str(error))
        if number in _BAD_LOGIN:
            return FlowmillError("database-login", reason, "check the URL and `context-variables`")
        return failed(str(reason) or "the connection was lost", may_pass=number in _MAY_PASS)

    def interrupt(self) -> None:
        with closing(_connect(self._server._replace(addresses=[self.driver.address]))) as other:
            other.query(f"kill query {self.driver.thread_id()}")

    def reset(self, statements: Sequence[Statement]) -> bool:
        """Variables and named locks outlive a transaction."""
        texts = {token.text.lower() for each in statements for token in each.tokens}
        return not texts & {"@", "get_lock"}

    def close(self) -> None:
        # The driver would read the rest of a result, however long, before it let go.
        result = self.driver._result
        try:
            if result and result.unbuffered_active:
                result.unbuffered_active = False
                self.interrupt()
        finally:
            self.driver.close()


def _connect(server: Server) -> Any:
    import pymysql

    driver: Any = pymysql.Connection(
        host=server.host,
        user=server.username,
        password=server.password.encode(),
        database=server.database or None,
        charset="utf8mb4",
        collation=server.options.get("collation"),
        cursorclass=pymysql.cursors.SSCursor,
        client_flag=pymysql.constants.CLIENT.FOUND_ROWS,
        autocommit=True,
        local_infile=False,
        defer_connect=True,
        read_timeout=server.connect_timeout,
        **_tls(server),
    )
    for address in server.addresses:
        try:
            link = socket.create_connection((address, server.port), server.connect_timeout)
            break
        except OSError:
            if address == server.addresses[-1]:
                raise
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    driver.connect(link)
    driver.address, driver._read_timeout = address, None  # the timeout was for the greeting, not for queries
    return driver


def _tls(server: Server) -> Values:
    import ssl

    if server.sslmode == "disable":
        return {"ssl_disabled": True}
    if server.sslmode == "prefer" and not server.options.keys() & {"sslrootcert", "sslcert"}:
        return {}
    context = ssl.create_default_context(cafile=server.options.get("sslrootcert"))
    context.check_hostname = server.sslmode == "verify-full"
    if not server.sslmode.startswith("verify") and "sslrootcert" not in server.options:
        context.verify_mode = ssl.CERT_NONE
    if "sslcert" in server.options:
        context.load_cert_chain(server.options["sslcert"], server.options.get("sslkey"), password="")
    return {"ssl": context}


class MysqlDatabase(Remote):
    kind: ClassVar = Mysql
    port: ClassVar = 3306
    options: ClassVar = ("collation",)

    def connect(self, server: Server) -> Connection:
        return Mysql(server)


database = MysqlDatabase
