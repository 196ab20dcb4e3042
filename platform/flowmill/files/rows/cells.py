"""Rows as lines of delimited text."""

import re
from typing import Any

from flowmill.files.rows.row import Batch, Layout
from flowmill.files.rows.table import as_text, records_of

USUAL = {"csv": ",", "tsv": "\t"}
RUNS = r"'*(?:[\t\r\n]|\s*[=+\-@])"
"""How text starts that a spreadsheet would run. Apostrophes before it count, so that adding one can be undone."""
NEGATIVE = r"-[0-9]+(?:[.,][0-9]+)*(?:[eE][-+]?[0-9]+)?"
FORMULA = re.compile(rf"(?!{NEGATIVE}\Z){RUNS}")


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell


def unguarded_if_quoted(cell: str, text: str) -> str:
    """`text` is the cell's row as it was written."""
    return unguarded(cell) if cell.startswith("'") and '"' + cell.replace('"', '""') + '"' in text else cell


class Delimited:
    """Not the csv module, so that lists and Arrow give the same text.

    A guarded cell is always quoted. That tells it from one that someone typed with an apostrophe, which is kept.
    """

    def __init__(self, layout: Layout, names: list[str]) -> None:
        self._names, self._quote, self._guards = names, layout.quote, layout.guard is not False
        self._delimiter = layout.delimiter or USUAL[layout.format or "csv"]
        self._end = layout.line_end or "\r\n"
        # A spreadsheet may cut at a semicolon too, and run what follows it.
        marks = "".join(f"\\x{ord(mark):02x}" if mark.isascii() else mark for mark in self._delimiter + self._quote)
        self._needs_quotes = "" if layout.quote_all else rf"[{marks}\r\n]|[;,\t]\s*[=+\-@]|^'{RUNS}"
        if len(names) == 1 and not layout.quote_all:
            self._needs_quotes += "|^$"  # or the row would be a blank line
        self._search = re.compile(self._needs_quotes).search

    def header(self) -> str:
        return self._delimiter.join(map(self._cell, self._names)) + self._end

    def of(self, batch: Batch) -> str:
        if type(batch) is not list:
            return self._of_arrow(batch) if len(batch) else ""
        join, cell, names, end = self._delimiter.join, self._cell, self._names, self._end
        return "".join([join(map(cell, map(row.get, names))) + end for row in records_of(batch)])

    def _cell(self, value: Any) -> str:
        if type(value) is not str:
            text = as_text(value) or ""
        else:
            text = "'" + value if self._guards and FORMULA.match(value) else value
        quote = self._quote
        return quote + text.replace(quote, quote * 2) + quote if self._search(text) else text

    def _of_arrow(self, batch: Batch) -> str:
        import pyarrow as pa
        import pyarrow.compute as pc

        present = dict(zip(batch.schema.names, batch.columns, strict=True))
        cells = [self._column(present[name] if name in present else pa.nulls(len(batch))) for name in self._names]
        lines = pc.binary_join_element_wise(*cells, self._delimiter)
        text: str = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), self._end)[0].as_py()
        return text + self._end

    def _column(self, column: Any) -> Any:
        import pyarrow as pa
        import pyarrow.compute as pc

        from flowmill.files.rows.arrow import as_texts

        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        kind, types, quote = column.type, pa.types, self._quote
        is_text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
        is_bare = any(test(kind) for test in (types.is_integer, types.is_floating, types.is_boolean, types.is_date))
        if types.is_timestamp(kind):
            texts = pc.replace_substring(column.cast(pa.string()), " ", "T")
            texts = pc.replace_substring(pc.replace_substring(texts, ".000000000", ""), "Z", "+00:00")
            texts = pc.replace_substring(texts, ".000000", "") if kind.unit == "us" else texts
            if kind.tz not in (None, "UTC"):
                texts = pc.replace_substring_regex(texts, r"([-+]\d\d)(\d\d)$", r"\1:\2")
        else:
            # Past six places, Arrow writes a small decimal as 1.00E-8, and zero as 0E-10.
            is_cast = is_text or is_bare or (types.is_decimal(kind) and 0 <= kind.scale <= 6)
            texts = column.cast(pa.string()) if is_cast else as_texts(column)
        texts = texts.fill_null("")
        if is_text and self._guards and pc.any(runs := pc.match_substring_regex(texts, f"^{RUNS}")).as_py():
            runs = pc.and_not(runs, pc.match_substring_regex(texts, f"^{NEGATIVE}$"))
            texts = pc.if_else(runs, pc.binary_join_element_wise("'", texts, ""), texts)
        if is_bare and len(self._names) > 1 and self._needs_quotes and self._delimiter in ",;\t|":
            return texts
        if not pc.any(needs := pc.match_substring_regex(texts, self._needs_quotes)).as_py():
            return texts
        quoted = pc.binary_join_element_wise(quote, pc.replace_substring(texts, quote, quote * 2), quote, "")
        return pc.if_else(needs, quoted, texts)
