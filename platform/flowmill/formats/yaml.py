"""YAML as plain values that remember where they were written.

Keys are always the text typed. Values follow YAML 1.2's core schema, so `no`, `12:30` and `2025-01-01` are text.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from flowmill.core.problem import FlowmillError, Invalid, NotFound, Position, Problem
from flowmill.formats.yaml_errors import LAID_OUT_WRONGLY, NO_BREAK_SPACE, QUOTE, explain

MAX_MEGABYTES = 5
MAX_DEPTH = 100
MAX_VALUES = 200_000
"""Counted with every alias written out. Each `CHARACTERS_PER_VALUE` of a long text count as one more."""
CHARACTERS_PER_VALUE = 32

_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]{1,4000})|(?P<prefixed>0o[0-7]{1,3000}|0x[0-9a-fA-F]{1,3000})"
    r"|(?P<real>[-+]?(?:\.[0-9]+|[0-9]+\.[0-9]*|[0-9]+(?=[eE]))(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<special>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)
_NUMBERS: dict[str | None, Callable[[str], Any]] = {
    "decimal": int,
    "prefixed": lambda text: int(text, 0),
    "real": float,
    "special": lambda text: float(text.replace(".", "")),
}
_CURLY = re.compile("[“„][^“”]*[”“]|\u2018.*\u2019")
_STANDARD = "tag:yaml.org,2002:"
_TAGS = {_STANDARD + name: kind for name, kind in {
    "str": str, "int": int, "float": float, "bool": bool, "null": type(None), "map": dict, "seq": list,
}.items()}  # fmt: skip


class _Place(NamedTuple):
    """The parser's events for one item of a container."""

    key: Any
    value: Any


class _Container(NamedTuple):
    value: Any  # held, so that its id is never reused
    start: Any
    places: dict[Any, _Place]


class Yaml:
    """One file's values. Asked about a key that is not there, the methods answer for its container."""

    def __init__(self, value: Any, problems: list[Problem], file: str, containers: dict[int, _Container]) -> None:
        self.value = value
        self.problems = problems
        """Warnings about repeated keys and curly quotes."""
        self.file = file
        self._containers = containers

    def at(self, container: Any, key: str | int) -> Position:
        """Where the value of this key or index starts."""
        return _position(self.file, self._place(container, key).value)

    def key_at(self, mapping: Any, key: str) -> Position:
        return _position(self.file, self._place(mapping, key).key)

    def text(self, container: Any, key: str | int) -> str:
        """A scalar as it was typed, without its quotes: `1.10`, `true`, `007`. Empty for a list or a mapping."""
        return getattr(self._place(container, key).value, "value", "")

    def _place(self, container: Any, key: str | int) -> _Place:
        _, start, places = self._containers[id(container)]
        return places.get(key) or _Place(start, start)


def load_yaml(text: str, file: str) -> Yaml:
    """Raises `Invalid` for broken YAML, and for YAML past the limits above."""
    data = text.removeprefix("\ufeff").encode(errors="surrogatepass")
    if len(data) > MAX_MEGABYTES * 2**20:
        raise Invalid([_too_large(file, MAX_MEGABYTES).problem])
    try:
        return _Builder(data, file).document()
    except yaml.YAMLError as error:
        raise Invalid([explain(error, data, file)]) from None


def read_text(path: Path, megabytes: int = MAX_MEGABYTES) -> str:
    """A UTF-8 file's text, with no byte order mark and with `\\n` for every line end."""
    at = Position(str(path))
    try:
        if not path.is_file():
            raise NotFound("file-not-found", "there is no such file", "check the path", at)
        if path.stat().st_size > megabytes * 2**20:
            raise _too_large(at.file, megabytes)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        at = Position(at.file, error.object.count(b"\n", 0, error.start) + 1)
        raise FlowmillError("file-not-utf8", "the file is not UTF-8 text", "save it as UTF-8", at) from None
    except OSError as error:
        cause = f"the file cannot be read: {error.strerror}"
        raise FlowmillError("file-unreadable", cause, "check its path and permissions", at) from None


def _too_large(file: str, megabytes: int) -> FlowmillError:
    return FlowmillError("file-too-large", f"the file is over {megabytes} MB", "split it", Position(file))


def _position(file: str, event: Any) -> Position:
    return Position(file, event.start_mark.line + 1, event.start_mark.column + 1)


def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    number = _NUMBER.fullmatch(text)
    return _NUMBERS[number.lastgroup](text) if number else text


class _Anchored(NamedTuple):
    value: Any
    event: Any
    size: int
    height: int


class _Builder:
    """Builds from events, not from nodes: libyaml's composer recurses in C, and deep nesting would crash it."""

    def __init__(self, data: bytes, file: str) -> None:
        self._next: Callable[[], Any] = yaml.CBaseLoader(data).get_event
        self._file = file
        self._containers: dict[int, _Container] = {}
        self._anchors: dict[str, _Anchored] = {}
        self._problems: list[Problem] = []
        self._size = 0
        self._deepest = 0

    def document(self) -> Yaml:
        value = None
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if not isinstance(event, yaml.NodeEvent) or (found := self._node(event, 0)[0]) is None:
                continue
            if value is not None:
                fix = "remove the `---` above it, or give each part a file of its own"
                raise self._refusal("yaml-many-documents", "a second YAML document starts here", fix, event)
            value = found
        return Yaml(value, self._problems, self._file, self._containers)

    def _node(self, event: Any, depth: int) -> tuple[Any, Any]:
        """The value that starts at `event`, and the event that spells it: for an alias, its anchor's."""
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.anchor is None:
            return self._value(event, depth), event
        size, deepest, self._deepest = self._size, self._deepest, depth
        value = self._value(event, depth)
        self._anchors[event.anchor] = _Anchored(value, event, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value, event

    def _alias(self, event: Any, depth: int) -> tuple[Any, Any]:
        if not (anchored := self._anchors.get(event.anchor)):
            cause = f"`*{event.anchor}` is an alias, and no `&{event.anchor}` ends before it"
            raise self._refusal("yaml-unknown-alias", cause, f"define the anchor first; for text, {QUOTE}", event)
        self._count(anchored.size, depth + anchored.height, event)
        return anchored.value, anchored.event

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.ScalarEvent):
            self._count(1 + len(event.value) // CHARACTERS_PER_VALUE, depth, event)
            value = event.value if event.style else _plain(event.value)
            if not event.style and _CURLY.fullmatch(event.value):
                cause, fix = "curly quotes are part of the text, and do not quote it", 'write plain ones, as in "a"'
                self._problems.append(Problem("curly-quotes", cause, fix, _position(self._file, event), "warning"))
        else:
            self._count(1, depth, event)
            build = self._mapping if isinstance(event, yaml.MappingStartEvent) else self._list
            value, places = build(depth + 1)
            self._containers[id(value)] = _Container(value, event, places)
        return value if event.tag is None else self._tagged(value, event)

    def _list(self, depth: int) -> tuple[Any, dict[Any, _Place]]:
        items: list[Any] = []
        places = {}
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            item, spelling = self._node(event, depth)
            places[len(items)] = _Place(event, spelling)
            items.append(item)
        return items, places

    def _mapping(self, depth: int) -> tuple[Any, dict[Any, _Place]]:
        mapping: dict[str, Any] = {}
        places: dict[Any, _Place] = {}
        typed: dict[str, Any] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            key_spelling = self._node(event, depth)[1]
            if not isinstance(key_spelling, yaml.ScalarEvent):
                cause = "a value that starts with `{` or `[` is read as YAML, and this one has no text for a key"
                raise self._refusal("yaml-syntax", cause, QUOTE, event)
            key = key_spelling.value
            if not key_spelling.style and NO_BREAK_SPACE.match(key):  # or it would pass for an unknown key
                raise self._refusal("yaml-syntax", *LAID_OUT_WRONGLY, event)
            value, spelling = self._node(self._next(), depth)
            if key == "<<" and not key_spelling.style:
                self._merge(value, mapping, places, event)
                continue
            if key in typed:
                self._problems.append(self._repeated(key, typed[key], event))
            mapping[key], places[key], typed[key] = value, _Place(event, spelling), event
        return mapping, places

    def _merge(self, value: Any, mapping: dict[str, Any], places: dict[Any, _Place], event: Any) -> None:
        for source in value if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                cause = "`<<` merges mappings, and this is not one"
                raise self._refusal("yaml-bad-merge", cause, "write `<<: *name`, where `&name` marks a mapping", event)
            for key, place in self._containers[id(source)].places.items():
                if key not in mapping:
                    mapping[key], places[key] = source[key], place

    def _tagged(self, value: Any, event: Any) -> Any:
        kind = _TAGS.get(event.tag)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if kind is str else _plain(event.value)
        if kind is float and type(value) is int:
            value = float(str(value))
        if type(value) is kind:
            return value
        tag = event.tag.replace(_STANDARD, "!!")
        cause = f"the value does not fit its tag `{tag}`" if kind else f"`{tag}` is a YAML tag, and is not allowed"
        raise self._refusal("yaml-tag", cause, f"remove it; if the `!` is part of the text, {QUOTE}", event)

    def _count(self, size: int, depth: int, event: Any) -> None:
        self._size += size
        if self._size > MAX_VALUES:
            cause = f"the file holds over {MAX_VALUES:,} values, with its aliases written out"
            raise self._refusal("yaml-too-large", cause, "split it, or use fewer aliases", event)
        if depth > self._deepest:
            self._deepest = depth
            if depth > MAX_DEPTH:
                cause = f"the values are nested over {MAX_DEPTH} levels deep"
                raise self._refusal("yaml-too-deep", cause, "flatten them", event)

    def _repeated(self, key: str, first: Any, second: Any) -> Problem:
        at = _position(self._file, second)
        cause = f"the key {key!r} is on line {first.start_mark.line + 1} and again on line {at.line}, which wins"
        return Problem("repeated-key", cause, "remove one, or join the two", at, "warning")

    def _refusal(self, code: str, cause: str, fix: str, event: Any) -> Invalid:
        return Invalid([Problem(code, cause, fix, _position(self._file, event))])
