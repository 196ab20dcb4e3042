"""CSV and TSV."""

import csv
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

from flowmill.files.rows.columns import Columns, as_text, is_results_header
from flowmill.files.rows.header import Header
from flowmill.files.rows.layout import find_delimiter, head_of, is_spaced, sample_of
from flowmill.files.rows.opened import Opened, fault_in, unfenced, whole_lines, write_joined
from flowmill.files.rows.records import NO_DELIMITER, OPEN_QUOTE, QUOTE_FIX, TangledQuotes, records
from flowmill.files.rows.row import Fault, Lines, Row

USUAL = {"csv": ",", "tsv": "\t"}
DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)'*(?:[\t\r\n]|\s*[=+\-@])")
"""Text that a spreadsheet would run. Apostrophes before it count, so that adding one can be undone."""


def read(opened: Opened) -> Iterator[Row]:
    try:
        yield from _read(opened)
    except TangledQuotes as error:
        cause = "too many quotes are left open, so nothing after this was read"
        raise opened.error("bad-csv", cause, QUOTE_FIX, error.args[0]) from None


def write(stream: BinaryIO, format: str, lines: Lines) -> None:
    columns = Columns(lines)
    writer = csv.writer(_Encoder(), delimiter=USUAL[format])
    rows = (writer.writerow(map(_guarded, cells)) for cells in chain([columns.names], columns.rows()))
    # Without the byte order mark, Excel takes the file for a local code page.
    write_joined(stream, chain(["\ufeff".encode()], rows))


class _Encoder:
    """Makes `writerow` return the row's bytes."""

    def write(self, text: str) -> bytes:
        return text.encode(errors="backslashreplace")


def _guarded(value: Any) -> str:
    if type(value) is str:
        return "'" + value if FORMULA.match(value) else value
    return as_text(value) or ""


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell


def _read(opened: Opened) -> Iterator[Row]:
    lines = whole_lines(unfenced(opened.pieces(newline="")))
    head = head_of(lines)
    if declared := head and DECLARED.fullmatch(head[0]):
        head[0] = "\n"
    delimiter = (
        opened.reading.delimiter or (declared[1] if declared else find_delimiter(opened, head)) or USUAL[opened.format]
    )
    spaced = is_spaced(head, delimiter)
    if not (sample := sample_of(head, delimiter, spaced=spaced)):
        if not any(text.strip(f"{delimiter} \r\n") for text in head):
            return
        raise opened.error("bad-csv", "no row of this file has sound quotes", QUOTE_FIX, 1)
    if opened.reading.header is not False:
        _check_top(opened, head, delimiter, spaced, sample[0].line)
    header = Header(opened, sample)
    _check_top(opened, head, delimiter, spaced, header.line)
    if len(header.cells) == 1:
        delimiter, spaced = NO_DELIMITER, False
    names, width, is_ours = header.names, len(header.names), is_results_header(header.names)
    is_regular = all(names)
    for cells, line, text, fault in records(chain(head, lines), delimiter, width=width, spaced=spaced):
        if line <= header.line:
            continue
        if fault:
            yield fault.row(opened.name, line, text)
        elif (cells and cells[0].strip()) or "".join(cells).strip():
            if header.is_repeated_by(cells):
                continue
            if is_ours:
                cells = [_unguarded(cell) for cell in cells]
            if len(cells) == width and is_regular:
                yield Row(dict(zip(names, cells, strict=False)), line)
            elif "".join(cells[width:]).strip():
                cause = f"this row has {len(cells)} cells, and the table has {width} columns"
                yield Fault(cause, f"put double quotes around a cell that holds {delimiter!r}").row(
                    opened.name, line, text
                )
            else:
                yield Row(header.named(cells), line)


def _check_top(opened: Opened, head: list[str], delimiter: str, spaced: bool, last: int) -> None:
    """A broken header would misname every row, or be taken for a title."""
    for _, line, text, fault in records(iter(head), delimiter, spaced=spaced):
        if line > last:
            return
        if fault is OPEN_QUOTE or (line == last and (fault := fault_in(text))):
            raise opened.error("bad-csv", fault.cause.replace("this row", "the header"), fault.fix, line)
