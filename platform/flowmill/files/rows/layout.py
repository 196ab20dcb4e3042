"""What the first lines of delimited text tell of its layout."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from flowmill.files.rows.header import MOST_TITLES, SAMPLE, Record
from flowmill.files.rows.names import Names
from flowmill.files.rows.opened import Opened
from flowmill.files.rows.records import OPEN_QUOTE, TangledQuotes, records
from flowmill.files.rows.row import MAX_ROW

DELIMITERS = ",;\t|"
SAMPLE_SIZE = 2**18
MOST_LINES = 10_000
"""Spreadsheets may save a million blank rows under a few filled ones."""
QUOTED_CELL = re.compile(r'(?<![^,;\t|\r\n ])"((?:[^"]++|"")*+)"(?![^,;\t|\r\n])')
MARKS = re.compile(r'[,;\t|\r\n" ]')


def head_of(opened: Opened, lines: Iterator[str]) -> list[str]:
    """Enough lines to tell the layout by."""
    head, size, blank, filled, quotes = [], 0, 0, 0, 0
    for text in lines:
        head.append(text)
        quotes += text.count('"')
        if text.strip(f"{DELIMITERS} \r\n"):
            size += len(text)
            filled += quotes % 2 == 0
        elif (blank := blank + len(text)) > MAX_ROW:
            if size:
                break
            raise opened.error("bad-csv", f"over {MAX_ROW:,} characters of blank rows come first", "delete them", 1)
        if filled >= SAMPLE or (size >= SAMPLE_SIZE and len(head) > 2) or (size and len(head) >= MOST_LINES):
            break
    return head


def sample_of(head: list[str], delimiter: str, *, spaced: bool = False) -> list[Record]:
    sample: list[Record] = []
    follows_blank = False
    with suppress(TangledQuotes):
        for cells, line, _, fault in records(iter(head), delimiter, spaced=spaced):
            if not (is_blank := not "".join(cells).strip()) and fault is not OPEN_QUOTE:
                sample.append(Record(cells, line, follows_blank))
            follows_blank = is_blank
    return sample[:SAMPLE]


def find_delimiter(opened: Opened, head: list[str]) -> str | None:
    """The one that reveals the most wanted names, else splits the most rows, else splits them most evenly."""
    wanted = Names(opened.layout.columns)
    lines = [line for line in re.split(r"[\r\n]+", _unquoted(head)) if line.strip()]
    scores = {}
    for delimiter in DELIMITERS:
        if widths := Counter(count for line in lines if (count := line.count(delimiter))):
            top = lines[: MOST_TITLES + 1] if 2 * widths.total() >= len(lines) else lines[:1]
            matches = max(wanted.matches(line.split(delimiter)) for line in top)
            scores[delimiter] = (matches, widths.total(), max(widths.values()), delimiter == "\t")
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and all(delimiter in lines[0] for delimiter in best):
        cause = f"the cells could be separated by {best[0]!r} or by {best[1]!r}"
        raise opened.error("ambiguous-file", cause, f"add a first line such as `sep={best[1]}`, or set `delimiter`", 1)
    return min(best, key=lambda delimiter: delimiter not in lines[0], default=None)


def is_spaced(head: list[str], delimiter: str) -> bool:
    """Whether a space follows every delimiter, in the header too, and so is no part of the cells."""
    first = next((line for line in head if delimiter in line), "")
    following = re.findall(rf'{re.escape(delimiter)}([^\r\n"])', QUOTED_CELL.sub('""', "".join(head)))
    return delimiter != " " and set(following) == {" "} and f"{delimiter} " in first


def _unquoted(head: list[str]) -> str:
    """With nothing left in a quoted cell that could pass for a delimiter or a line's end."""
    return QUOTED_CELL.sub(lambda cell: MARKS.sub("_", cell[1]) or "_", "".join(head))
