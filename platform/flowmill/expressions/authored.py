"""Tells what an author wrote from the values put into it, so that only the values are escaped.

In *marked* text each piece of the author's stands between two marks. Text with no marks is all value.
"""

import ast
import os
import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from flowmill.core.problem import Position
from flowmill.expressions.python import Expression
from flowmill.expressions.python.compiler import Compiler
from flowmill.expressions.python.source import parse

if TYPE_CHECKING:
    from flowmill.expressions.pebble import Template

MARK = str(10**29 + int.from_bytes(os.urandom(12)))
"""No value can guess it. Digits pass unharmed through a change of case and through JSON."""

_BRACES = re.compile(r"(\{\{|\}\}|\{[^{}]*\})")
_PERCENTS = re.compile(r"(%(?:\([^()]*\))?[^A-Za-z%]*[A-Za-z%])")


def each_text(value: Any, change: Callable[[str], Any]) -> Any:
    """With every text in it changed, but for the keys of maps."""
    if isinstance(value, dict):
        return {key: each_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def pieces(text: str) -> list[tuple[str, bool]]:
    """Each piece, and whether it is the author's."""
    return [(piece, index % 2 == 1) for index, piece in enumerate(text.split(MARK)) if piece]


def escaped(text: str, escape: Callable[[str], str]) -> str:
    return "".join(piece if is_own else escape(piece) for piece, is_own in pieces(text))


def plain(value: Any) -> Any:
    """Without marks."""
    return each_text(value, lambda text: text.replace(MARK, ""))


def own(value: Any) -> Any:
    """Marked as the author's throughout."""
    return each_text(plain(value), lambda text: text and f"{MARK}{text}{MARK}")


@lru_cache(1024)
def marking_expression(source: str, at: Position | None) -> Expression:
    """An expression that gives marked text."""
    tree = _marked(parse(source))
    return Expression(source, at, Compiler(tree).program(), parse(source))


@lru_cache(1024)
def marking_template(source: str, at: Position | None) -> "Template":
    """A Pebble template that gives marked text."""
    from flowmill.expressions.pebble import Template
    from flowmill.expressions.pebble.tags import TemplateParser

    template, parser = Template(source, at), TemplateParser(source)
    parser.tokens = [each._replace(text=own(each.text)) if each.kind == "text" else each for each in parser.tokens]
    template.body, _ = parser.template()
    return template


def _marked(node: Any) -> Any:
    """Marks only the literals that go into the result as they are, and so none that is a key or is compared."""
    match node:
        case ast.Constant(str(text)):
            node.value = own(text)
        case ast.JoinedStr(parts) | ast.List(parts) | ast.Tuple(parts) | ast.Dict(_, parts):
            parts[:] = map(_marked, parts)
        case ast.BoolOp(_, parts):
            parts[:] = map(_marked, parts)
        case ast.FormattedValue(inner, -1, None) | ast.Starred(inner):
            _marked(inner)
        case ast.ListComp(inner) | ast.GeneratorExp(inner):
            _marked(inner)
        case ast.IfExp(_, first, second) | ast.BinOp(first, ast.Add(), second):
            _marked(first)
            _marked(second)
        case ast.Call(ast.Attribute(ast.Constant(str()) as separator, "join"), [items]):
            _marked(separator)
            _marked(items)
        case ast.Call(ast.Attribute(ast.Constant(str()) as form, "format" | "format_map")):
            _mark_around(form, _BRACES)
        case ast.Call(ast.Attribute(_, "fill"), [ast.Constant(str()) as form]):
            _mark_around(form, _BRACES)
        case ast.BinOp(ast.Constant(str()) as form, ast.Mod()):
            _mark_around(form, _PERCENTS)
    return node


def _mark_around(form: Any, fields: re.Pattern[str]) -> None:
    parts = fields.split(form.value)
    parts[::2] = own(parts[::2])
    form.value = "".join(parts)
