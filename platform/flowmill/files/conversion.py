"""Which side of a copy its options are meant for, and whether it has to go through rows."""

from typing import NamedTuple

from flowmill.files.packing import compression_of
from flowmill.files.rows import Layout
from flowmill.files.rows.formats import format_of

DELIMITED = ("csv", "tsv")
TEXTUAL = (*DELIMITED, "json", "jsonl", "xml", "ion")
"""To or from a name for text, these are only renamed."""
HAS_CHARSET = (*DELIMITED, "xml", "text", None)


class Conversion(NamedTuple):
    source: Layout
    target: Layout

    @classmethod
    def between(cls, source: str, target: str, options: Layout, reading: Layout | None = None) -> "Conversion":
        """`options` are the target's. Without `reading`, they also serve a source of another kind.

        A `format` is the source's where its name tells none. Text can hold any format, so its name tells none.
        """
        given = reading or Layout()
        is_zip = compression_of(source, given.compression) == "zip"  # its files have names of their own
        read = given.format or _told(source) or (None if is_zip else options.format) or format_of(source)
        written = options.format if options.format not in (None, read) else _told(target) or options.format
        written = written or format_of(target)
        are_tables = read in DELIMITED and written in DELIMITED
        if reading is None and read != written and not are_tables and read in HAS_CHARSET:
            given = options._replace(compression=None)
        elif reading is None and (are_tables or read == written):
            given = Layout(header=options.header, element=options.element, skip=options.skip)
        if are_tables and options.guard is None:  # cells that were in a spreadsheet's file stay as they were
            given, options = given._replace(guard=False), options._replace(guard=False)
        return cls(
            given._replace(format=read, compression=compression_of(source, given.compression)),
            options._replace(format=written, compression=compression_of(target, options.compression)),
        )

    @property
    def changes_rows(self) -> bool:
        """If not, the bytes will do."""
        read, written = self.source.format, self.target.format
        if read is None or written is None:
            return False
        if {read, written} in ({"text", each} for each in TEXTUAL):
            return False
        return read != written or not (_is_bare(self.source) and _is_bare(self.target))


def _told(name: str) -> str | None:
    return None if (format := format_of(name)) == "text" else format


def _is_bare(layout: Layout) -> bool:
    return layout._replace(format=None, compression=None, guard=layout.guard or None) == Layout()
