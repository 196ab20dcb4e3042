"""CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, BinaryIO

from flowmill.files.rows.columns import Columns, as_text, is_results_header
from flowmill.files.rows.header import MOST_TITLES, SAMPLE, Header, Record
from flowmill.files.rows.names import Names
from flowmill.files.rows.opened import Opened, fault_in, whole_lines, write_joined
from flowmill.files.rows.records import NO_DELIMITER, OPEN_QUOTE, QUOTE_FIX, TangledQuotes, records
from flowmill.files.rows.row import Fault, Lines, Row

USUAL = {"csv": ",", "tsv": "\t"}
DELIMITERS = ",;\t|"
SAMPLE_SIZE = 2**18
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
    lines = whole_lines(opened.pieces(newline=""))
    head = _head(lines)
    if declared := head and DECLARED.fullmatch(head[0]):
        head[0] = "\n"
    delimiter = opened.reading.delimiter or (declared[1] if declared else _delimiter(opened, head))
    spaced = _is_spaced(head, delimiter)
    if not (sample := _sample(head, delimiter, spaced=spaced)):
        if not any(text.strip(f"{delimiter} \r\n") for text in head):
            return
        raise opened.error("bad-csv", "no row of this file has sound quotes", QUOTE_FIX, 1)
    header = Header(opened, sample)
    _check_top(opened, head, delimiter, header, spaced)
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


def _head(lines: Iterator[str]) -> list[str]:
    """Enough lines to tell the layout by."""
    head, size, filled, quotes = [], 0, 0, 0
    for text in lines:
        head.append(text)
        quotes += text.count('"')
        if text.strip(f"{DELIMITERS} \r\n"):
            size += len(text)
            filled += quotes % 2 == 0
        if filled >= SAMPLE or (size >= SAMPLE_SIZE and len(head) > 2):
            break
    return head


def _sample(head: list[str], delimiter: str, *, spaced: bool = False) -> list[Record]:
    sample: list[Record] = []
    follows_blank = False
    with suppress(TangledQuotes):
        for cells, line, _, fault in islice(records(iter(head), delimiter, spaced=spaced), len(head)):
            if not (is_blank := not "".join(cells).strip()) and fault is not OPEN_QUOTE:
                sample.append(Record(cells, line, follows_blank))
            follows_blank = is_blank
    return sample[:SAMPLE]


def _check_top(opened: Opened, head: list[str], delimiter: str, header: Header, spaced: bool) -> None:
    """A broken header would misname every row, or be taken for a title."""
    for _, line, text, fault in records(iter(head), delimiter, spaced=spaced):
        if line > header.line:
            return
        if fault is OPEN_QUOTE or (line == header.line and (fault := fault_in(text))):
            raise opened.error("bad-csv", fault.cause.replace("this row", "the header"), fault.fix, line)


def _delimiter(opened: Opened, head: list[str]) -> str:
    """The one that reveals the most wanted names, else splits the most rows, else splits them most evenly."""
    wanted, text = Names(opened.reading.columns), "".join(head)
    scores = {}
    for delimiter in (each for each in DELIMITERS if each in text):
        sample = _sample(head, delimiter, spaced=_is_spaced(head, delimiter))
        if widths := Counter(len(record.cells) for record in sample if len(record.cells) > 1):
            matches = max(wanted.matches(record.cells) for record in sample[: MOST_TITLES + 1])
            scores[delimiter] = (matches, widths.total(), max(widths.values()), delimiter == "\t")
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and all(len(_sample(head, delimiter)[0].cells) > 1 for delimiter in best):
        cause = f"the cells could be separated by {best[0]!r} or by {best[1]!r}"
        raise opened.error("ambiguous-file", cause, f"add a first line such as `sep={best[1]}`, or set `delimiter`", 1)
    return best[0] if best else USUAL[opened.format]


def _is_spaced(head: list[str], delimiter: str) -> bool:
    """Whether a space follows every delimiter, in the header too, and so is no part of the cells."""
    unquoted = "".join("".join(head).replace('""', "x").split('"')[::2])
    found = re.findall(rf"{re.escape(delimiter)}([^\r\n])", unquoted)
    return bool(found) and set(found) == {" "} and delimiter != " "
