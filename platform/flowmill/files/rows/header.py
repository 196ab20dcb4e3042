"""Finding the header among a table's first rows, and naming cells by it."""

import re
from functools import cached_property
from typing import NamedTuple

from flowmill.files.rows.names import Names
from flowmill.files.rows.opened import Opened
from flowmill.files.rows.row import MOST_CELLS

SAMPLE = 100
"""Rows that are looked at before the first is given."""
MOST_TITLES = 20
NUMERIC = re.compile(r"\s*[-+$€£]?\d[\d.,:/ TZ+-]*%?\s*")


class Record(NamedTuple):
    """A row that is not blank."""

    cells: list[str]
    line: int
    follows_blank: bool

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def extent(self) -> int:
        return max(column for column, cell in enumerate(self.cells, 1) if cell.strip())


class Header:
    def __init__(self, opened: Opened, sample: list[Record]) -> None:
        """`sample` is not empty."""
        self.cells: list[str] = []
        self.line = 0
        """Rows start after it."""
        if opened.layout.header is False:
            self.names = [unnamed(column) for column in range(_width(opened, max(each.extent for each in sample)))]
            return
        wanted = Names(opened.layout.columns)
        found = 0 if opened.layout.header else _find(opened, sample, wanted)
        self.cells, self.line, _ = sample[found]
        # Under empty names at the end, a value in a few rows only has slipped there.
        extents = sorted(record.extent for record in sample[found:])
        width = _width(opened, min(max(sample[found].extent, extents[len(extents) // 2]), len(self.cells)))
        names = wanted.meant([" ".join(cell.split()) for cell in self.cells[:width]])
        if doubled := wanted.doubled(names):
            raise opened.error("ambiguous-file", f"two columns are named {doubled!r}", "rename one", self.line)
        self.names = _distinct(names)
        """Empty for a column with no name."""

    @cached_property
    def _taken(self) -> set[str]:
        return set(self.names)

    def named(self, cells: list[str]) -> dict[str, str]:
        """A column with no name is only in the rows that fill it."""
        padded = cells + [""] * (len(self.names) - len(cells))
        row = {}
        for column, cell in enumerate(padded):
            if name := self.names[column] if column < len(self.names) else "":
                row[name] = cell
            elif cell.strip():
                name = unnamed(column)
                while name in self._taken:
                    name += "_"
                row[name] = cell
        return row

    def is_repeated_by(self, cells: list[str]) -> bool:
        """As where files were joined, each with its byte order mark. In one column, it could be a value."""
        if cells[0].startswith("\ufeff"):
            cells = [cells[0][1:].strip('"'), *cells[1:]]
        return cells == self.cells and len(self.names) > 1


def unnamed(column: int) -> str:
    return f"column_{column + 1}"


def _width(opened: Opened, columns: int) -> int:
    if columns > MOST_CELLS:
        cause = f"this table has more than {MOST_CELLS:,} columns"
        raise opened.error("too-many-columns", cause, "check its line ends and `delimiter`")
    return columns


def _distinct(names: list[str]) -> list[str]:
    taken, counts, distinct = set(names), dict[str, int](), []
    for name in names:
        free = name
        if name and name in counts:
            while free in taken:
                counts[name] += 1
                free = f"{name}_{counts[name]}"
            taken.add(free)
        counts.setdefault(name, 1)
        distinct.append(free)
    return distinct


def _find(opened: Opened, sample: list[Record], wanted: Names) -> int:
    top = sample[: MOST_TITLES + 1]
    possible = [index for index, record in enumerate(top) if all(_may_be_title(above, record) for above in top[:index])]
    best = max(possible, key=lambda index: wanted.matches(top[index].cells))
    if wanted.matches(top[best].cells):
        return best
    found = _find_by_shape(opened, sample, possible)
    if len(sample) > found + 1 and all(NUMERIC.fullmatch(each.cells[0]) for each in sample[found:]):
        fix = "add a row of column names, or set `header` to false (to true, if these are names)"
        raise opened.error("ambiguous-file", "this row looks like data, not like a header", fix, sample[found].line)
    return found


def _may_be_title(above: Record, header: Record) -> bool:
    if above.filled == header.filled:
        return header.follows_blank or (above.filled == 1 and " " in "".join(above.cells).strip())
    return above.filled < header.filled


def _find_by_shape(opened: Opened, sample: list[Record], possible: list[int]) -> int:
    first = sample[0]
    wider = [index for index in possible[1:] if all(each.filled < sample[index].filled for each in sample[:index])]
    tables = [index for index in wider if _starts_table(sample[index:])]
    for index in tables:
        record, below = sample[index], sample[index + 1 : index + 2]
        is_set_apart = record.follows_blank and below and not below[0].follows_blank
        if is_set_apart and max(each.filled for each in sample[:index]) <= 2 and _heads(sample[index:], first):
            return index
    is_alone = [record.follows_blank for record in sample[1:3]] == [True, False]
    if is_alone and not tables and first.filled == 1 and " " in "".join(first.cells).strip():
        raise _title_or_header(opened, first, sample[1], "delete the title")
    # Names for groups of columns, in merged cells above the header.
    if tables[:1] == [1] and 1 < first.filled <= (sample[1].filled + 1) // 2 and _heads_numbers(sample[1:]):
        return 1
    # An empty first name is how data frames save their index.
    if first.filled > 1 or not tables or (len(first.cells) == first.extent == 2 == sample[tables[0]].filled):
        return 0
    record = sample[index := tables[0]]
    if _heads_numbers(sample[index:]) or (len(first.cells) > 2 and record.filled > 2):
        return index
    raise _title_or_header(opened, first, record, "delete the title or put a blank row under it")


def _title_or_header(opened: Opened, first: Record, other: Record, fix: str) -> Exception:
    cause = f"this could be a title above the header on line {other.line}, or the header itself"
    return opened.error("ambiguous-file", cause, f"{fix}; if it is the header, set `header` to true", first.line)


def _starts_table(records: list[Record]) -> bool:
    """Whether the first could be names, and most of the others are as wide."""
    width = records[0].extent
    fitting = sum(record.extent <= width and len(record.cells) > 1 for record in records)
    return fitting > 0.8 * len(records) and not any(NUMERIC.fullmatch(cell) for cell in records[0].cells[:1])


def _heads(records: list[Record], title: Record) -> bool:
    """Two cells above a blank row are more often a header than a title."""
    return title.filled == 1 or len(title.cells) < len(records[0].cells) or _heads_numbers(records)


def _heads_numbers(records: list[Record]) -> bool:
    """Whether some column has a word in the first row and numbers in all the others."""
    for column, name in enumerate(records[0].cells):
        below = [cell for record in records[1:] for cell in record.cells[column : column + 1] if cell.strip()]
        if below and name.strip() and not NUMERIC.fullmatch(name) and all(map(NUMERIC.fullmatch, below)):
            return True
    return False
