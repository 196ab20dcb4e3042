"""A whole template to a closure: text, `{{ ... }}` and the `{% ... %}` tags."""

from collections.abc import Callable, Mapping
from typing import Any

from flowmill.core.problem import nearest
from flowmill.expressions.pebble import nodes
from flowmill.expressions.pebble.lexer import Token
from flowmill.expressions.pebble.nodes import Arguments
from flowmill.expressions.pebble.parser import ExpressionParser
from flowmill.expressions.pebble.scope import Body, Node, Scope
from flowmill.expressions.pebble.values import LISTS, kind_of, refuse, truth
from flowmill.expressions.python.limits import MAX_TEXT, check_text


def _printed(node: Node) -> Body:
    return lambda scope: value if type(value := node(scope)) is str else scope.text(value)


def _joined(parts: list[Body]) -> Body:
    def run(scope: Scope) -> str:
        pieces, size = [], 0
        for part in parts:
            pieces.append(piece := part(scope))
            if (size := size + len(piece)) > MAX_TEXT:
                check_text(size)
        scope.spend(size)
        return "".join(pieces)

    return parts[0] if len(parts) == 1 else run


def _loop(name: str, over: Node, body: Body, otherwise: Body) -> Body:
    def run(scope: Scope) -> str:
        items = over(scope)
        if items is None:
            return ""
        if isinstance(items, Mapping):
            items = [{"key": key, "value": value} for key, value in items.items()]
        elif not isinstance(items, LISTS):
            refuse(f"'for' cannot loop over {kind_of(items)}", "give it a list or a map; fromJson(text) reads one")
        if not items:
            return otherwise(scope)
        own: dict[str, Any] = {}
        outer, scope.names = scope.names, scope.frame(own)
        pieces, last = [], len(items) - 1
        try:
            for at, item in enumerate(items):
                scope.step(16)
                loop = {"index": at, "revindex": last - at, "length": last + 1, "first": not at, "last": at == last}
                own[name], own["loop"] = item, loop
                pieces.append(piece := body(scope))
                scope.spend(len(piece))
        finally:
            scope.names = outer
        return scope.joined(pieces)

    return run


class TemplateParser(ExpressionParser):
    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.macros: dict[str, tuple[dict[str, Node], Body]] = {}
        self.blocks: dict[str, Body] = {}
        self.printed: list[Node] = []
        self.reads_context = "_context" in source

    def template(self) -> tuple[Body, Node | None]:
        """What renders the template, and its expression if it is one `{{ ... }}` and nothing else."""
        body, _ = self._body()
        lone = (
            self.tokens[0][:2] == ("open", "{{") and self.tokens[-2][:2] == ("close", "}}") and len(self.printed) == 1
        )
        return body, self.printed[0] if lone else None

    def _body(self, *enders: str) -> tuple[Body, str]:
        """Read up to one of the tags in `enders`, and say which. The last of them is the one that must come."""
        parts: list[Body] = []
        start = self.next.start
        with self.nested():
            while self.next.kind != "end":
                if self.next.kind == "text":
                    parts.append(nodes.constant(self.take("text").text))
                elif self.take("open").text == "{{":
                    self.printed.append(self.expression())
                    parts.append(_printed(self.printed[-1]))
                    self.expect("}}")
                elif (tag := self.take()).text in enders:
                    return _joined(parts), tag.text
                elif tag.text in _TAGS:
                    parts.append(_TAGS[tag.text](self))
                    self.expect("%}")
                else:
                    self.unknown("tag", tag, [*_TAGS, "raw", "verbatim", *enders])
        if enders:
            self.lexer.fail(f"'{enders[-1].removeprefix('end')}' never ends", f"add {{% {enders[-1]} %}}", start)
        return _joined(parts), ""

    def _inside(self, *enders: str) -> tuple[Body, str]:
        self.expect("%}")
        return self._body(*enders)

    def _if(self) -> Body:
        branches: list[tuple[Node, Body]] = []
        ender = "elseif"
        while ender == "elseif":
            condition = self.expression()
            body, ender = self._inside("elseif", "else", "endif")
            branches.append((condition, body))
        otherwise = self._inside("endif")[0] if ender == "else" else nodes.constant("")

        def run(scope: Scope) -> str:
            for condition, body in branches:
                if truth(condition(scope)):
                    return body(scope)
            return otherwise(scope)

        return run

    def _for(self) -> Body:
        name = self.take().text
        if self.sees(","):
            self.lexer.fail(
                "'for' takes one name", "loop over a map's entries: entry.key, entry.value", self.next.start
            )
        self.expect("in")
        over = self.expression()
        body, ender = self._inside("else", "endfor")
        return _loop(name, over, body, self._inside("endfor")[0] if ender == "else" else nodes.constant(""))

    def _set(self) -> Body:
        name = self.take().text
        self.expect("=")
        value = self.expression()

        def run(scope: Scope) -> str:
            scope.assign(name, value(scope))
            return ""

        return run

    def _filter(self) -> Body:
        node = self.filtered(lambda scope: body(scope))  # the body comes later in the source
        while self.accept("|"):
            node = self.filtered(node)
        body: Body = self._inside("endfilter")[0]
        return _printed(node)

    def _block(self) -> Body:
        name = self.take("string" if self.next.kind == "string" else "name").text
        self.blocks[name] = self._inside("endblock")[0]
        if self.next.text == name:
            self.at += 1
        return self.blocks[name]

    def _macro(self) -> Body:
        name = self.take().text
        self.expect("(")
        defaults = dict(self.listed(self._parameter, ")"))
        self.macros[name] = defaults, self._inside("endmacro")[0]
        return nodes.constant("")

    def _parameter(self) -> tuple[str, Node]:
        return self.take().text, self.expression() if self.accept("=") else nodes.constant(None)

    def local_call(self, name: Token, arguments: Arguments) -> Node:
        macros, blocks, reads_context = self.macros, self.blocks, self.reads_context

        def macro(scope: Scope) -> str:
            defaults, body = macros[name.text]
            values, named = arguments.read(scope)
            if len(values) > len(defaults) or named.keys() - defaults.keys():
                refuse(f"the arguments do not fit {name.text}()", f"write {name.text}({', '.join(defaults)})")
            given = dict(zip(defaults, values, strict=False)) | named
            if reads_context:
                scope.shares, given["_context"] = True, dict(scope.names)

            def run(scope: Scope) -> str:
                given.update({key: default(scope) for key, default in defaults.items() if key not in given})
                return body(scope)

            return scope.enter(run, given)

        def block(scope: Scope) -> str:
            wanted = "".join(map(scope.text, arguments.read(scope)[0]))
            if wanted not in blocks:
                refuse("block() names no block of this template", nearest(wanted, blocks))
            return scope.enter(blocks[wanted], scope.names)

        return macro if name.text in self.macro_names else block


_TAGS: dict[str, Callable[[TemplateParser], Body]] = {
    "if": TemplateParser._if,
    "for": TemplateParser._for,
    "set": TemplateParser._set,
    "filter": TemplateParser._filter,
    "block": TemplateParser._block,
    "macro": TemplateParser._macro,
}
