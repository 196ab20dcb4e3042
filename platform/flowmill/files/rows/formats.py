"""Which module reads or writes a file."""

from collections.abc import Iterator
from contextlib import closing
from importlib import import_module
from types import ModuleType
from typing import BinaryIO

from flowmill.core.problem import FlowmillError, Position, nearest
from flowmill.files.rows.opened import Opened
from flowmill.files.rows.row import Lines, Reading, Row

MODULES = {
    "jsonl": "jsonlines",
    "json": "jsondocument",
    "csv": "delimited",
    "tsv": "delimited",
    "xlsx": "xlsx",
    "parquet": "parquet",
    "text": "text",
}
"""By format. Each has `read(opened)` and, if it is in WRITABLE, `write(stream, format, lines)`."""
WRITABLE = ("jsonl", "json", "csv", "tsv", "parquet")
OTHER_ENDINGS = {"ndjson": "jsonl", "jsonlines": "jsonl", "tab": "tsv", "xlsm": "xlsx", "pq": "parquet"}
OTHER_ENDINGS |= dict.fromkeys(("txt", "md", "markdown", "rst", "html", "htm", "xml", "eml", "srt", "vtt"), "text")


class RowReader:
    """A file's rows, to be gone through once. Raises FlowmillError where the file cannot be read any further."""

    def __init__(self, stream: BinaryIO, name: str, reading: Reading) -> None:
        self._opened = Opened(stream, name, _format(reading.format or _ending(name)), reading)

    @property
    def fraction(self) -> float:
        """Roughly how much has been read, from 0 to 1."""
        return self._opened.fraction

    def __iter__(self) -> Iterator[Row]:
        opened = self._opened
        module = _reader(opened)
        try:
            with closing(opened):
                yield from module.read(opened)
        except Exception as error:
            # Libraries wrap the stream's failures, and each has its own for a damaged file.
            if opened.failure:
                raise opened.failure from None
            if isinstance(error, FlowmillError):
                raise
            cause = f"this cannot be read as {opened.format}: {str(error)[:200] or type(error).__name__}"
            fix = "save or upload it again, with no password; if it is another kind of file, set `format`"
            raise FlowmillError("damaged-file", cause, fix, Position(opened.name)) from error
        opened.progress = 1.0


def read_rows(stream: BinaryIO, name: str, reading: Reading) -> RowReader:
    """Reads nothing until iterated, and leaves `stream` open. An error of the stream passes through unchanged."""
    return RowReader(stream, name, reading)


def check_writable_format(name: str) -> None:
    if _format(_ending(name)) not in WRITABLE:
        fix = f"end the name with .{', .'.join(WRITABLE)}, or with / for a folder"
        raise FlowmillError("unknown-format", f"results cannot be written as {name!r}", fix)


def write_rows(stream: BinaryIO, name: str, lines: Lines) -> None:
    """In the format that `name` ends with. Only calls `stream.write`."""
    from gzip import GzipFile

    check_writable_format(name)
    format = _format(_ending(name))
    if name.lower().endswith(".gz"):
        with GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0) as packed:
            _module(format).write(packed, format, lines)
    else:
        _module(format).write(stream, format, lines)


def _ending(name: str) -> str:
    _, dot, ending = name.rpartition("/")[2].lower().removesuffix(".gz").rpartition(".")
    return ending if dot else ""


def _format(ending: str) -> str:
    return OTHER_ENDINGS.get(ending.lower(), ending.lower())


def _module(format: str) -> ModuleType:
    return import_module(f"{__package__}.{MODULES[format]}")


def _reader(opened: Opened) -> ModuleType:
    if opened.format in MODULES:
        return _module(opened.format)
    if given := opened.reading.format:
        raise opened.error("unknown-format", f"{given!r} is not a format", nearest(given, MODULES))
    cause = (
        f"rows cannot be read from a .{opened.format} file" if opened.format else "the name does not tell the format"
    )
    raise opened.error("unknown-format", cause, f"save it as one of {', '.join(MODULES)}; if it is one, set `format`")
