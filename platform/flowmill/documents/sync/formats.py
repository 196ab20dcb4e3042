"""A file's bytes as sections of text under their headings."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from html.parser import HTMLParser
from posixpath import splitext
from typing import Any, NamedTuple

from flowmill.core.problem import FlowmillError


class Heading(NamedTuple):
    level: int
    text: str


class Passage(NamedTuple):
    text: str
    page: int | None = None


class Content(NamedTuple):
    title: str
    """Empty if the file states none apart from its headings."""
    parts: Iterable[Heading | Passage]


def format_of(name: str) -> str | None:
    ending = splitext(name)[1].lower()
    return ending if ending in READERS else None


def _decoded(data: bytes, encoding: str | None = None) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding or "utf-8-sig").read()
    except (UnicodeError, LookupError):
        raise FlowmillError("bad-encoding", f"it is not {encoding or 'UTF-8'} text", "save it as UTF-8") from None
    return text.removeprefix("\ufeff")


def _text(data: bytes) -> Content:
    return Content("", [Passage(_decoded(data))])


def _markdown(data: bytes) -> Content:
    import yaml
    from markdown_it import MarkdownIt

    text, title = _decoded(data), ""
    if front := re.match(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(\n|$)", text, re.DOTALL):
        with suppress(yaml.YAMLError):
            if isinstance(fields := yaml.load(front[1], yaml.BaseLoader), dict):  # or the dashes are only rules
                text, title = text[front.end() :], str(fields.get("title", ""))
    lines, tokens, start = text.split("\n"), MarkdownIt().parse(text), 0
    parts: list[Heading | Passage] = []
    for place, token in enumerate(tokens):
        if token.type == "heading_open" and token.map and not token.level:
            inline = tokens[place + 1].children or ()
            words = "".join(
                each.content or " " * (each.type == "softbreak") for each in inline if "html" not in each.type
            )
            parts += [Passage("\n".join(lines[start : token.map[0]])), Heading(int(token.tag[1]), words)]
            start = token.map[1]
    return Content(title, [*parts, Passage("\n".join(lines[start:]))])


class _Page(HTMLParser):
    """What a reader sees of a page, less its menus."""

    UNSEEN = ("script", "style", "template", "noscript", "svg", "nav", "select", "iframe")
    LEVELS = ("h1", "h2", "h3", "h4", "h5", "h6")
    BLOCKS = ("p", "div", "section", "article", "main", "aside", "header", "footer", "blockquote", "pre", "table")
    LISTS = ("ul", "ol", "dl", "hr", "figure", "details", "address")
    LINES = ("br", "tr", "li", "dt", "dd", "caption", "figcaption", "summary")

    def __init__(self) -> None:
        super().__init__()
        self.title = ""
        self.parts: list[Heading | Passage] = []
        self._pieces: list[str] = []
        self._unseen: list[str] = []
        self._level, self._in_title, self._in_pre = 0, False, False

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        if tag in self.UNSEEN:
            self._unseen.append(tag)
        elif not self._unseen:
            self._edge(tag, opens=True)

    def handle_endtag(self, tag: str) -> None:
        if tag in self._unseen:
            del self._unseen[self._unseen.index(tag) :]
        elif not self._unseen:
            self._edge(tag, opens=False)

    def handle_data(self, data: str) -> None:
        if self._in_title:
            self.title += data
        elif not self._unseen:
            text = data if self._in_pre else re.sub(r"\s+", " ", data)
            follows_gap = not self._in_pre and (not self._pieces or self._pieces[-1][-1:].isspace())
            if text := text.lstrip() if follows_gap else text:
                self._pieces.append(text)

    def close(self) -> None:
        super().close()
        self._end_part()

    def _edge(self, tag: str, *, opens: bool) -> None:
        self._in_title = tag == "title" and opens
        if tag == "pre":
            self._in_pre = opens
        if tag in self.LEVELS:
            self._end_part()
            self._level = int(tag[1]) if opens else 0
        elif tag in self.BLOCKS or tag in self.LISTS:
            self._pieces.append("\n\n")
        elif opens and tag in self.LINES:
            self._pieces.append("\n")
        elif opens and tag in ("td", "th") and self._pieces and not self._pieces[-1].endswith("\n"):
            self._pieces.append(" | ")

    def _end_part(self) -> None:
        text = "".join(self._pieces)
        self.parts.append(Heading(self._level, text) if self._level else Passage(text))
        self._pieces = []


def _html(data: bytes) -> Content:
    from bs4.dammit import EncodingDetector

    page = _Page()
    page.feed(_decoded(data, EncodingDetector.find_declared_encoding(data, is_html=True)))
    page.close()
    return Content(page.title, page.parts)


def _pdf(data: bytes) -> Content:
    from pypdf import PdfReader, errors

    try:
        pdf = PdfReader(io.BytesIO(data))
        texts = [page.extract_text() for page in pdf.pages]
    except errors.FileNotDecryptedError:
        raise FlowmillError("pdf-encrypted", "it needs a password", "save a copy without one") from None
    except MemoryError:
        raise
    except Exception as error:  # on a damaged file, pypdf lets errors of every kind through
        raise FlowmillError("pdf-broken", f"it is not a whole PDF: {error!s:.100}", "export it again") from None
    if not any(text.strip() for text in texts):
        raise FlowmillError("pdf-no-text", "it holds no text, so it is probably a scan", "put it through OCR first")
    title, marks = "", dict[int | None, list[Heading]]()
    with suppress(Exception):  # the text is worth having without them
        title = str((pdf.metadata and pdf.metadata.title) or "")
        for level, mark in _bookmarks(pdf.outline, 2):
            marks.setdefault(pdf.get_destination_page_number(mark), []).append(Heading(level, str(mark.title)))
    return Content(title, [part for n, text in enumerate(texts) for part in _headed(text, n + 1, marks.get(n, []))])


def _bookmarks(outline: list[Any], level: int) -> Iterator[tuple[int, Any]]:
    for each in outline:
        yield from _bookmarks(each, level + 1) if isinstance(each, list) else [(level, each)]


def _headed(text: str, page: int, headings: list[Heading]) -> Iterator[Heading | Passage]:
    """A bookmark starts at the line that holds just its words, or else where the last one did."""
    for heading in headings:
        words = r"\s+".join(map(re.escape, heading.text.split()))
        if words and (line := re.search(rf"^[\d. ]*{words} *$", text, re.MULTILINE)):
            yield Passage(text[: line.start()], page)
            text = text[line.end() :]
        yield heading
    yield Passage(text, page)


READERS: dict[str, Callable[[bytes], Content]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), _markdown),
    **dict.fromkeys((".html", ".htm", ".xhtml"), _html),
    **dict.fromkeys((".txt", ".text", ".rst"), _text),
    ".pdf": _pdf,
}
