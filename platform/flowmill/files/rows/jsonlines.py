"""JSON Lines."""

import json
from collections.abc import Iterator
from itertools import chain, repeat
from typing import IO, TYPE_CHECKING

from flowmill.core.jsontext import to_json
from flowmill.files.rows.jsonrow import JsonRows
from flowmill.files.rows.jsonwalk import Walk
from flowmill.files.rows.opened import Opened, unfenced, whole_lines
from flowmill.files.rows.output import to_new_line, write_joined
from flowmill.files.rows.row import MAX_ROW, TOO_LONG, Layout, Row

if TYPE_CHECKING:
    from flowmill.files.rows.table import Table

BLANK = " \t\r\n\xa0\ufeff"
"""A byte order mark starts a later line where files were joined."""
OPENERS = ("[", "{")


def read(opened: Opened) -> Iterator[Row]:
    """Also reads a JSON document, since each is often saved under the other's name."""
    rows, pieces = JsonRows(opened), unfenced(opened.pieces())
    first = 1
    # A comment or a title tells nothing of the shape of what follows.
    while (
        (piece := next(pieces, "")) and len(piece) <= MAX_ROW and not (text := piece.strip(BLANK)).startswith(OPENERS)
    ):
        if text:
            if not (row := rows.parsed(text, first)).error:
                break
            yield row
        first += piece.endswith("\n")
    head, blanks = [piece], 0
    if len(piece) <= MAX_ROW and (second := next(pieces, "")):
        while second and not second.strip(BLANK):
            blanks, second = blanks + second.endswith("\n"), next(pieces, "")
        head.append(second)
    pieces = chain(head[:1], repeat("\n", blanks), head[1:], pieces)
    if _is_document(head, rows, opened.format):
        yield from Walk(opened, rows, pieces, first).rows()
        return
    for number, line in enumerate(whole_lines(pieces), first):
        if len(line) > MAX_ROW:
            yield TOO_LONG.row(opened.name, number, line)
        elif text := line.strip(BLANK):
            yield rows.parsed(text, number)


def write(stream: IO[bytes], layout: Layout, table: "Table") -> None:
    write_lines(stream, map(to_json, table.values()))


def write_lines(stream: IO[bytes], lines: Iterator[bytes]) -> None:
    write_joined(stream, (line + b"\n" for line in lines))


def append(file: IO[bytes], name: str, layout: Layout, table: "Table") -> None:
    to_new_line(file)
    write(file, layout, table)


def _is_document(head: list[str], rows: JsonRows, format: str) -> bool:
    """Going by the first two lines that are not blank."""
    first, second = head[0].strip(BLANK), head[-1].rstrip() if len(head) > 1 else ""
    if not first.startswith(OPENERS):
        return False
    if not second:
        return first[0] == "[" or format == "json"
    if not rows.parsed(first, 0).error:
        return False
    if first[0] == "[":
        return first[-1] in "[{," or format == "json"
    # The first line is either a broken row, or the start of one that goes on.
    if format == "jsonl" and second.startswith("{") and second.endswith("}"):
        return False
    return first[-1] in "[{" or not second.startswith("{") or _goes_on(first, second)


def _goes_on(first: str, second: str) -> bool:
    try:
        json.loads(f"{first}\n{second}")
    except (ValueError, RecursionError) as error:
        return isinstance(error, json.JSONDecodeError) and error.pos > len(first) + 1
    return True
