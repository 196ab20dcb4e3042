"""A text file as one row."""

from collections.abc import Iterator

from flowmill.files.rows.opened import Opened, fault_in
from flowmill.files.rows.row import MAX_ROW, Row


def read(opened: Opened) -> Iterator[Row]:
    pieces, size = [], 0
    for piece in opened.pieces():
        pieces.append(piece)
        if (size := size + len(piece)) > MAX_ROW:
            break
    text = "".join(pieces)
    if fault := fault_in(text):
        line = next((number for number, piece in enumerate(pieces, 1) if fault_in(piece)), 1)
        yield fault.row(opened.name, line, text)
    elif text.strip():
        yield Row({"text": text, "file": opened.name.rpartition("/")[2]}, 1)
