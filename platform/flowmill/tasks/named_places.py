"""The files and folders that a definition's author has named, in plain values, expressions and templates."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from flowmill.core.problem import FlowmillError
from flowmill.expressions.python.source import parse
from flowmill.files.patterns import is_glob

_VALUE = "\0"
"""In a name, stands for what is filled in as the run goes."""
_FIELDS = re.compile(r"\{\{.*?\}\}|\{[^{}]*\}|%(?:\(\w+\))?[sd]", re.DOTALL)
_PIECES = re.compile(r"(\0+|\*\*/?|[*?])")
_WILDCARDS = {"**/": ".*", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_LONGEST = 1024
_MOST_GAPS = 8
# Their words are no places, though a folder may happen to be called the same.
_WORDS = re.compile(
    "name|id|type|title|description|namespace|tags|labels|condition|next|needs|message|action|format|mode|language"
    "|workflow|prompt|flowId|model|command|document[-_]name|filters"
)
_STATE = re.compile("inputs|outputs|context([-_]agent)?|variables|properties")
"""Under these, the keys are the author's own."""


class NamedPlaces:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = {name for each in names if _is_place(name := bare(each))}

    def is_whole(self, place: str) -> bool:
        return bare(place) in self._names

    def has_glob(self, glob: str) -> bool:
        """Whether it is a name filled in, and all its wildcards are that name's own."""
        return any(_fits(bare(glob), name, as_glob=True) for name in self._names if is_glob(name))

    def holds(self, place: str) -> bool:
        """Whether it is a name filled in, matches one, or lies in one."""
        return any(_fits(bare(place), name, as_glob=False) for name in self._names)


def bare(place: str) -> str:
    return place.strip().removeprefix("file://").removeprefix("./").rstrip("/")


def names_in(written: Any, under: str = "") -> Iterator[str]:
    if isinstance(written, dict):
        for key, value in written.items():
            if _STATE.fullmatch(under) or not _WORDS.fullmatch(str(key)):
                yield from names_in(value, str(key))
    elif isinstance(written, list):
        for item in written:
            yield from names_in(item)
    elif isinstance(written, str) and len(written) <= 8 * _LONGEST:
        if "$" not in written:
            yield _FIELDS.sub(_VALUE, written)
        if re.search("['\"]", written):
            with suppress(FlowmillError):  # it is no expression
                yield from _literals(parse(written))


def _literals(node: ast.AST) -> Iterator[str]:
    """Those that may begin the result, and so no key, and none that is only compared, split on or taken off."""
    match node:
        case ast.Constant(str(text)):
            yield _FIELDS.sub(_VALUE, text)
        case ast.JoinedStr() | ast.BinOp(op=ast.Add()):
            yield _joined(node)
            if isinstance(node, ast.BinOp):
                yield from () if isinstance(node.left, ast.Constant) else _literals(node.left)
                yield from _literals(node.right) if isinstance(node.right, ast.List) else ()
            elif node.values and isinstance(node.values[0], ast.FormattedValue):
                yield from _literals(node.values[0].value)
        case ast.Call(ast.Attribute(owner, method), arguments):
            for each in [owner, *{"get": arguments[1:], "fill": arguments, "join": arguments}.get(method, ())]:
                yield from _literals(each)
        case ast.Subscript(inner) | ast.BinOp(inner):
            yield from _literals(inner)
        case ast.Dict(_, values):
            for each in values:
                yield from _literals(each)
        case ast.Compare():
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _literals(child)


def _joined(node: ast.AST) -> str:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(map(_joined, parts))
        case ast.BinOp(left, ast.Add(), right):
            return _joined(left) + _joined(right)
    return _VALUE


def _is_place(name: str) -> bool:
    """One with values in it must fix its start, and a folder or an ending: `f"p{n}"` opens no `pay.csv`."""
    if len(name) > _LONGEST or len(_PIECES.findall(name)) > _MOST_GAPS or re.fullmatch(r"(\w+:)?[./*?\0]*", name):
        return False
    if _VALUE not in name:
        return True
    return not name.lstrip("/").startswith(_VALUE) and bool(re.search(r"/|\.\w+$", name))


def _fits(place: str, name: str, *, as_glob: bool) -> bool:
    start, *rest = _PIECES.split(name)
    if not place.startswith(start) or len(place) > 4 * _LONGEST:
        return False
    if "://" in place and "://" not in start:  # `**/*.csv` is in the project
        return False
    if not rest:
        return place[len(start) :][:1] in ("", "/")
    from flowmill.expressions.python.patterns import matches_whole

    value = ("[^*?]*" if as_glob else ".*") if "/" in start.rpartition("://")[2] else "[^/*?]*"
    wildcards = {} if as_glob else _WILDCARDS
    shape = "".join(value if _VALUE in each else wildcards.get(each) or re.escape(each) for each in rest)
    return matches_whole(f"(?s){shape}{'' if as_glob else '(/.*)?'}", place[len(start) :])
