"""The rows of a JSON document, one at a time.

The `json` module parses each row. Only the brackets around the rows are followed here, since
streaming parsers give no line numbers and cannot go on after a broken row.
"""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from flowmill.files.rows.jsonrow import JsonRows, decode_at
from flowmill.files.rows.opened import BLOCK, Opened
from flowmill.files.rows.row import MAX_ROW, Row

SPACE = re.compile(r"[\s\ufeff]*")
TOKEN = re.compile(r'"(?:[^"\\\n]++|\\.)*+(?:"|\\?\Z)|\\.|[\[\]{},]')
KEY = re.compile(r'("(?:[^"\\\n]++|\\.)*+")\s*:\s*(\[\s*\{)?')


class Walk:
    def __init__(self, opened: Opened, rows: JsonRows, pieces: Iterator[str], line: int) -> None:
        self._opened, self._rows = opened, rows
        self._blocks = _blocks(pieces)
        self._text, self._at, self._line = "", 0, line

    def rows(self) -> Iterator[Row]:
        if self._opened.format == "json" and self._peek() == "{":
            yield from self._top_object()
        while mark := self._peek():
            if mark == "[":
                yield from self._array()
            elif mark in ",]}":
                self._move(self._at + 1)
            else:
                yield self._row()

    def _top_object(self) -> Iterator[Row]:
        """Leaves the object unread if it is a row itself."""
        ahead = self._take(MAX_ROW)
        self._blocks = chain(_blocks(iter([ahead])), self._blocks)
        text = self._text[self._at :] + ahead
        try:
            value, end = decode_at(text)
        except (ValueError, RecursionError):
            # Too long to be a row, or broken somewhere.
            if re.search(r":\s*\[\s*\{", text):
                yield from self._holder(None)
            return
        key = None if text[end:].strip() else self._key_of_rows(value)
        del value, text, ahead
        if key is not None:
            yield from self._holder(key)

    def _key_of_rows(self, value: dict[str, Any]) -> str | None:
        names = self._rows.names
        lists = {key: item for key, item in value.items() if type(item) is list}
        tables = {key: names.matches(item[0]) for key, item in lists.items() if item and type(item[0]) is dict}
        best = max(tables.values(), default=0)
        if names.matches(value) > best:
            return None
        keys = [key for key in tables if tables[key] == best] or [key for key in lists if len(value) == 1]
        if len(keys) > 1:
            raise self._two_lists(*keys[:2])
        return keys[0] if keys else None

    def _holder(self, wanted: str | None) -> Iterator[Row]:
        """The rows under the key `wanted`, or else in the only list of objects."""
        found = None
        self._move(self._at + 1)
        while (mark := self._peek()) != "}":
            if mark == ",":
                self._move(self._at + 1)
                continue
            if len(self._text) - self._at < BLOCK // 2:
                self._more()
            if not (member := KEY.match(self._text, self._at)):
                raise self._stuck("a key in double quotes, or a closing brace, should be here")
            key = decode_at(member[1])[0]
            self._move(member.start(2) if member[2] else member.end())
            if key == wanted or (wanted is None and member[2]):
                if found is not None:
                    raise self._two_lists(found, key)
                found = key
                yield from self._array()
            elif self._peek() and (row := self._row()).error:
                yield row
        if found is None:
            raise self._stuck("this object is broken or too long, and holds no list of rows")
        self._move(self._at + 1)

    def _array(self) -> Iterator[Row]:
        self._peek()
        self._move(self._at + 1)
        while (mark := self._peek()) != "]":
            if mark == ",":
                self._at += 1
            elif mark in ("", "}"):
                raise self._stuck("the array is not closed")
            else:
                yield self._row()
        self._at += 1

    def _row(self) -> Row:
        try:
            value, end = decode_at(self._text, self._at)
            # A bare number or text may go on in the next block, or be part of something broken.
            is_whole = self._text[end - 1] in "]}" or self._text[end : end + 1] in (",", "]", "\n")
        except (ValueError, RecursionError):
            is_whole = False
        if is_whole:
            row = self._rows.checked(value, self._text[self._at : end], self._line)
        else:
            end = self._end_by_brackets()
            row = self._rows.parsed(self._text[self._at : end].strip(), self._line)
        self._move(end)
        return row

    def _end_by_brackets(self) -> int:
        while True:
            depth = 0
            for token in TOKEN.finditer(self._text, self._at):
                mark = token[0]
                if depth == 0 and mark in (",", "]", "}"):
                    return token.start()
                depth += (mark in ("[", "{")) - (mark in ("]", "}"))
                if depth == 0 and mark in ("]", "}"):
                    return token.end()
            if len(self._text) - self._at > MAX_ROW:
                raise self._stuck(f"this row is not closed within {MAX_ROW:,} characters")
            if not self._more():
                raise self._stuck("this row is not closed")

    def _peek(self) -> str:
        """Moves to the next character that is not a space, and gives it."""
        while True:
            if (space := SPACE.match(self._text, self._at)) and space.end() > self._at:
                self._move(space.end())
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _more(self) -> bool:
        # Doubling keeps the work on a long row linear.
        more = self._take(max(BLOCK, len(self._text) - self._at))
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _take(self, size: int) -> str:
        blocks = []
        while size > 0 and (block := next(self._blocks, "")):
            blocks.append(block)
            size -= len(block)
        return "".join(blocks)

    def _stuck(self, cause: str) -> Exception:
        fix = "correct the JSON, or upload the file again if it was cut short"
        return self._opened.error("bad-json", f"{cause}, so nothing after it was read", fix, self._line)

    def _two_lists(self, one: str, other: str) -> Exception:
        fix = "keep one of them; if the whole object is one row, set `format` to jsonl"
        return self._opened.error("ambiguous-file", f"both {one!r} and {other!r} could be the rows", fix, self._line)


def _blocks(pieces: Iterator[str]) -> Iterator[str]:
    for piece in pieces:
        for start in range(0, len(piece), BLOCK):
            yield piece[start : start + BLOCK]
