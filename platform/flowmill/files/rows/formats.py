"""Which module reads or writes a file."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from types import ModuleType
from typing import IO, TYPE_CHECKING, Any, TypeVar

from flowmill.core.problem import FlowmillError, Position, nearest
from flowmill.files.packing import BLOCK, bare, compression_of, members, packed, unpacking
from flowmill.files.rows.opened import Opened
from flowmill.files.rows.output import Sink
from flowmill.files.rows.row import BATCH_BYTES, BATCH_CELLS, BATCH_ROWS, Batch, Layout, Lines, Row, no_rows

if TYPE_CHECKING:
    from flowmill.files.rows.table import Table

T = TypeVar("T")

MODULES = {
    "jsonl": "jsonlines",
    "json": "jsondocument",
    "csv": "delimited",
    "tsv": "delimited",
    "xlsx": "xlsx",
    "parquet": "parquet",
    "avro": "avro",
    "ion": "ion",
    "xml": "elements",
    "lines": "lines",
    "text": "text",
}
"""By format. Each has `read(opened)` and, if it is in WRITABLE, `write` and `append`."""
WRITABLE = ("jsonl", "json", "csv", "tsv", "parquet", "avro", "ion", "xml", "lines")
FOR_RESULTS = ("jsonl", "json", "csv", "tsv", "parquet", "avro", "ion")
OTHER_ENDINGS = {"ndjson": "jsonl", "jsonlines": "jsonl", "tab": "tsv", "xlsm": "xlsx", "pq": "parquet"}
OTHER_ENDINGS |= dict.fromkeys(("txt", "md", "markdown", "rst", "html", "htm", "eml", "srt", "vtt"), "text")


class RowReader:
    """A file's rows, to be gone through once. Raises FlowmillError where the file cannot be read any further."""

    def __init__(self, stream: IO[bytes], name: str, layout: Layout, by_name: dict[str, str]) -> None:
        """`by_name` holds formats that stand in for the one that a name tells."""
        self._layout, self._by_name = layout, by_name
        self._opened = self._open(stream, name)

    @property
    def fraction(self) -> float:
        """Roughly how much has been read, from 0 to 1."""
        return self._opened.fraction

    def __iter__(self) -> Iterator[Row]:
        return self.through(lambda module, opened: module.read(opened))

    def through(self, read: Callable[[ModuleType, Opened], Iterator[T]]) -> Iterator[T]:
        """What `read` finds in the file or, in a zip, in each of its files."""
        opened = self._opened
        if compression_of(opened.name, self._layout.compression) != "zip":
            yield from _read(opened, read)
            return
        from zipfile import ZipFile

        with closing(opened), _explained(opened, "zip"), ZipFile(file := opened.random_access()) as archive:
            found = members(archive, opened.name, file.seek(0, 2))
            for number, name in enumerate(sorted(found), 1):
                with archive.open(found[name]) as member:
                    yield from _read(self._open(member, f"{opened.name}/{name}", in_order=True), read)
                opened.progress = number / len(found)

    def _open(self, stream: IO[bytes], name: str, *, in_order: bool = False) -> Opened:
        named, given = _format(_ending(name)), self._layout.format
        format = _format(given) if given else self._by_name.get(named, named)
        return Opened(stream, name, format, self._layout, in_order=in_order)


def read_rows(stream: IO[bytes], name: str, layout: Layout) -> RowReader:
    """Reads nothing until iterated, and leaves `stream` open. An error of the stream passes through unchanged.

    As a batch takes them: unless `format` says otherwise, an XML file is one document of text.
    """
    return RowReader(stream, name, layout, {"xml": "text"})


def batches_in(stream: IO[bytes], name: str, layout: Layout) -> Iterator[Batch]:
    """As `write_table` writes them: XML has elements, and text has lines."""
    layout = layout._replace(format=_as_rows(layout.format))
    return RowReader(stream, name, checked(layout), {"text": "lines"}).through(_batches)


def format_of(name: str) -> str | None:
    """The one that a name tells, if any."""
    return told if (told := _format(_ending(name))) in MODULES else None


def is_format(name: object) -> bool:
    return isinstance(name, str) and _format(name) in MODULES


def checked(layout: Layout) -> Layout:
    """Raises FlowmillError for an option that cannot be used."""
    for key, mark in (("delimiter", layout.delimiter), ("quote", layout.quote)):
        if mark is not None and (len(mark) != 1 or mark in "\r\n" or layout.delimiter == layout.quote):
            fix = 'give one character of its own; for a tab, write "\\t" in double quotes'
            raise FlowmillError("bad-value", f"{mark[:20]!r} cannot be the `{key}`", fix)
    if layout.skip < 0:
        raise FlowmillError("bad-value", "`skip` is below 0", "give a number of lines")
    try:
        "a".encode(layout.charset or "utf-8")
    except (LookupError, ValueError):
        fix = "use a name such as utf-8, utf-16, cp1252 or latin-1"
        raise FlowmillError("bad-value", f"{layout.charset!r} is not a charset", fix) from None
    return layout


def for_writing(name: str, layout: Layout) -> Layout:
    """With the format and compression settled."""
    format = _as_rows(_format(layout.format) if layout.format else format_of(name))
    if format not in WRITABLE:
        known = [each.replace("lines", "text") for each in WRITABLE]
        cause = f"rows cannot be written as {format}" if format else f"the name {name[-100:]!r} tells no format"
        raise FlowmillError("unknown-format", cause, f"end the name with one of {', '.join(known)}, or set `format`")
    return checked(layout._replace(format=format, compression=compression_of(name, layout.compression)))


def write_table(stream: IO[bytes], layout: Layout, table: "Table") -> None:
    """Unpacked. `layout` is from `for_writing`. Only calls `stream.write`."""
    _module(layout.format or "").write(stream, layout, table)


def append_table(file: IO[bytes], name: str, layout: Layout, table: "Table") -> None:
    """`file` is an unpacked copy that is not empty, and may be left spoilt by an error."""
    _module(layout.format or "").append(file, name, layout, table)


def unpack(stream: IO[bytes], name: str, layout: Layout, target: IO[bytes]) -> None:
    """Copy the content of a plain or gzipped file, or of a zip of one file."""
    if layout.compression == "none":
        return shutil.copyfileobj(stream, target, BLOCK)
    with closing(Opened(stream, name, "", layout)) as opened, unpacking(name):
        if layout.compression != "zip":
            return shutil.copyfileobj(opened.unpacked(), target, BLOCK)
        from zipfile import ZipFile

        with ZipFile(file := opened.random_access()) as archive:
            found = members(archive, name, file.seek(0, 2))
            if len(found) != 1:
                fix = "copy it to a folder with `compression: none`, and name one of them"
                raise FlowmillError("ambiguous-file", f"{name} holds {len(found)} files, not one", fix)
            with archive.open(found.popitem()[1]) as member:
                return shutil.copyfileobj(member, target, BLOCK)


def check_writable_format(name: str) -> None:
    if format_of(name) not in FOR_RESULTS:
        fix = f"end the name with .{', .'.join(FOR_RESULTS)}, or with / for a folder"
        raise FlowmillError("unknown-format", f"results cannot be written as {name!r}", fix)


def write_results(stream: IO[bytes], name: str, lines: Lines) -> None:
    """A batch's results, in the format that `name` ends with. Only calls `stream.write`."""
    from flowmill.files.rows.columns import Columns, Results

    check_writable_format(name)
    # Without the byte order mark, Excel takes the file for a local code page.
    layout = for_writing(name, Layout(charset="utf-8-sig"))
    sink: Any = Sink(stream)
    with packed(sink, layout.compression, name) as inner:
        if layout.format in ("jsonl", "json"):
            _module(layout.format).write_lines(inner, lines())
        else:
            write_table(inner, layout, Results(lines) if layout.format == "ion" else Columns(lines))


def _read(opened: Opened, read: Callable[[ModuleType, Opened], Iterator[T]]) -> Iterator[T]:
    module = _reader(opened)
    with _explained(opened, opened.format), closing(opened):
        yield from read(module, opened)
    opened.progress = 1.0


@contextmanager
def _explained(opened: Opened, format: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Libraries wrap the stream's failures, and each has its own for a damaged file.
        if opened.failure:
            raise opened.failure from None
        if isinstance(error, FlowmillError):
            raise
        cause = f"this cannot be read as {format}: {str(error)[:200] or type(error).__name__}"
        fix = "save or upload it again, with no password; if it is another kind of file, set `format`"
        raise FlowmillError("damaged-file", cause, fix, Position(opened.name)) from error


def _batches(module: ModuleType, opened: Opened) -> Iterator[Batch]:
    if hasattr(module, "batches"):
        yield from module.batches(opened)
        return
    batch, start, row = [], 0, None
    for row in module.read(opened):
        if row.error:
            raise FlowmillError("bad-row", row.error)
        batch.append(row.value)
        is_full = len(batch) == BATCH_ROWS or len(batch) * len(opened.columns) > BATCH_CELLS
        if is_full or opened.taken - start > BATCH_BYTES:
            yield batch
            batch, start = [], opened.taken
    if batch:
        yield batch
    elif row is None and opened.columns:
        yield no_rows(opened.columns)


def _as_rows(format: str | None) -> str | None:
    return "lines" if format == "text" else format


def _ending(name: str) -> str:
    _, dot, ending = bare(name.rpartition("/")[2]).rpartition(".")
    return ending if dot else ""


def _format(ending: str) -> str:
    return OTHER_ENDINGS.get(ending.lower(), ending.lower())


def _module(format: str) -> ModuleType:
    return import_module(f"{__package__}.{MODULES[format]}")


def _reader(opened: Opened) -> ModuleType:
    if opened.format in MODULES:
        return _module(opened.format)
    if given := opened.layout.format:
        raise opened.error("unknown-format", f"{given!r} is not a format", nearest(given, MODULES))
    cause = (
        f"rows cannot be read from a .{opened.format} file" if opened.format else "the name does not tell the format"
    )
    raise opened.error("unknown-format", cause, f"save it as one of {', '.join(MODULES)}; if it is one, set `format`")
