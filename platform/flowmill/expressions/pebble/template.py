"""A compiled template, and the ways to render it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from types import MappingProxyType
from typing import Any

from flowmill.core.problem import FlowmillError, Position
from flowmill.expressions.pebble.nodes import BAD_VALUE, constant
from flowmill.expressions.pebble.scope import Body, Functions, Missing, Node, Pending, Scope
from flowmill.expressions.pebble.tags import TemplateParser
from flowmill.expressions.pebble.values import plain
from flowmill.expressions.pebble.waiting import evaluate
from flowmill.expressions.python.limits import too_much

MAX_SOURCE = 1_000_000

_LONGEST_CACHED = 20_000
_NO_FUNCTIONS: Functions = MappingProxyType({})
_FAILURES = (FlowmillError, Missing, Pending, RecursionError, MemoryError, *BAD_VALUE)


def has_tags(text: str) -> bool:
    return "{{" in text or "{%" in text or "{#" in text


class Template:
    """Safe to share between runs and threads. Every failure is a `FlowmillError`."""

    __slots__ = ("_value", "at", "body", "calls", "constant", "source")

    def __init__(self, source: str, at: Position | None = None) -> None:
        self.source = source
        self.at = at
        self.constant: str | None = None if has_tags(source) else source
        """The text itself, if it has no tags."""
        self.calls: frozenset[str] = frozenset()
        """The functions that it names. Text given to `render()` may name others."""
        self.body: Body = constant(source)
        lone = None
        if self.constant is None:
            try:
                if len(source) > MAX_SOURCE:
                    too_much(f"the template is longer than {MAX_SOURCE:,} characters")
                parser = TemplateParser(source)
                self.body, lone = parser.template()
            except (FlowmillError, RecursionError) as error:
                raise self._explained(error) from None
            self.calls = frozenset(parser.calls)
        self._value: Node = self.body if lone is None else lambda scope: plain(scope.bounded(lone(scope)))

    def render(self, context: Mapping[str, Any], functions: Functions = _NO_FUNCTIONS) -> str:
        scope = Scope()
        scope.names, scope.supplied = context, functions
        try:
            return self.body(scope)
        except _FAILURES as error:
            raise self._explained(error) from None

    def value(self, context: Mapping[str, Any], functions: Functions = _NO_FUNCTIONS) -> Any:
        """Like `render`, but a lone `{{ x }}` keeps its type, as a plain value."""
        scope = Scope()
        scope.names, scope.supplied = context, functions
        try:
            return self._value(scope)
        except _FAILURES as error:
            raise self._explained(error) from None

    async def render_async(self, context: Mapping[str, Any], functions: Functions = _NO_FUNCTIONS) -> str:
        """`render`, where functions may be async. Each call in the template is still made only once."""
        text: str = await self._awaited(self.body, context, functions) if self.calls else self.render(context)
        return text

    async def value_async(self, context: Mapping[str, Any], functions: Functions = _NO_FUNCTIONS) -> Any:
        """`value`, where functions may be async."""
        return await self._awaited(self._value, context, functions) if self.calls else self.value(context)

    async def _awaited(self, node: Node, context: Mapping[str, Any], functions: Functions) -> Any:
        try:
            return await evaluate(node, context, functions)
        except _FAILURES as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> FlowmillError:
        if isinstance(error, Missing):
            error = error.explained()
        elif isinstance(error, Pending):
            if close := getattr(error.result, "close", None):
                close()
            error = FlowmillError("unknown-function", "a function that waits cannot be used here", "use it in a task")
        elif isinstance(error, RecursionError):
            error = FlowmillError("expression-limit", "the template or a value is nested too deep", "simplify it")
        elif isinstance(error, MemoryError):
            error = FlowmillError("expression-limit", "the template ran out of memory", "work on less at a time")
        elif not isinstance(error, FlowmillError):
            error = FlowmillError("template-value", "a value is out of range or of the wrong kind", "check the inputs")
        if self.at and not error.problem.at:
            error.problem = replace(error.problem, at=self.at)
            error.args = (str(error.problem),)
        return error


_cached = lru_cache(4096)(Template)


def compile_template(source: str, at: Position | None = None) -> Template:
    """Raises `FlowmillError` for bad syntax or an unknown filter, test or function. Errors point at `at`."""
    return _cached(source, at) if len(source) <= _LONGEST_CACHED else Template(source, at)
