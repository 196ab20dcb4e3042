"""Text, where each line is a row."""

from collections.abc import Iterator
from typing import IO

from flowmill.files.rows.opened import Opened, fault_in, whole_lines
from flowmill.files.rows.output import to_new_line, write_text
from flowmill.files.rows.row import Layout, Row
from flowmill.files.rows.table import Table, as_text, values_of


def read(opened: Opened) -> Iterator[Row]:
    for number, line in enumerate(whole_lines(opened.pieces()), 1):
        fault = fault_in(line)
        yield fault.row(opened.name, number, line) if fault else Row(line.removesuffix("\n"), number)


def write(stream: IO[bytes], layout: Layout, table: Table) -> None:
    write_text(stream, layout, _texts(layout, table))


def append(file: IO[bytes], name: str, layout: Layout, table: Table) -> None:
    to_new_line(file, layout)
    write_text(file, layout, _texts(layout, table), goes_on=True)


def _texts(layout: Layout, table: Table) -> Iterator[str]:
    end = layout.line_end or "\n"
    return ("".join([(as_text(row) or "") + end for row in values_of(batch)]) for batch in table.batches())
