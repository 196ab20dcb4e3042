"""CSV and TSV."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from typing import IO, NamedTuple

from flowmill.core.problem import FlowmillError
from flowmill.files.rows.cells import USUAL, Delimited, unguarded, unguarded_if_quoted
from flowmill.files.rows.columns import is_results_header
from flowmill.files.rows.header import Header
from flowmill.files.rows.layout import find_delimiter, head_of, is_spaced, sample_of
from flowmill.files.rows.names import Names
from flowmill.files.rows.opened import Opened, fault_in, unfenced, whole_lines
from flowmill.files.rows.output import to_new_line, write_text
from flowmill.files.rows.records import NO_DELIMITER, OPEN_QUOTE, QUOTE_FIX, TangledQuotes, records
from flowmill.files.rows.row import NOT_UTF8, Fault, Layout, Row
from flowmill.files.rows.table import Table

DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


class Top(NamedTuple):
    """What the first lines tell."""

    header: Header
    delimiter: str
    spaced: bool
    lines: Iterator[str]
    """All of them, from the first."""


def read(opened: Opened) -> Iterator[Row]:
    try:
        yield from _read(opened)
    except TangledQuotes as error:
        cause = "too many quotes are left open, so nothing after this was read"
        raise opened.error("bad-csv", cause, QUOTE_FIX, error.args[0]) from None


def write(stream: IO[bytes], layout: Layout, table: Table) -> None:
    if table.names:
        text = Delimited(layout, table.names)
        header = [] if layout.header is False else [text.header()]
        write_text(stream, layout, chain(header, map(text.of, table.batches())))


def append(file: IO[bytes], name: str, layout: Layout, table: Table) -> None:
    """Under the file's own header, with its delimiter and line ends."""
    start = file.readline(2**20)
    with closing(Opened(file, name, layout.format or "csv", layout._replace(columns=frozenset(table.names)))) as opened:
        top = _top(opened)
    if top is None:
        file.truncate(file.seek(0))
        return write(file, layout, table)
    names = table.names if layout.header is False else Names(frozenset(table.names)).meant(_restored(top.header.names))
    if new := [each for each in table.names if each not in names]:
        cause = f"{name} has no column {new[0]!r}, which the new rows have"
        raise FlowmillError("cannot-append", cause, "leave it out, add it to the header, or write a new file")
    line_end = layout.line_end or ("\r\n" if b"\r" in start else "\n")
    layout = layout._replace(delimiter=top.delimiter, line_end=line_end)
    to_new_line(file, layout)
    return write_text(file, layout, map(Delimited(layout, names).of, table.batches()), goes_on=True)


def _restored(cells: list[str]) -> list[str]:
    return [unguarded(cell) for cell in cells]


def _swap(quote: str) -> dict[int, str]:
    """Another quote trades places with the usual one while the text is cut."""
    return {} if quote == '"' else {ord(quote): '"', ord('"'): quote}


def _top(opened: Opened) -> Top | None:
    """None if the file is blank."""
    lines = whole_lines(unfenced(opened.pieces(newline="")))
    if opened.layout.skip:
        lines = chain(("\n" for _ in islice(lines, opened.layout.skip)), lines)
    if swap := _swap(opened.layout.quote):
        lines = (line.translate(swap) for line in lines)
    head = head_of(opened, lines)
    if head and fault_in(head[0]) is NOT_UTF8:
        cause = f"the {'first row' if opened.layout.header is False else 'header'} is not UTF-8"
        raise opened.error("file-not-utf8", cause, f"{NOT_UTF8.fix}; if it is xlsx or parquet, set `format`", 1)
    if declared := head and DECLARED.fullmatch(head[0]):
        head[0] = "\n"
    delimiter = (
        opened.layout.delimiter or (declared[1] if declared else find_delimiter(opened, head)) or USUAL[opened.format]
    )
    spaced = is_spaced(head, delimiter)
    if not (sample := sample_of(head, delimiter, spaced=spaced)):
        if not any(text.strip(f"{delimiter} \r\n") for text in head):
            return None
        raise opened.error("bad-csv", "no row of this file has sound quotes", QUOTE_FIX, 1)
    if opened.layout.header is not False:
        _check_top(opened, head, delimiter, spaced, sample[0].line)
    header = Header(opened, sample)
    _check_top(opened, head, delimiter, spaced, header.line)
    return Top(header, delimiter, spaced, chain(head, lines))


def _read(opened: Opened) -> Iterator[Row]:
    if not (top := _top(opened)):
        return
    header, delimiter, spaced, lines = top
    if len(header.cells) == 1:
        delimiter, spaced = NO_DELIMITER, False
    if swap := _swap(opened.layout.quote):
        header.names = [name.translate(swap) for name in header.names]
    guard = is_results_header(header.names) or opened.layout.guard
    if guard is not False:
        header.names = _restored(header.names)
    opened.columns = list(filter(None, header.names)) if header.line else []
    names, width = header.names, len(header.names)
    is_regular = all(names)
    for cells, line, text, fault in records(lines, delimiter, width=width, spaced=spaced):
        if line <= header.line:
            continue
        if fault:
            yield fault.row(opened.name, line, text)
        elif (cells and cells[0].strip()) or "".join(cells).strip():
            if header.is_repeated_by(cells):
                continue
            if swap:
                cells = [cell.translate(swap) for cell in cells]
            if guard is not False and (swap or "'" in text):
                cells = _restored(cells) if guard or swap else [unguarded_if_quoted(cell, text) for cell in cells]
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
