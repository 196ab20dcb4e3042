"""Excel workbooks."""

from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from itertools import chain, islice
from typing import IO, Any
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.escape import unescape

from flowmill.files.packing import members
from flowmill.files.rows.celltext import shown
from flowmill.files.rows.header import MOST_TITLES, SAMPLE, Header, Record
from flowmill.files.rows.names import Names
from flowmill.files.rows.opened import Opened
from flowmill.files.rows.row import MAX_ROW, TOO_LONG, Fault, Row

MAX_SHARED_MEGABYTES = 200
"""A workbook keeps its distinct texts in one table, which has to be held in memory."""
MOST_BLANK_ROWS = 2**20
"""All that Excel has. A row's number may be any, and each row before it is gone through."""


def read(opened: Opened) -> Iterator[Row]:
    file = opened.random_access()
    with ZipFile(file) as archive:
        parts = members(archive, opened.name, file.seek(0, 2), as_named=True)
    held = sum(part.file_size for name, part in parts.items() if name.count("/") < 2)
    if held > MAX_SHARED_MEGABYTES * 2**20:
        cause = f"this workbook holds more than {MAX_SHARED_MEGABYTES} MB of distinct text"
        raise opened.error("file-too-large", cause, 'save it as "CSV UTF-8"')
    with closing(load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
        sheets = [Sheet(file, each) for each in book.worksheets if each.sheet_state == "visible"]
        if sheet := _chosen(opened, [sheet for sheet in sheets if sheet.sample]):
            yield from sheet.rows(opened)


class Sheet:
    def __init__(self, file: IO[bytes], sheet: Any) -> None:
        self.title: str = sheet.title
        self._file = file
        self._last = sheet.max_row or 0
        sheet.reset_dimensions()  # some programs state them wrongly, which would drop rows
        self._faults: dict[int, Fault] = {}
        self._records = self._read(sheet)
        self.sample = list(islice(self._records, SAMPLE))

    def rows(self, opened: Opened) -> Iterator[Row]:
        header = Header(opened, self.sample)
        opened.columns = list(filter(None, header.names))
        for cells, line, _ in chain(self.sample, self._records):
            opened.progress = line / max(self._last, line + SAMPLE * (line > self._last))
            if line <= header.line or header.is_repeated_by(cells):
                continue
            if fault := TOO_LONG if sum(map(len, cells)) > MAX_ROW else self._faults.pop(line, None):
                yield fault.row(opened.name, line, ",".join(cells))
            else:
                yield Row(header.named(cells), line)

    def _read(self, sheet: Any) -> Iterator[Record]:
        last = 0
        for line, row in enumerate(sheet.iter_rows(), 1):
            if row and "".join(cells := [self._text(cell) for cell in row]).strip():
                yield Record(cells, line, line > last + 1)
                last = line
            elif line - last > MOST_BLANK_ROWS:
                raise ValueError(f"it has more than {MOST_BLANK_ROWS:,} blank rows on end")

    def _text(self, cell: Any) -> str:
        value = cell.value
        if isinstance(value, str):
            return unescape(value) if "_x" in value else value
        if value is not None:
            return shown(value, cell.number_format or "General")
        if cell is not EMPTY_CELL and cell.data_type == "n" and (formula := self._formulas.at(cell.row, cell.column)):
            cause = f"the formula in {cell.coordinate} has never been calculated"
            self._faults[cell.row] = Fault(cause, "open the file in a spreadsheet and save it")
            return formula
        return ""

    @cached_property
    def _formulas(self) -> "Formulas":
        return Formulas(self._file, self.title)


class Formulas:
    """A second reading of a sheet, since openpyxl gives a formula with no result as an empty cell."""

    def __init__(self, file: IO[bytes], title: str) -> None:
        sheet: Any = load_workbook(file, read_only=True, keep_links=False)[title]
        sheet.reset_dimensions()
        self._rows = sheet.iter_rows(values_only=True)
        self._line, self._row = 0, list[Any]()

    def at(self, line: int, column: int) -> str:
        """Lines are asked for in order."""
        while self._line < line:
            self._line, self._row = self._line + 1, next(self._rows)
        formula = self._row[column - 1]
        return str(getattr(formula, "text", formula) or "")


def _chosen(opened: Opened, sheets: list[Sheet]) -> Sheet | None:
    wanted = Names(opened.layout.columns)
    matches = [max(wanted.matches(record.cells) for record in each.sample[: MOST_TITLES + 1]) for each in sheets]
    best = [sheet for sheet, count in zip(sheets, matches, strict=True) if count == max(matches)]
    if len(best) > 1:
        cause = f"the rows could be those of the sheet {best[0].title!r} or of {best[1].title!r}"
        raise opened.error("ambiguous-file", cause, "hide the other sheets, or save each as a file of its own")
    return best[0] if best else None
