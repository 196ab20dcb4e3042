"""Tokens of an expression to a closure, by precedence climbing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeVar

from flowmill.core.problem import FlowmillError, nearest
from flowmill.expressions.pebble import library, nodes
from flowmill.expressions.pebble.lexer import Lexer, Token
from flowmill.expressions.pebble.nodes import Arguments
from flowmill.expressions.pebble.operators import TESTS, UNARY
from flowmill.expressions.pebble.scope import Node
from flowmill.expressions.python.limits import too_much

T = TypeVar("T")

MAX_NESTING = 64

_LEVELS = ("or", "and", "is contains", "== equals != < > <= >=", "+ -", "* / %", "|", "~", "?? ??? ..")
_BINDING = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_WORDS |= {word.upper(): value for word, value in _WORDS.items()}
_HABITS = {
    "in": "write 'list contains item'",
    "if": "write 'condition ? a : b'",
    "=": "write '=='",
    "(": "values have no methods; use a filter, as in 'x | length'",
    "[": "put what is indexed in parentheses, as in '(x | first)[0]'",
    ".": "put what is indexed in parentheses, as in '(x | first).name'",
}


class ExpressionParser:
    def __init__(self, source: str) -> None:
        self.lexer = Lexer(source)
        self.tokens = self.lexer.read()
        self.at = 0
        self.depth = -2  # the template's own body, and an expression in it, are not nested
        self.calls: set[str] = set()
        # Known before their bodies are read, so that a macro can be called above its definition.
        tags = zip(self.tokens, self.tokens[1:], self.tokens[2:], strict=False)
        self.macro_names = {
            name.text for opener, tag, name in tags if (opener[:2], tag.text) == (("open", "{%"), "macro")
        }

    @property
    def next(self) -> Token:
        return self.tokens[self.at]

    def sees(self, text: str, ahead: int = 0) -> bool:
        token = self.tokens[self.at + ahead]
        return token.text == text and token.kind not in ("string", "text")

    def accept(self, text: str) -> bool:
        found = self.sees(text)
        self.at += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            self.unexpected(repr(text))

    def take(self, kind: str = "name") -> Token:
        if self.next.kind != kind:
            self.unexpected(f"a {kind}")
        self.at += 1
        return self.tokens[self.at - 1]

    def unexpected(self, wanted: str) -> NoReturn:
        token = self.next
        found = f"a {token.kind}" if token.kind in ("string", "number") else repr(token.text[:40])
        fix = _HABITS.get(token.text, "correct it, or wrap text that is no template in {% raw %}...{% endraw %}")
        self.lexer.fail(f"expected {wanted} but found {found}", fix, token.start)

    def unknown(self, what: str, name: Token, known: Iterable[str]) -> NoReturn:
        self.lexer.fail(f"{name.text[:80]!r} is not a {what}", nearest(name.text, known), name.start, f"unknown-{what}")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > MAX_NESTING:
            too_much(f"the template is nested more than {MAX_NESTING} deep")
        yield
        self.depth -= 1

    def listed(self, read: Callable[[], T], closer: str) -> list[T]:
        items: list[T] = []
        while not self.accept(closer):
            if items and not self.accept(","):
                self.unexpected(f"',' or {closer!r}")
            items.append(read())
        return items

    def expression(self) -> Node:
        with self.nested():
            node = self._operations(0)
            if not self.accept("?"):
                return node
            then = self.expression()
            self.expect(":")
            return nodes.choice(node, then, self.expression())

    def _operations(self, loosest: int) -> Node:
        node = self._operand()
        while _BINDING.get(sign := self.next.text, -1) >= loosest and self.accept(sign):
            if sign == "|":
                node = self.filtered(node)
            elif sign == "is":
                node = self._tested(node)
            else:
                node = nodes.binary(sign, node, self._operations(_BINDING[sign] + 1))
        return node

    def filtered(self, subject: Node) -> Node:
        library.load()
        name = self.take()
        if name.text not in library.FILTERS:
            self.unknown("filter", name, library.FILTERS)
        arguments = self._arguments() if self.accept("(") else Arguments([], {})
        subject = nodes.lenient(subject) if name.text == "default" else subject
        return self._builtin(name, library.FILTERS[name.text], arguments, subject)

    def _builtin(self, name: Token, entry: library.Builtin, arguments: Arguments, subject: Node | None) -> Node:
        try:
            return nodes.builtin(name.text, entry, arguments, subject)
        except FlowmillError as error:
            self.lexer.fail(error.problem.cause, error.problem.fix, name.start, error.code)

    def _tested(self, subject: Node) -> Node:
        negated, name = self.accept("not"), self.take()
        if name.text not in TESTS:
            self.unknown("test", name, TESTS)
        node = nodes.unary(TESTS[name.text], nodes.lenient(subject) if name.text == "defined" else subject)
        return nodes.unary(UNARY["not"], node) if negated else node

    def _arguments(self) -> Arguments:
        arguments = Arguments([], {})

        def read() -> None:
            if self.next.kind == "name" and self.sees("=", 1):
                name = self.take().text
                self.expect("=")
                arguments.named[name] = self.expression()
            elif arguments.named:
                self.unexpected("a named argument")
            else:
                arguments.positional.append(self.expression())

        self.listed(read, ")")
        return arguments

    def _operand(self) -> Node:
        first = self.next
        if first.text in UNARY and self.accept(first.text):
            with self.nested():
                return nodes.unary(UNARY[first.text], self._operand())
        if first.kind == "name" and first.text not in _WORDS and not self.sees("(", 1):
            node = nodes.path((self.take().text, *self._keys()))
        else:
            node = self._primary()
        while True:
            if self.sees("."):
                typed = self._typed(first)
                node = nodes.path(self._keys(), node, typed)
            elif self.accept("["):
                subscript = self.expression()
                self.expect("]")
                node = nodes.index(node, subscript, self._typed(first))
            else:
                return node

    def _typed(self, first: Token) -> str:
        """The source from `first` to here, for an error."""
        end = self.tokens[self.at - 1].end
        return (
            self.lexer.source[first.start : end]
            if end - first.start < 120
            else "..." + self.lexer.source[end - 80 : end]
        )

    def _keys(self) -> tuple[str, ...]:
        keys = []
        while self.accept("."):
            keys.append(self.take().text)
        return tuple(keys)

    def _primary(self) -> Node:
        kind = self.next.kind
        if kind == "number":
            digits = self.take(kind).text.removesuffix("L")
            return nodes.constant(float(digits) if "." in digits else int(digits))
        if kind == "string":
            return self._string()
        if kind == "name":
            name = self.take()
            return nodes.constant(_WORDS[name.text]) if name.text in _WORDS else self._call(name)
        if self.accept("["):
            return nodes.sequence(self.listed(self.expression, "]"))
        if self.accept("{"):
            return nodes.mapping(self.listed(self._pair, "}"))
        if not self.accept("("):
            self.unexpected("a value")
        node = self.expression()
        self.expect(")")
        return node

    def _pair(self) -> tuple[Node, Node]:
        key = self.expression()
        self.expect(":")
        return key, self.expression()

    def _string(self) -> Node:
        node = nodes.constant(self.take("string").text)
        while self.accept("#{"):
            node = nodes.binary("~", node, self.expression())
            self.expect("}")
            node = nodes.binary("~", node, nodes.constant(self.take("string").text))
        return node

    def _call(self, name: Token) -> Node:
        self.expect("(")
        arguments = self._arguments()
        if name.text in self.macro_names or name.text == "block":
            return self.local_call(name, arguments)
        self.calls.add(name.text)
        if name.text in library.SUPPLIED:
            return nodes.supplied(name.text, arguments)
        library.load()
        if name.text not in library.FUNCTIONS:
            self.unknown("function", name, [*library.FUNCTIONS, *library.SUPPLIED, *self.macro_names])
        return self._builtin(name, library.FUNCTIONS[name.text], arguments, None)

    def local_call(self, name: Token, arguments: Arguments) -> Node:
        """A call of one of the template's own macros or blocks."""
        raise NotImplementedError
