"""XML, where each of some elements is a row."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from typing import IO, Any
from xml.sax.saxutils import escape, quoteattr

from flowmill.core.problem import FlowmillError, Position, nearest
from flowmill.files.rows.names import Names, escaped, unescaped
from flowmill.files.rows.opened import Opened
from flowmill.files.rows.output import tail_of, write_text
from flowmill.files.rows.row import MAX_ROW, Layout, Row
from flowmill.files.rows.table import Table, as_text, records_of
from flowmill.files.xml import DEEPEST, element_value, local_name, parsing, too_deep

SAMPLE = 5000
"""Tags that are looked at to find the rows."""
ROOT, ROW = "rows", "row"
_LETTERS = "A-Za-z_\xc0-\xd6\xd8-\xf6\xf8-\u0131\u0391-\u03a1\u03a3-\u03ce\u0410-\u044f\u4e00-\u9fa5"
NOT_IN_NAME = f"^[^{_LETTERS}]|[^{_LETTERS}0-9.-]"
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
DECLARED = re.compile(rb"<\?xml[^>]*encoding=[\"']([\w.-]+)")


def read(opened: Opened) -> Iterator[Row]:
    """A row's `line` is its number in the file."""
    feed, names = _Feed(opened), Names(opened.layout.columns)
    if feed.is_empty:
        return
    with parsing(opened.name):
        root, events = feed.begin()
        for line, element in enumerate(_elements(opened, feed, root, events), 1):
            yield names.row(element_value(element, _key), opened.name, line)


def write(stream: IO[bytes], layout: Layout, table: Table) -> None:
    root, charset = _tag(layout.root or ROOT), (layout.charset or "UTF-8").removesuffix("-sig")
    top = f'<?xml version="1.0" encoding={quoteattr(charset)}?>\n<{root}>\n'
    rows = _texts(layout.element or ROW, table)
    write_text(stream, layout, chain([top], rows, [f"</{root}>\n"]), errors="xmlcharrefreplace")


def append(file: IO[bytes], name: str, layout: Layout, table: Table) -> None:
    """After the last row, which must be the last element of the document."""
    declared = DECLARED.search(file.read(200))
    with closing(Opened(file, name, "xml", layout)) as opened, parsing(name):
        *above, element = _path(opened, _Feed(opened).begin()[0])
    closings = "".join(rf"</(?:[^<>:]+:)?{re.escape(_tag(step))}\s*>\s*" for step in reversed(above))
    if not (above or (layout.element and not layout.element.startswith("/"))):
        raise FlowmillError("cannot-append", f"{name} is one row, not a list of them", "use another file")
    start, tail = tail_of(file)
    if not (end := re.search((closings or r"</[^<>]+>\s*").encode() + rb"\Z", tail)):
        raise FlowmillError("cannot-append", f"{name} does not end with its list of rows", "use another file")
    file.seek(start + end.start())
    layout = layout._replace(charset=declared[1].decode() if declared else None)
    write_text(file, layout, _texts(element, table), errors="xmlcharrefreplace", goes_on=True)
    file.write(end[0])


class _Feed:
    """Counts what the parser holds, which would otherwise have no limit."""

    def __init__(self, opened: Opened) -> None:
        self.held = 0
        self._opened, self._data = opened, opened.unpacked()
        start = self._data.peek(1)
        self._data.read(len(start) - len(start.removeprefix(b"\xef\xbb\xbf").lstrip()))
        self.is_empty = not self._data.peek(1)

    def begin(self) -> tuple[Any, Iterator[tuple[str, Any]]]:
        """The root, with enough in it to find the rows by, and the start and end of every element."""
        from defusedxml.ElementTree import DefusedXMLParser, iterparse  # type: ignore[import-untyped]

        events = iterparse(self, ("start", "end"), DefusedXMLParser(encoding=self._opened.layout.charset))
        head = []
        for event in islice(events, SAMPLE):
            head.append(event)
            if self.held > MAX_ROW // 2:
                break
        self.held = 0
        return head[0][1], chain(head, events)

    def read(self, size: int) -> bytes:
        if self.held > MAX_ROW:
            cause = f"a row is longer than {MAX_ROW:,} characters"
            raise self._opened.error("bad-xml", cause, "set `element` to the name of a smaller one")
        data: bytes = self._data.read(size)
        self.held += len(data)
        return data


def _elements(opened: Opened, feed: _Feed, root: Any, events: Iterator[tuple[str, Any]]) -> Iterator[Any]:
    given, wanted = opened.layout.element, _path(opened, root)
    is_anchored = not given or (given.startswith("/") and not given.startswith("//"))
    path: list[str] = []
    above: list[Any] = []
    depth, has_rows, seen = 0, False, set[str]()
    for event, element in events:
        if event == "start":
            if depth:
                if (depth := depth + 1) > DEEPEST:
                    raise too_deep(Position(opened.name))
                continue
            path.append(_key(element.tag))
            if (path if is_anchored else path[-len(wanted) :]) == wanted:
                depth = 1
            elif not given and path != wanted[: len(path)]:
                raise _ambiguous(opened, [wanted[-1], path[-1]])
            elif len(path) > DEEPEST:
                raise too_deep(Position(opened.name))
            elif len(seen) < SAMPLE and (above or len(element)):
                seen.add(path[-1])
            above.append(element)
        elif depth > 1:
            depth -= 1
        else:
            if depth:
                has_rows = True
                yield element
            depth = feed.held = 0
            path.pop()
            above.pop()
            if above:
                above[-1].remove(element)
    # A name that is close to one in the file is a slip. Any other may be that of a list which is empty today.
    if given and not has_rows and len(seen) > 1 and (fix := nearest(wanted[-1], seen, " ").strip()):
        raise opened.error("bad-xml", f"there is no element {given!r}", fix)


def _path(opened: Opened, parent: Any) -> list[str]:
    """That of the rows. Unless it is given: the root's children, or theirs where the root only holds a list."""
    if given := opened.layout.element:
        return [step.rpartition(":")[2] for step in given.strip("/").split("/")]
    path = [_key(parent.tag)]
    while len(names := Counter(_key(child.tag) for child in parent)) == 1:
        path.append(*names)
        only = parent[0]
        wraps = len({child.tag for child in only}) == 1 and (len(only[0]) or only[0].attrib)
        if len(parent) > 1 or path[-1] == ROW or not wraps or len(path) > DEEPEST:
            return path
        parent = only
    if not names:
        return path if parent.attrib or (parent.text or "").strip() else [*path, ROW]
    if max(names.values()) > 1 or any(map(len, parent)):
        raise _ambiguous(
            opened, [name for name, _ in Counter(_key(each.tag) for each in _holders(parent)).most_common()]
        )
    return path


def _holders(parent: Any) -> list[Any]:
    return [each for each in parent.iter() if len(each) or each.attrib]


def _ambiguous(opened: Opened, names: list[str]) -> FlowmillError:
    fix = f"set `element` to the name of a row, such as {' or '.join(map(repr, names[:3]))}"
    return opened.error("ambiguous-file", "more than one kind of element could be the rows", fix)


def _key(tag: str) -> str:
    return unescaped(local_name(tag))


def _tag(key: Any) -> str:
    return escaped(as_text(key) or "", NOT_IN_NAME)


def _texts(element: str, table: Table) -> Iterator[str]:
    tag = _tag(element.rpartition("/")[2])
    for batch in table.batches():
        text = "".join([f"  {_element(tag, row)}\n" for row in records_of(batch)])
        if found := NOT_IN_XML.search(text):
            cause = f"a value holds the character {found[0]!a}, which XML does not allow"
            raise FlowmillError("bad-row", cause, "remove it, or write another format")
        yield text


def _element(tag: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        value = {"item": value}
    if type(value) is not dict:
        return f"<{tag}/>" if value is None else f"<{tag}>{_text(value)}</{tag}>"
    attributes, inner = [], []
    for key, item in value.items():
        if item is None:
            continue
        if key == "#text":
            inner.append(_text(item))
        elif type(key) is str and key.startswith("@") and key != "@xmlns":
            attributes.append(f" {_tag(key[1:])}={quoteattr(as_text(item) or '')}")
        else:
            inner += [_element(_tag(key), each) for each in (item if isinstance(item, list | tuple) else [item])]
    return f"<{tag}{''.join(attributes)}>{''.join(inner)}</{tag}>"


def _text(value: Any) -> str:
    return escape(as_text(value) or "", {"\r": "&#13;"})
