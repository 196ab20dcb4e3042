"""Checks each expression that a run evaluates against plain Python, on the same values."""

import ast
import json
from datetime import datetime, timedelta
from functools import cache

from bs4 import BeautifulSoup

from flowmill.core.problem import FlowmillError
from flowmill.expressions.python import Expression, compile_expression
from flowmill.expressions.python.source import is_dollar, parse, state_key

GLOBALS = {"datetime": datetime, "timedelta": timedelta, "json": json, "bs4": BeautifulSoup, "null": None}
RAISES = "<raises>"


class Comparison:
    """Only for expressions that are known to be harmless: Python runs them with no sandbox."""

    def __init__(self, monkeypatch):
        self.sources, self.differences = set(), {}
        call = Expression.__call__

        def compared(expression, value, names, get=None):
            try:
                result = call(expression, value, names, get)
            except FlowmillError:
                self._compare(expression, RAISES, value, names.state, get)
                raise
            self._compare(expression, result, value, names.state, get)
            return result

        monkeypatch.setattr(Expression, "__call__", compared)

    def _compare(self, expression, ours, value, state, get):
        source = expression.source
        if expression._tree is None or expression.spells_none != compile_expression(source).spells_none:
            return  # a constant, a bare word, a secret, or a filter that drops its None
        names = {"$": value, "$get": get or getattr(value, "get", None), "context": _Context(state)}
        try:
            theirs = eval(_code(source), GLOBALS | names)
        except Exception:
            theirs = RAISES
        self.sources.add(source)
        same = (ours is RAISES) == (theirs is RAISES) if "now(" in source else _plain(ours) == _plain(theirs)
        if not same:
            self.differences[source] = ours, theirs


class _Context(dict):
    __call__ = dict.get


class _Dollars(ast.NodeTransformer):
    def visit_Attribute(self, node):
        if is_dollar(node.value) and node.attr in ("get", "context"):
            return ast.Name("$get" if node.attr == "get" else "context", ast.Load())
        return self.generic_visit(node)

    def visit_Name(self, node):
        return ast.parse(f"context.get({key!r})", mode="eval").body if (key := state_key(node)) else node


@cache
def _code(source):
    return compile(ast.fix_missing_locations(ast.Expression(_Dollars().visit(parse(source)))), "<python>", "eval")


def _plain(value):
    return json.dumps(value, default=lambda other: sorted(other) if isinstance(other, set) else repr(other))
