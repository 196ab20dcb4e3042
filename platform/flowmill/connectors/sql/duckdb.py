"""DuckDB. It has no access to files or the network, but for the files that `duckdb_files` has allowed."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

from flowmill.connectors.sql.base import Batch, Query
from flowmill.connectors.sql.connection import BATCH_ROWS, Connection, check_names, check_options, failed, is_on
from flowmill.connectors.sql.duckdb_files import Reach, with_files
from flowmill.connectors.sql.local import MEMORY, LocalFile, local_file
from flowmill.connectors.sql.pool import Recipe
from flowmill.connectors.sql.statements import CHANGES, Statement
from flowmill.connectors.sql.threaded import Threaded
from flowmill.connectors.sql.values import with_json
from flowmill.core.codec import Values
from flowmill.core.extras import extra
from flowmill.core.problem import FlowmillError

_OPTIONS = ("threads", "memory_limit", "timezone", "read_only")
_CLOSED = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,  # or a table's name could read our own variables
}


class Duck(Connection):
    types: ClassVar = {
        "bool": "boolean",
        "int": "bigint",
        "float": "double",
        "decimal": "decimal({}, {})",
        "bytes": "blob",
        "date": "date",
        "time": "time",
        "timestamp": "timestamp",
        "instant": "timestamptz",
        "interval": "interval",
        "json": "json",
    }

    def __init__(self, file: LocalFile | None, options: Values, reach: Reach) -> None:
        with extra("duckdb"):
            import duckdb
        import pyarrow as pa

        self.faults = (duckdb.Error, pa.ArrowException, OSError)
        self._file, self._spill = file, TemporaryDirectory(prefix="flowmill-duckdb-")
        self._read_only = file is not None and (not file.is_writable or is_on(options.get("read_only")))
        config: Values = {name: str(options[name]) for name in ("threads", "memory_limit") if name in options}
        config |= {**_CLOSED, "temp_directory": self._spill.name}
        try:
            self.driver = duckdb.connect(str(file.path) if file else MEMORY, self._read_only, config)
            self.driver.execute("set timezone = ?", [options.get("timezone", "UTC")])
            self.driver.execute("set allowed_paths = ?::varchar[]", [list(reach.files)])
            self.driver.execute("set allowed_directories = ?::varchar[]", [[str(reach.folder)] if reach.folder else []])
            self.driver.execute("set enable_progress_bar = false; set enable_external_access = false")
            self.driver.execute("set lock_configuration = true")
        except duckdb.Error as error:
            self._spill.cleanup()
            raise failed(f"the database cannot be opened: {error}", may_pass="lock" in str(error)) from None

    def adapted(self, value: Any) -> Any:
        return list(value) if isinstance(value, set) else value

    def run(self, text: str, values: Sequence[Any] = ()) -> Iterator[Batch]:
        import pyarrow as pa

        if (result := self.driver.sql(text, params=values or None)) is None:
            return
        check_names(result.columns)
        parsed = [index for index, kind in enumerate(result.types) if str(kind) == "JSON"]
        reader, self.affected = result.to_arrow_reader(BATCH_ROWS), 0
        for batch in reader:
            self.affected += len(batch)
            yield with_json(batch, parsed)
        if not self.affected:
            yield pa.RecordBatch.from_pylist([], reader.schema)

    def execute(self, text: str, values: Sequence[Any] = ()) -> None:
        result = self.driver.execute(text, values)
        is_count = [column[0] for column in result.description or ()] == ["Count"]
        self.affected = sum(row[0] for row in result.fetchall()) if is_count else 0

    def result(self, statement: Statement, values: Values | None, *, export: bool) -> Iterator[Batch]:
        if statement.verb in CHANGES and not statement.gives_rows:  # `run` would not tell how many rows changed
            self.execute(*self.bound(statement, values))
            return iter(())
        return super().result(statement, values, export=export)

    def insert(self, table: str, names: list[str], batches: Iterable[Batch]) -> None:
        for batch in batches:
            self.driver.register("flowmill_rows", batch.rename_columns([f"c{n}" for n in range(len(names))]))
            self.execute(f"insert into {table} ({', '.join(map(self.syntax.name, names))}) from flowmill_rows")
            self.driver.unregister("flowmill_rows")

    def is_missing_table(self, error: Exception) -> bool:
        return type(error).__name__ == "CatalogException"

    def explained(self, error: Exception) -> FlowmillError:
        if "Permission Error" in str(error) or "extension" in str(error).partition("\n")[0]:
            fix = "read a project file as `from 'data/a.csv'`, fetch others with `file` or `http`, and write with `to`"
            cause = f"DuckDB may not reach other files, the network or extensions: {str(error).splitlines()[0]}"
            return FlowmillError("sql-refused", cause, fix)
        return failed(str(error))

    def reset(self, statements: Sequence[Statement]) -> bool:
        if self._file and not self._read_only and not (statements and all(each.only_reads for each in statements)):
            with suppress(*self.faults):
                self.execute("checkpoint")  # the next task may copy the file, which must then hold everything
        return True

    def close(self) -> None:
        self.driver.close()
        self._spill.cleanup()


class DuckDatabase(Threaded):
    kind: ClassVar = Duck
    _reach = Reach()

    async def prepared(self, script: Sequence[Statement], query: Query) -> Sequence[Statement]:
        script, self._reach = await with_files(script, query, self.context)
        return script

    async def recipe(self, *, writes: bool) -> Recipe:
        options, reach = self.address.options, self._reach
        check_options(options, _OPTIONS)
        file = await asyncio.to_thread(local_file, self.address, self.context, writes=writes)
        # Connections to one file share their settings, so they take turns. While one is open, other programs are
        # locked out, so it is kept only long enough for the next item of a loop.
        place, variant = ("duckdb", file and file.path), (file, reach, repr(options))
        return Recipe(lambda: Duck(file, options, reach), place, variant, limit=1 if file else 4, idle=0.1)


database = DuckDatabase
