"""The closures that expressions compile to. Each takes a scope and gives a value."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from flowmill.core.problem import FlowmillError, nearest
from flowmill.expressions.pebble.library import Builtin
from flowmill.expressions.pebble.operators import BINARY
from flowmill.expressions.pebble.scope import Missing, Node, Scope
from flowmill.expressions.pebble.values import LISTS, kind_of, plain, refuse, to_text, truth

BAD_VALUE = (TypeError, ValueError, ArithmeticError, LookupError, AttributeError)
"""What Python raises over an unfit value. The messages may quote the value, so they are never shown."""


class Arguments(NamedTuple):
    positional: list[Node]
    named: dict[str, Node]

    def read(self, scope: Scope) -> tuple[list[Any], dict[str, Any]]:
        return [node(scope) for node in self.positional], {name: node(scope) for name, node in self.named.items()}


def constant(value: Any) -> Node:
    return lambda scope: value


def path(keys: tuple[str, ...], base: Node | None = None, typed: str = "") -> Node:
    """`a.b.c` as one closure, since most templates are nothing else. `typed` is the source of `base`."""

    steps = tuple(enumerate(keys, 1))

    def read(scope: Scope) -> Any:
        value: Any = scope.names if base is None else base(scope)
        for count, key in steps:
            try:
                value = value[key]
            except (KeyError, TypeError):
                raise Missing(".".join(filter(None, (typed, *keys[:count]))), value, key) from None
        return value

    return read


def index(base: Node, subscript: Node, typed: str) -> Node:
    def read(scope: Scope) -> Any:
        container, key = base(scope), subscript(scope)
        if isinstance(key, (*LISTS, Mapping)):
            refuse(f"the key in {typed} is {kind_of(key)}", "use text or a number")
        if isinstance(container, Mapping):
            for spelling in (key, to_text(key)):
                try:
                    return container[spelling]
                except KeyError:
                    continue
        elif isinstance(container, list | tuple):
            digits = to_text(key)
            if digits.isdecimal() and int(digits) < len(container):
                return container[int(digits)]
        raise Missing(typed, container, key)

    return read


def lenient(node: Node) -> Node:
    """`node`, giving null for anything missing."""

    def read(scope: Scope) -> Any:
        try:
            return node(scope)
        except Missing:
            return None

    return read


def binary(sign: str, left: Node, right: Node) -> Node:
    if sign == "and":
        return lambda scope: truth(left(scope)) and truth(right(scope))
    if sign == "or":
        return lambda scope: truth(left(scope)) or truth(right(scope))
    if sign in ("??", "???"):
        return _fallback(left, right, keep_null=sign == "???")
    apply = BINARY[sign]
    return lambda scope: apply(scope, left(scope), right(scope))


def _fallback(left: Node, right: Node, keep_null: bool) -> Node:
    def read(scope: Scope) -> Any:
        try:
            if (value := left(scope)) is not None or keep_null:
                return value
        except Missing:
            pass
        return right(scope)

    return read


def unary(apply: Callable[[Any], Any], operand: Node) -> Node:
    return lambda scope: apply(operand(scope))


def choice(condition: Node, then: Node, otherwise: Node) -> Node:
    return lambda scope: then(scope) if (value := condition(scope)) is not None and truth(value) else otherwise(scope)


def sequence(items: list[Node]) -> Node:
    def build(scope: Scope) -> list[Any]:
        scope.shares = True
        return [item(scope) for item in items]

    return build


def mapping(pairs: list[tuple[Node, Node]]) -> Node:
    def build(scope: Scope) -> dict[str, Any]:
        scope.shares = True
        return {scope.text(key(scope)): value(scope) for key, value in pairs}

    return build


@cache
def _parameters(run: Callable[..., Any], *, is_filter: bool) -> tuple[inspect.Signature, int, dict[str, str]]:
    """With how many of them a template does not give, and the others by their spelling there."""
    signature = inspect.signature(run)
    hidden = ("scope" in signature.parameters) + is_filter
    shown = list(signature.parameters)[hidden:]
    return signature, hidden, {re.sub("_(.?)", lambda m: m[1].upper(), own): own for own in shown}


def builtin(name: str, entry: Builtin, given: Arguments, subject: Node | None = None) -> Node:
    """A call of a function, or of a filter on `subject`. Raises if the arguments do not fit."""
    run, as_text, nulls = entry
    signature, hidden, spelled = _parameters(run, is_filter=subject is not None)
    scoped = "scope" in signature.parameters
    usage = f"write {name}({', '.join(spelled)})"
    for key in given.named.keys() - spelled.keys():
        raise FlowmillError("template-arguments", f"{name} has no argument {key!r}", nearest(key, spelled, usage))
    arguments = Arguments(given.positional, {spelled[key]: node for key, node in given.named.items()})
    try:
        signature.bind(*range(hidden), *arguments.positional, **arguments.named)
    except TypeError:
        raise FlowmillError("template-arguments", f"{name} has too few or too many arguments", usage) from None

    def call(scope: Scope) -> Any:
        first = []
        if subject is not None:
            if (value := subject(scope)) is None and not nulls:
                return None
            first = [scope.text(value) if as_text else value]
        values, named = arguments.read(scope)
        values = first + values
        scope.step(8)
        try:
            return scope.made(run(scope, *values, **named) if scoped else run(*values, **named))
        except BAD_VALUE:
            kinds = ", ".join(map(kind_of, [*values, *named.values()]))
            refuse(f"{name} cannot work on what it was given ({kinds})", f"check the input, and {usage}")

    return call


def supplied(name: str, arguments: Arguments) -> Node:
    def call(scope: Scope) -> Any:
        if name not in scope.supplied:
            raise FlowmillError("unknown-function", f"{name}() cannot be used here", "use it in a task's property")
        given = arguments.read(scope)
        # That one only picks from a loop's outputs. To copy them all for each item would take quadratic time.
        values, named = given if name == "currentEachOutput" else plain(scope.bounded(given))
        scope.step(32)
        try:
            return scope.once(lambda: scope.supplied[name](*values, **named))
        except TypeError:
            raise FlowmillError("template-arguments", f"the arguments do not fit {name}()", "check them") from None

    return call
