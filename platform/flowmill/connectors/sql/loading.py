"""Writing rows to a table, wholly and once."""

from contextlib import suppress

from flowmill.connectors.sql.base import Load
from flowmill.connectors.sql.columns import Columns
from flowmill.connectors.sql.connection import Connection
from flowmill.connectors.sql.fitting import Fitting
from flowmill.connectors.sql.statements import statements
from flowmill.connectors.sql.values import rows_in
from flowmill.core.ids import derived_id, new_id
from flowmill.core.problem import Conflict, FlowmillError
from flowmill.files.rows.table import Spool

LEDGER = "flowmill_loads"
"""Beside the table. A load notes its key there in its own transaction, so that it can tell that it has happened."""


class Loading:
    """Its methods block."""

    def __init__(self, connection: Connection, load: Load, rows: Spool) -> None:
        self._connection, self._load, self._rows = connection, load, rows
        dotted, schema = connection.syntax.dotted, "".join(load.table.rpartition(".")[:2])
        self._key = derived_id(load.key or new_id(), load.table)
        self._table, self._ledger = dotted(load.table), dotted(schema + LEDGER)
        # Where `create table` commits by itself, a new table is filled under this name and then renamed.
        self._draft = dotted(f"{schema}flowmill_draft_{self._key}")
        self._has_draft = self._has_ledger = False
        self.warning = ""

    def run(self) -> int:
        connection, load = self._connection, self._load
        exists = self._exists(self._table)
        if (count := self._loaded()) is not None:
            if connection.ddl_commits and self._exists(self._draft):
                self._publish()
            return count
        if exists and load.mode == "create":
            fix = "use `mode: append` or `mode: replace`, or another name"
            raise Conflict("table-exists", f"the table {load.table} exists already", fix)
        columns = Columns(self._rows)
        if not exists and not columns.names:
            return 0
        connection.check_loadable(load.table)
        types = connection.column_types(self._table) if exists else {}
        fitting = Fitting(columns.schema.names, types, converts=connection.converts)
        connection.begin(writes=True)
        if not exists:
            self._create(columns)
        elif load.mode == "replace":
            self._delete()
        target = self._draft if self._has_draft else self._table
        connection.insert(target, fitting.names, connection.until_stopped(map(fitting, columns.as_arrow())))
        if self._has_ledger:
            connection.execute(f"insert into {self._ledger} values ('{self._key}', {self._rows.count})")
        connection.commit()
        if self._has_draft:
            self._publish()
        return self._rows.count

    def undo(self) -> None:
        """After a failure. Closing the connection undoes the rest."""
        if self._has_draft:
            with suppress(*self._connection.faults):
                self._connection.execute("rollback")
                if self._exists(self._draft) and self._has_ledger:
                    self._connection.execute(f"delete from {self._ledger} where load_key = '{self._key}'")
                self._connection.execute(f"drop table if exists {self._draft}")

    def _exists(self, table: str) -> bool:
        try:
            self._connection.execute(f"select 1 from {table} where 1 = 0")
        except self._connection.faults as error:
            if self._connection.is_missing_table(error):
                return False
            if not self._connection.is_denied(error):  # a login may be allowed to insert and not to read
                raise
        return True

    def _loaded(self) -> int | None:
        """How many rows an earlier attempt committed."""
        connection, load = self._connection, self._load
        if not load.key or (load.mode == "replace" and load.where is None):
            return None
        if not self._exists(self._ledger):
            with suppress(*connection.faults):  # another load may be making it too
                connection.execute(f"create table {self._ledger} (load_key varchar(64) primary key, row_count bigint)")
        try:
            found = list(connection.run(f"select row_count from {self._ledger} where load_key = '{self._key}'"))
        except connection.faults as error:
            if not (connection.is_missing_table(error) or connection.is_denied(error)):
                raise
            self.warning = (
                f"this login may not use the table {LEDGER}, so a crash could repeat a load into {load.table}"
            )
            return None
        self._has_ledger = True
        return next((int(row["row_count"]) for batch in found for row in rows_in(batch)), None)

    def _create(self, columns: Columns) -> None:
        connection = self._connection
        pairs = zip(columns.schema.names, columns.types(connection.types), strict=True)
        definition = ", ".join(f"{connection.syntax.name(name)} {kind}" for name, kind in pairs)
        if not connection.ddl_commits:
            return connection.execute(f"create table {self._table} ({definition})")
        self._has_draft = True
        connection.execute(f"drop table if exists {self._draft}")
        connection.execute(f"create table {self._draft} ({definition})")
        connection.begin(writes=True)
        return None

    def _publish(self) -> None:
        self._has_draft = True
        self._connection.execute(f"rename table {self._draft} to {self._table}")

    def _delete(self) -> None:
        connection, where = self._connection, self._load.where
        if where is None:
            return connection.execute(f"delete from {self._table}")
        condition, *others = statements(where, connection.syntax)
        if others:
            raise FlowmillError("bad-sql", "`where` holds more than one statement", "write one condition")
        text, values = connection.bound(condition, self._load.values or {})
        return connection.execute(f"delete from {self._table} where {text}", values)
