"""Sections as chunks of bounded length, cut so that an edit leaves the other chunks as they were."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

from flowmill.documents.sync.formats import Content, Heading

LONGEST_HEADING = 200
# Where a text may be cut, best first: a paragraph, a row or list item, a sentence, a line, a word, anywhere.
GAPS = [r"\n\n", r"\n(?=[|*+-]|\d+[.)] )|(?<=[.!?])\n", r"(?<=[.!?]) |(?<=[。！？])", r"\n", r" ", r"(?<=.)"]  # noqa: RUF001


class Chunk(NamedTuple):
    text: str
    heading: str
    """The title and the headings above it, parted by ` > `."""
    page: int | None


def chunked(content: Content, size: int) -> tuple[str, list[Chunk]]:
    """The file's title, if it has one, and its chunks. A chunk never spans two sections or two pages."""
    title = _line(content.title)
    trail, chunks = [Heading(0, title)], list[Chunk]()
    is_bare = False  # the last heading has had no text

    def add(text: str, page: int | None = None) -> None:
        heading = " > ".join(dict.fromkeys(each.text for each in trail if each.text))
        chunks.extend(Chunk(piece, heading, page) for piece in _cut(text, size))

    page = None
    for part in content.parts:
        if isinstance(part, Heading):
            if is_bare and part.level <= trail[-1].level:  # or its words would be in no chunk
                add(trail[-1].text, page)
            trail = [*(each for each in trail if each.level < part.level), Heading(part.level, _line(part.text))]
            title = title or (trail[-1].text if part.level == 1 else "")
            is_bare = len(part.text.strip()) <= LONGEST_HEADING
            if not is_bare:
                add(_tidy(part.text), page)
        else:
            page = part.page
            if text := _tidy(part.text):
                add(text, page)
                is_bare = False
    if is_bare:
        add(trail[-1].text, page)
    return title, chunks


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFC", text.encode(errors="replace").decode()).replace("\xa0", " ")
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in text.split("\n"))).strip()


def _line(text: str) -> str:
    return " ".join(_tidy(text).split())[:LONGEST_HEADING]


def _cut(text: str, size: int) -> Iterator[str]:
    """Filling each chunk in turn would move every cut after an edit. So the words after a gap decide if it is cut."""
    waiting = [text]
    while waiting:
        text = waiting.pop().strip()
        if len(text) > size:
            at = _best_gap(text, size // 4)
            waiting += [text[at:], text[:at]]
        elif text:
            yield text


def _best_gap(text: str, margin: int) -> int:
    def rank(at: int) -> tuple[bool, int, int]:
        is_near_edge = not margin <= at <= len(text) - margin
        return is_near_edge, crc32(text[at : at + 40].encode()), abs(2 * at - len(text))

    kinds = ([found.end() for found in re.finditer(gap, text) if found.end() < len(text)] for gap in GAPS)
    return min(next(filter(None, kinds)), key=rank)
