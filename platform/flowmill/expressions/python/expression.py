"""A compiled expression, and the ways to get one."""

import ast
import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, Protocol

from flowmill.core.problem import FlowmillError, Position
from flowmill.expressions.python.compiler import Compiler, Program
from flowmill.expressions.python.explain import explain, placed
from flowmill.expressions.python.filters import DROPPED, mark_dropped, prune
from flowmill.expressions.python.functions import GLOBALS
from flowmill.expressions.python.limits import MAX_NESTING
from flowmill.expressions.python.source import is_dollar, parse, results_of, spells_list
from flowmill.expressions.python.state import State

Get = Callable[..., Any]


class Names(Protocol):
    """What an expression sees besides `$`."""

    @property
    def state(self) -> State:
        """Read as `context`, `$.context` and `$.(key)`."""

    @property
    def run(self) -> dict[str, Any]:
        """Read as `$.run`."""

    def secret(self, name: str) -> str | None:
        """The value of a whole-string `$NAME`."""


class Expression:
    """Call it to get a plain value or a `FlowmillError`. Any number of threads may share one."""

    secret_name: str | None = None  # set for a whole-string `$NAME`
    is_dollar = False  # a bare `$`
    is_word = False  # text that stands for itself
    spells_none = False  # it has an `... else None` or `... or None` that `evaluate_filter` acts on

    def __init__(self, source: str, at: Position | None, run: Program, tree: ast.expr | None = None) -> None:
        self.source, self.at = source, at
        self._run, self._tree = run, tree

    def __repr__(self) -> str:
        return f"Expression({self.source!r})"

    def __call__(self, value: Any, names: Names, get: Get | None = None) -> Any:
        """Evaluate with `value` as `$`. If `get` is given, `$.get(...)` calls it in place of `value.get`."""
        try:
            return self._run(value, names, get)
        except Exception as error:
            if self._tree is None:
                raise
            raise explain(error, self.source, self.at, self._tree, (value, names, get)) from None

    def evaluate_filter(self, value: Any, names: Names, get: Get | None = None) -> Any:
        """Evaluate, leaving out each dict entry whose None is spelled out. DROPPED means that nothing is left.

        Any other None stays: that of a missing input, and the constant in `{'$ne': None}`.
        """
        return (self._filter if self.spells_none else self)(value, names, get)

    @property
    def spells_list(self) -> bool:
        """Whether it can be told, without a value, that it gives a list."""
        return self._tree is not None and spells_list(self._tree)

    @property
    def spells_text(self) -> bool:
        """Whether it can be told, without a value, that it gives text."""
        if self._tree is None:
            return self.is_word
        results = (node.left if isinstance(node, ast.BinOp) else node for node in results_of(self._tree))
        return all(isinstance(node, ast.JoinedStr) or type(getattr(node, "value", 0)) is str for node in results)

    @property
    def spelled_texts(self) -> list[str]:
        """The texts written in it that may be its whole result."""
        if self._tree is None:
            return [self.source] if self.is_word else []
        return [node.value for node in results_of(self._tree) if type(node) is ast.Constant and type(node.value) is str]

    @cached_property
    def _filter(self) -> "Expression":
        assert self._tree is not None
        return Expression(self.source, self.at, Compiler(mark_dropped(self._tree)).program(), self._tree)


def compile_expression(source: str, at: Position | None = None, *, bare_words: bool = True) -> Expression:
    """Compile `source`, or raise `FlowmillError`. With `bare_words`, text such as `en-us` stands for itself."""
    if secret := re.fullmatch(r"\s*\$([A-Za-z_][\w-]*)\s*", source):
        name = secret[1]
        expression = Expression(source, at, lambda value, names, get: names.secret(name))
        expression.secret_name = name
        return expression
    try:
        compiled = _compile(source, bare_words)
    except FlowmillError as error:
        raise placed(error, source, at) from None
    if compiled is None:
        word = Expression(source, at, lambda value, names, get: source)
        word.is_word = True
        return word
    tree, run, spells_none = compiled
    expression = Expression(source, at, run, tree)
    expression.is_dollar, expression.spells_none = is_dollar(tree), spells_none
    return expression


@lru_cache(8192)
def _compile(source: str, bare_words: bool) -> tuple[ast.expr, Program, bool] | None:
    """None for a bare word."""
    may_be_word = bare_words and not re.search(r"""[$'"\[{]""", source)
    tree = None
    try:
        tree = parse(source)
        if may_be_word and _only_looks_like_code(source, tree):
            return None
        return tree, Compiler(tree).program(), mark_dropped(tree) is not tree
    except RecursionError:
        raise FlowmillError("expression-limit", "it is nested too deeply", "split it into several inputs") from None
    except FlowmillError as error:
        # What calls a known function was meant as code, so its mistake is reported.
        if may_be_word and (tree is None or error.code == "unknown-name" or not _has(tree, ast.Call)):
            return None
        raise


def _has(tree: ast.expr, *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in ast.walk(tree))


def _only_looks_like_code(source: str, tree: ast.expr) -> bool:
    """A date is no subtraction, and words such as `all` or `date-time` are not functions."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d|true|false", source.strip()):
        return True
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return not names.isdisjoint(GLOBALS) and not _has(tree, ast.Call, ast.Attribute)


def compile_value(value: Any, at: Position | None = None) -> Expression:
    """Compile any YAML value: text is an expression, maps and lists go leaf by leaf, and the rest stands for itself."""
    return _compile_value(value, at, 0)


def _compile_value(given: Any, at: Position | None, depth: int) -> Expression:
    if isinstance(given, str):
        return compile_expression(str(given), at)
    if not isinstance(given, dict | list):
        return Expression(repr(given), at, lambda value, names, get: given)
    if depth > MAX_NESTING:
        raise FlowmillError("expression-limit", f"a value is nested more than {MAX_NESTING} deep", "flatten it", at)
    parts = [_compile_value(part, at, depth + 1) for part in (given.values() if isinstance(given, dict) else given)]
    return _Leaves(list(given) if isinstance(given, dict) else None, parts, at)


class _Leaves(Expression):
    """A YAML map (which has keys) or list."""

    def __init__(self, keys: list[Any] | None, parts: list[Expression], at: Position | None) -> None:
        self._keys, self._parts = keys, parts
        source = "[...]" if keys is None else "{...}"
        super().__init__(source, at, lambda *given: self._gather([part(*given) for part in parts]))
        self.spells_none = any(part.spells_none for part in parts)

    @property
    def spells_list(self) -> bool:
        return self._keys is None

    def _gather(self, items: list[Any]) -> Any:
        return items if self._keys is None else dict(zip(self._keys, items, strict=True))

    def evaluate_filter(self, value: Any, names: Names, get: Get | None = None) -> Any:
        items = [part.evaluate_filter(value, names, get) for part in self._parts]
        if self._keys is None:  # in a list a None is a value, as in a list display
            pairs = zip(self._parts, items, strict=True)
            items = [None if item is DROPPED and part(value, names, get) is None else item for part, item in pairs]
        return prune(self._gather(items))
