"""Lines of delimited text as cells, going on after a broken quote."""

import csv
from collections import deque
from collections.abc import Iterator

from flowmill.files.rows.opened import fault_in
from flowmill.files.rows.row import MAX_ROW, Fault

NO_DELIMITER = "\x1f"
QUOTE_FIX = 'put the whole cell in double quotes, and write "" for a quote inside it'
OPEN_QUOTE = Fault("a quote in this row is not closed, or has text after it", QUOTE_FIX)
STRAY_PART = Fault("this may be part of the row above, whose quotes are broken", QUOTE_FIX)
MOST_REREADINGS = 20

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW + 2))


class TangledQuotes(Exception):
    """So many quotes are open that going on would take time out of proportion. Holds the line."""


def records(
    lines: Iterator[str], delimiter: str, *, line: int = 1, width: int = 0, spaced: bool = False
) -> Iterator[tuple[list[str], int, str, Fault | None]]:
    """The cells, line, text and fault of each row. `spaced` drops spaces after a delimiter."""
    feed = _Feed(lines)
    reader = csv.reader(feed, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    again, taken, reread, is_adrift = feed.again, feed.taken, 0, False
    while text := again.popleft() if again else next(lines, ""):
        count, fault = 1, None
        if '"' not in text and not spaced:
            cells = text.rstrip("\r\n").split(delimiter)
        else:
            feed.start(text)
            try:
                cells = next(reader)
                if (count := len(taken)) > 1:
                    text = "".join(taken)
            except csv.Error:
                # The lines that the quote swallowed are rows again.
                again.extendleft(reversed(taken[1:]))
                if (reread := reread + len(taken) - 1) > MOST_REREADINGS * (line + len(again)):
                    raise TangledQuotes(line) from None
                cells = text.rstrip("\r\n").split(delimiter)
                # Tabs and single columns are often written with no quoting at all.
                is_literal = delimiter == "\t" or (delimiter == NO_DELIMITER and text.count('"') % 2 == 0)
                fault = None if is_literal and width in (0, len(cells)) else OPEN_QUOTE
        if fault:
            is_adrift = True
        elif is_adrift and text.strip():
            # Until a row is whole again, short ones may be the rest of the broken cell.
            is_adrift = len(cells) < width
            fault = STRAY_PART if is_adrift else None
        yield cells, line, text, fault_in(text) or fault
        line += count


class _Feed:
    """Gives the csv module one row's lines, and keeps them."""

    def __init__(self, lines: Iterator[str]) -> None:
        self.again: deque[str] = deque()
        self.taken: list[str] = []
        self._lines = lines
        self._size = 0

    def start(self, text: str) -> None:
        self.again.appendleft(text)
        self.taken.clear()
        self._size = 0

    def __iter__(self) -> "_Feed":
        return self

    def __next__(self) -> str:
        if self._size > MAX_ROW:
            raise StopIteration
        text = self.again.popleft() if self.again else next(self._lines)
        self.taken.append(text)
        self._size += len(text)
        return text
