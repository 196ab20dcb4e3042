"""A connection to PostgreSQL. Results are read through libpq itself, which alone streams any kind of statement."""

import os
import select
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, ClassVar

import psycopg
from psycopg import pq, sql
from psycopg.adapt import PyFormat, Transformer
from psycopg.types.string import TextLoader

from flowmill.connectors.sql.base import Batch
from flowmill.connectors.sql.connection import BATCH_BYTES, FETCH_ROWS, Connection, batched, check_names, failed
from flowmill.connectors.sql.remote import Server
from flowmill.connectors.sql.statements import Statement
from flowmill.connectors.sql.values import json_text, python_rows
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError

_NOWHERE = os.path.join(os.devnull, "none")
_MAY_PASS = ("08", "40", "53", "55P03", "57P")
_AS_TEXT = ["uuid", "inet", "cidr"]
_AS_TEXT += [f"{of}{kind}" for of in ("int4", "int8", "num", "date", "ts", "tstz") for kind in ("range", "multirange")]
_LONG_LIST = 1000


class Postgres(Connection):
    types: ClassVar = {
        "bool": "boolean",
        "int": "bigint",
        "float": "double precision",
        "decimal": "numeric({}, {})",
        "date": "date",
        "time": "time",
        "timestamp": "timestamp",
        "instant": "timestamptz",
        "bytes": "bytea",
        "interval": "interval",
        "json": "jsonb",
        "number": "numeric",
    }
    faults = (psycopg.Error,)

    def __init__(self, server: Server) -> None:
        try:
            self.driver = psycopg.connect(autocommit=True, prepare_threshold=None, **_parameters(server))
        except psycopg.Error as error:
            reason = " ".join(str(error).partition("Multiple connection attempts")[0].split())
            if any(words in reason for words in ("authentication failed", "no password", "does not exist")):
                raise FlowmillError("database-login", reason, "check the URL and `context-variables`") from None
            raise failed(reason, may_pass=True) from None
        self._pg = self.driver.pgconn
        for name in _AS_TEXT:
            self.driver.adapters.register_loader(name, TextLoader)
        # libpq passes PGTZ and PGDATESTYLE on, whatever it is told. Strings must end where `statements` thinks.
        zone = sql.quote(server.options.get("timezone", "UTC"), self.driver)
        self._settings = (
            f"set timezone = {zone}; set datestyle = 'ISO, MDY'; set intervalstyle = postgres;"
            "set standard_conforming_strings = on; set extra_float_digits = 3"
        )

    def adapted(self, value: Any) -> Any:
        if isinstance(value, list | tuple | set):
            kinds = {type(item) for item in value} - {type(None)}
            if kinds == {int, float}:
                return [item if item is None else float(item) for item in value]
            return list(value) if len(kinds) <= 1 and dict not in kinds else json_text(value)
        return json_text(value) if isinstance(value, dict) else value

    def among(self, bind: Callable[[Any], str], items: list[Any], negated: bool) -> str:
        if 0 < len(items) < _LONG_LIST:
            return super().among(bind, items, negated)
        return f"{'<> all' if negated else '= any'}({bind(items)})"

    def begin(self, *, writes: bool) -> None:
        self.driver.execute(f"begin; {self._settings}")

    def run(self, text: str, values: Sequence[Any] = ()) -> Iterator[Batch]:
        codec = Transformer(self.driver)
        dumped = codec.dump_sequence(values, [PyFormat.TEXT] * len(values))
        self._pg.send_query_params(text.encode(), dumped, codec.types)
        if psycopg.capabilities.has_stream_chunked():
            self._pg.set_chunked_rows_mode(FETCH_ROWS)
        else:
            self._pg.set_single_row_mode()
        results = self._results()
        first = next(results)
        if first.status in (pq.ExecStatus.COPY_IN, pq.ExecStatus.COPY_OUT):
            raise FlowmillError("bad-sql", "`copy` has no stdin or stdout here", "use `to`, with a file or a table")
        codec.set_pgresult(first)

        def chunks() -> Iterator[list[Any]]:
            for result in chain([first], results):
                codec.set_pgresult(result, set_loaders=False)
                self.affected = result.command_tuples or 0
                yield codec.load_rows(0, result.ntuples, tuple) if result.ntuples else []

        self.affected = 0
        batches = batched(_names(first), chunks())
        yield from (batch for batch in batches if first.nfields)

    def result(self, statement: Statement, values: Values | None, *, export: bool) -> Iterator[Batch]:
        """An export goes by `copy` if it can, which is several times faster. That takes values only as literals."""
        if export and statement.only_reads and statement.verb != "show":
            from flowmill.connectors.sql.postgresql_arrow import arrow_schema, parsed

            text = self.rendered(statement, values, lambda value: f"({sql.quote(self.adapted(value), self.driver)})")
            self._pg.send_prepare(b"", text.encode())
            list(self._results())
            self._pg.send_describe_prepared(b"")
            [columns] = self._results()
            check_names(names := _names(columns))
            if schema := arrow_schema(names, columns):
                return parsed(self._copied(f"copy ({text}\n) to stdout (format csv)"), schema)
        return super().result(statement, values, export=export)

    def insert(self, table: str, names: list[str], batches: Iterable[Batch]) -> None:
        from flowmill.connectors.sql.postgresql_arrow import as_csv, as_literal

        columns = ", ".join(map(self.syntax.name, names))
        types = self.column_types(table)
        arrays = {index for index, name in enumerate(names) if types.get(name, "").endswith("[]")}
        with self.driver.cursor() as cursor:
            for batch in batches:
                if not arrays and (data := as_csv(batch)) is not None:
                    with cursor.copy(f"copy {table} ({columns}) from stdin (format csv)") as copy:
                        copy.write(data)
                    continue
                with cursor.copy(f"copy {table} ({columns}) from stdin") as copy:
                    for row in python_rows(batch, lambda value: value):
                        copy.write_row([as_literal(value, index in arrays) for index, value in enumerate(row)])

    def column_types(self, table: str) -> dict[str, str]:
        text = (
            "select attname, format_type(coalesce(nullif(typbasetype, 0), atttypid), null) "
            "from pg_attribute join pg_type t on t.oid = atttypid where attrelid = %s::regclass and attnum > 0"
        )
        return dict(self.driver.execute(text, [table]).fetchall())

    def is_missing_table(self, error: Exception) -> bool:
        return isinstance(error, psycopg.errors.UndefinedTable)

    def is_denied(self, error: Exception) -> bool:
        return isinstance(error, psycopg.errors.InsufficientPrivilege)

    def explained(self, error: Exception) -> FlowmillError:
        state = getattr(error, "sqlstate", None)
        may_pass = state.startswith(_MAY_PASS) if state else isinstance(error, psycopg.OperationalError)
        return failed(str(error), may_pass=may_pass)

    def interrupt(self) -> None:
        self.driver.cancel_safe(timeout=3)

    def reset(self, statements: Sequence[Statement]) -> bool:
        try:
            self.driver.execute("discard all")
        except psycopg.Error:  # the work is committed, and must not be reported as failed
            return False
        return True

    def close(self) -> None:
        try:
            if self._pg.transaction_status == pq.TransactionStatus.ACTIVE:
                self.interrupt()  # the server would notice the closing only when it next sends a row
        finally:
            self.driver.close()

    def _wait(self) -> None:
        """Until more has come from the server. libpq's own waiting would hold the interpreter lock."""
        poll = select.poll()
        poll.register(self._pg.socket, select.POLLIN | (select.POLLOUT if self._pg.flush() else 0))
        poll.poll()
        self._pg.consume_input()

    def _next_result(self) -> Any:
        while self._pg.is_busy():
            self._wait()
        result = self._pg.get_result()
        if result and result.status == pq.ExecStatus.FATAL_ERROR:
            error = psycopg.errors.error_from_result(result)
            while self._pg.status == pq.ConnStatus.OK and self._next_result():
                pass
            raise error
        return result

    def _results(self) -> Iterator[Any]:
        return iter(self._next_result, None)

    def _copied(self, text: str) -> Iterator[bytearray]:
        """Blocks of whole rows."""
        self._pg.send_query_params(text.encode(), None)
        self._next_result()
        take, block = self._pg.get_copy_data, bytearray()
        while True:
            size, row = take(1)
            if size > 0:
                block += row
                if len(block) >= BATCH_BYTES:
                    yield block
                    block = bytearray()
            elif size == 0:
                self._wait()
            else:
                break
        list(self._results())
        yield block


def _names(result: Any) -> list[str]:
    return [result.fname(index).decode() for index in range(result.nfields)]


def _parameters(server: Server) -> Values:
    """Every parameter that has a PG* variable is given, and every file in ~, or libpq would use the operator's."""
    options = {name: value for name, value in server.options.items() if name != "timezone"}
    defaults = [each for each in pq.Conninfo.parse(b"") if each.envvar and each.keyword != b"service"]
    verifies = server.sslmode.startswith("verify")
    return {
        **{each.keyword.decode(): (each.compiled or b"").decode() for each in defaults},
        **dict.fromkeys(("passfile", "sslcert", "sslkey", "sslcrl"), _NOWHERE),
        "sslrootcert": "system" if verifies else _NOWHERE,
        "sslcertmode": "allow",
        "ssl_min_protocol_version": "TLSv1.2",
        "min_protocol_version": "3.0",
        "max_protocol_version": "3.0",
        "gssencmode": "disable",
        "require_auth": "!gss,!sspi",  # the operator's Kerberos ticket
        "application_name": "flowmill",
        **options,
        "host": ",".join([server.host] * len(server.addresses)),
        "hostaddr": ",".join(server.addresses),
        "port": server.port,
        "dbname": server.database or server.username,
        "user": server.username,
        "password": server.password,
        "sslmode": server.sslmode,
        "connect_timeout": server.connect_timeout,
        "client_encoding": "UTF8",
    }
