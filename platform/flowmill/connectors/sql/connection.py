"""What the databases with a blocking driver have in common."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from flowmill.connectors.sql.base import Batch
from flowmill.connectors.sql.statements import Statement, Syntax, rendered
from flowmill.connectors.sql.values import named, rows_in
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Unavailable, nearest

T = TypeVar("T")
FETCH_ROWS = 100
BATCH_ROWS = 5000
BATCH_BYTES = 2**23


class Connection:
    """One open connection, outside any transaction. All methods block, and only `interrupt` is for other threads."""

    syntax: ClassVar = Syntax()
    types: ClassVar[Mapping[str, str]]
    """The column type for each kind in `columns.py`."""
    ddl_commits: ClassVar = False
    converts: ClassVar = True
    """Whether a value is changed to its column's type, even if it is not the same then."""
    no_rows: ClassVar = "select null where 1 = 0"
    faults: tuple[type[Exception], ...]
    """What the driver raises."""
    driver: Any
    affected = 0
    """How many rows the last statement changed."""
    is_stopped = False
    """Set from another thread, when its work has been cancelled."""

    def marker(self, number: int) -> str:
        return f"${number}"

    def adapted(self, value: Any) -> Any:
        """A value as the driver takes it."""
        return value

    def run(self, text: str, values: Sequence[Any] = ()) -> Iterator[Batch]:
        raise NotImplementedError

    def insert(self, table: str, names: list[str], batches: Iterable[Batch]) -> None:
        """`table` is quoted. Each batch has the columns `names`, and is Arrow's."""
        raise NotImplementedError

    def column_types(self, table: str) -> dict[str, str]:
        """By name, for a quoted table that exists."""
        rows = [[*row.values()] for batch in self.run(f"describe {table}") for row in rows_in(batch)]
        return {name: kind for name, kind, *_ in rows}

    def is_missing_table(self, error: Exception) -> bool:
        raise NotImplementedError

    def is_denied(self, error: Exception) -> bool:
        return False

    def explained(self, error: Exception) -> FlowmillError:
        return failed(str(error))

    def interrupt(self) -> None:
        self.driver.interrupt()

    def begin(self, *, writes: bool) -> None:
        self.execute("begin")

    def commit(self) -> None:
        """Does nothing outside a transaction."""
        self.driver.commit()

    def check_loadable(self, table: str) -> None:
        """Refuse a table whose changes could not be undone."""

    def reset(self, statements: Sequence[Statement]) -> bool:
        """Make it ready for another run after these queries and changes, or say that it cannot be."""
        return True

    def close(self) -> None:
        """Undoes what is not committed."""
        self.driver.close()

    def until_stopped(self, steps: Iterable[T]) -> Iterator[T]:
        """For work in many short statements, which an interrupt may always miss."""
        for step in steps:
            yield step
            if self.is_stopped:
                raise failed("the query was stopped")

    def execute(self, text: str, values: Sequence[Any] = ()) -> None:
        for _ in self.run(text, values):
            pass

    def result(self, statement: Statement, values: Values | None, *, export: bool) -> Iterator[Batch]:
        return self.run(*self.bound(statement, values))

    def bound(self, statement: Statement, values: Values | None) -> tuple[str, list[Any]]:
        found: list[Any] = []

        def bind(value: Any) -> str:
            found.append(self.adapted(value))
            return self.marker(len(found))

        return self.rendered(statement, values, bind), found

    def rendered(self, statement: Statement, values: Values | None, bind: Callable[[Any], str]) -> str:
        return rendered(statement.tokens, values, self.syntax, bind, lambda *given: self.among(bind, *given))

    def among(self, bind: Callable[[Any], str], items: list[Any], negated: bool) -> str:
        return f"{'not ' * negated}in ({', '.join(map(bind, items)) or self.no_rows})"


def failed(reason: str, *, may_pass: bool = False) -> FlowmillError:
    if may_pass:
        return Unavailable("database-unavailable", reason.strip()[:2000], "check the database, then try again")
    return FlowmillError("sql-failed", reason.strip()[:2000])


def check_options(options: Values, known: Iterable[str]) -> None:
    """Only listed options reach a driver: others would name files of this machine, or another host."""
    for name in options.keys() - set(known):
        raise FlowmillError("bad-option", f"{name!r} is not an option of this database", nearest(name, known))


def is_on(value: Any) -> bool:
    """An option may come from a URL, as text."""
    return str(value).lower() in ("true", "1", "yes", "on")


def check_names(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        doubled = next(name for name in names if names.count(name) > 1)
        raise FlowmillError("doubled-column", f"two columns are named {doubled!r}", "rename one with `as`")


def batched(names: Sequence[str], chunks: Iterable[Sequence[Sequence[Any]]]) -> Iterator[Batch]:
    """Small lists of rows, gathered. No rows at all give one `NoRows`."""
    rows: list[Values] = []
    size, is_empty = 0, True
    for chunk in filter(None, chunks):
        rows += named(names, chunk)
        size += len(chunk) * weight(chunk[-1])
        if len(rows) >= BATCH_ROWS or size >= BATCH_BYTES:
            check_names(names)
            yield rows
            rows, size, is_empty = [], 0, False
    if rows or is_empty:
        check_names(names)
        yield rows or NoRows(names)


class NoRows(list[Values]):
    """An empty batch that knows its columns."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names


def weight(value: Any) -> int:
    """About how many bytes it takes when stored."""
    if isinstance(value, str | bytes):
        return len(value) + 2
    if isinstance(value, dict):
        return sum(map(weight, value)) + sum(map(weight, value.values()))
    return sum(map(weight, value)) + 2 if isinstance(value, list | tuple) else 8
