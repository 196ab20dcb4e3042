"""A syntax tree to bytecode. Only the nodes listed here are built, and a guard goes in only where one is needed."""

import ast
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from flowmill.expressions.python import functions, methods, operators, results, text
from flowmill.expressions.python.filters import DROPPED, DROPPED_NAME, Pruned, prune
from flowmill.expressions.python.limits import Lazy, Meter
from flowmill.expressions.python.names import (
    Scope,
    dotted_path,
    forbidden,
    global_name,
    named_types,
    unknown_attribute,
    unknown_method,
    unknown_name,
)
from flowmill.expressions.python.source import DOLLAR, FILENAME, hush, is_dollar, quote, state_key, syntax_error
from flowmill.expressions.python.state import whole

Program = Callable[[Any, Any, Any], Any]  # ($, names, get)

# The program's own variables start with `$`, which no name in the source can.
_NAMES, _GET, _METER = "$names", "$get", "$meter"
_WORDS = {"null": None, "true": True, "false": False}
_GUARDS: dict[type, Callable[..., Any]] = {
    ast.Add: operators.add,
    ast.Sub: operators.subtract,
    ast.Mult: operators.multiply,
    ast.Mod: operators.modulo,
    ast.Pow: operators.power,
    ast.LShift: operators.shift,
    ast.BitOr: operators.union,
    ast.BitAnd: operators.intersect,
    ast.BitXor: operators.differ,
}
_DUNDERS = {"__add__": ast.Add, "__sub__": ast.Sub, "__mul__": ast.Mult, "__truediv__": ast.Div}


def _load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _dot(owner: ast.expr, name: str) -> ast.Attribute:
    return ast.Attribute(owner, name, ast.Load())


def _state_of(node: ast.expr, scope: Scope) -> ast.expr | None:
    """What `$`, `context` and `$.context` stand for. Each may be a state in layers."""
    match node:
        case ast.Name("context") if "context" not in scope:
            return _dot(_load(_NAMES), "state")
        case ast.Attribute(owner, "context") if is_dollar(owner):
            return _dot(_load(_NAMES), "state")
    return _load(DOLLAR) if is_dollar(node) else None


def _is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


def _is_constant_list(node: ast.expr) -> bool:
    return isinstance(node, ast.List | ast.Tuple) and all(isinstance(item, ast.Constant) for item in node.elts)


def _cost(nodes: Iterable[ast.AST]) -> int:
    """The steps charged for one pass through `nodes`. Displays cost most, since they take memory."""
    cost = 2
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.Dict | ast.Set | ast.DictComp | ast.SetComp | ast.GeneratorExp | ast.Lambda):
            cost += 16 + len(getattr(node, "keys", ())) + 4 * len(getattr(node, "elts", ()))
        elif isinstance(node, ast.List | ast.Tuple | ast.ListComp):
            cost += 6 + len(getattr(node, "elts", ()))
        elif isinstance(node, ast.Call | ast.BinOp | ast.Compare | ast.Subscript | ast.FormattedValue):
            cost += 1
    return cost


class Compiler:
    """Builds one program. With `seen`, the program also leaves there the last value of each node, to explain a failure.

    The line number of each instruction is the place of its node in `nodes`, counted from 1.
    """

    def __init__(self, tree: ast.expr, seen: dict[ast.AST, Any] | None = None) -> None:
        self.tree, self.seen = tree, seen
        self.nodes: list[ast.expr] = []
        self.globals: dict[str, Any] = {"__builtins__": {}, "__name__": FILENAME, DROPPED_NAME: DROPPED}
        self.metered = False

    def program(self) -> Program:
        assigned = frozenset(node.target.id for node in ast.walk(self.tree) if isinstance(node, ast.NamedExpr))
        body = self.build(self.tree, assigned)
        if results.needs_check(self.tree, assigned):
            body = self.guard(results.plain, body)
        if self.metered:
            meter = ast.NamedExpr(ast.Name(_METER, ast.Store()), ast.Call(self.bind(Meter), [], []))
            body = ast.BoolOp(ast.And(), [meter, body])
        parameters = ast.arguments([], [ast.arg(name) for name in (DOLLAR, _NAMES, _GET)], None, [], [], None, [])
        hush()
        try:
            code = compile(ast.fix_missing_locations(ast.Expression(ast.Lambda(parameters, body))), FILENAME, "eval")
        except SyntaxError as error:
            raise syntax_error("", error.msg) from None
        return eval(code, self.globals)  # type: ignore[no-any-return]

    def bind(self, value: Any) -> ast.Name:
        name = f"${len(self.globals)}"
        self.globals[name] = value
        return _load(name)

    def guard(self, call: Callable[..., Any], *args: ast.expr, keywords: Iterable[ast.keyword] = ()) -> ast.Call:
        self.metered = True
        return ast.Call(self.bind(call), [_load(_METER), *args], list(keywords))

    def build(self, node: ast.expr, scope: Scope) -> ast.expr:
        self.nodes.append(node)
        line = len(self.nodes)
        built = self._build(node, scope)
        if self.seen is not None and not isinstance(node, ast.Starred):
            built = ast.Call(self.bind(partial(self._note, node)), [built], [])
        built.lineno = built.end_lineno = line
        built.col_offset = built.end_col_offset = 0
        return built

    def _note(self, node: ast.expr, value: Any) -> Any:
        assert self.seen is not None
        self.seen[node] = value
        return value

    def all(self, nodes: Iterable[ast.expr], scope: Scope) -> list[ast.expr]:
        return [self.build(node, scope) for node in nodes]

    def looked_into(self, node: ast.expr, scope: Scope) -> ast.expr:
        """A value of which only one key is read, so that a state need not be made whole."""
        return (self.seen is None and _state_of(node, scope)) or self.build(node, scope)

    def key(self, node: ast.expr, scope: Scope) -> ast.expr:
        """A value about to be hashed or compared."""
        if isinstance(node, ast.Starred):
            return ast.Starred(self.guard(_each_checked, self.build(node.value, scope)), ast.Load())
        built = self.build(node, scope)
        return built if results.is_scalar(node, scope) else self.guard(Meter.checked, built)

    def _build(self, node: ast.expr, scope: Scope) -> ast.expr:
        if name := global_name(node, scope):
            return self.global_value(name)
        match node:
            case ast.Constant(value) if value is not ... and not isinstance(value, complex):
                return ast.Constant(value)
            case ast.Name():
                return self.name(node, scope)
            case ast.Attribute():
                return self.attribute(node, scope)
            case ast.Call():
                return self.call(node, scope)
            case ast.BinOp(left, op, right) if not isinstance(op, ast.MatMult):
                return self.binary(left, op, right, scope)
            case ast.Compare():
                return self.compare(node, scope)
            case ast.BoolOp(op, values):
                return ast.BoolOp(op, self.all(values, scope))
            case ast.UnaryOp(op, operand):
                return ast.UnaryOp(op, self.build(operand, scope))
            case ast.IfExp(test, body, orelse):
                return ast.IfExp(*self.all((test, body, orelse), scope))
            case ast.Subscript(owner, ast.Slice(lower, upper, step)):
                bounds = ast.Slice(*(bound and self.build(bound, scope) for bound in (lower, upper, step)))
                return self.guard(Meter.made, ast.Subscript(self.build(owner, scope), bounds, ast.Load()))
            case ast.Subscript(owner, index):
                return ast.Subscript(self.looked_into(owner, scope), self.key(index, scope), ast.Load())
            case ast.List(items) | ast.Tuple(items):
                return type(node)(self.all(items, scope), ast.Load())
            case ast.Set(items):
                return ast.Set([self.key(item, scope) for item in items])
            case ast.Dict(keys, values):
                pairs = zip(keys, self.all(values, scope), strict=True)
                entries = [value if key else self.guard(Meter.made, value) for key, value in pairs]
                return ast.Dict([key and self.key(key, scope) for key in keys], entries)
            case ast.Starred(items):
                return ast.Starred(self.guard(Meter.each, self.build(items, scope), ast.Constant(2)), ast.Load())
            case ast.JoinedStr(parts):
                pieces = [ast.FormattedValue(self.build(part, scope), -1, None) for part in parts]
                return self.guard(Meter.made, ast.JoinedStr([*pieces]))
            case ast.FormattedValue(value, conversion, spec):
                layout = self.build(spec, scope) if spec else ast.Constant("")
                letter = ast.Constant(chr(conversion) if conversion > 0 else "")
                return self.guard(text.field, self.build(value, scope), layout, letter)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self.comprehension(node, scope)
            case ast.Lambda():
                return self.function(node, scope)
            case ast.NamedExpr(target, value):
                return ast.NamedExpr(self.target(target), self.build(value, scope))
            case Pruned():
                return ast.Call(self.bind(prune), [self.build(node.value, scope)], [])
        raise forbidden(f"{quote(node)} is not allowed", "use a Python connector for what an expression cannot do")

    def global_value(self, name: str) -> ast.expr:
        if name in functions.CONSTANTS:
            return self.bind(functions.CONSTANTS[name])
        if name in functions.MODULES:
            raise forbidden(
                f"`{name}` is a module, not a value", f"call one of its functions, or write '{name}' for the text"
            )
        return self.guard(functions.function, ast.Constant(name))

    def name(self, node: ast.Name, scope: Scope) -> ast.expr:
        name = node.id
        if (key := state_key(node)) is not None:
            return ast.Call(_dot(_dot(_load(_NAMES), "state"), "get"), [ast.Constant(key)], [])
        if state := _state_of(node, scope):
            return ast.Call(self.bind(whole), [state], [])
        if name in scope or name == DROPPED_NAME:
            return _load(name)
        if name in _WORDS:
            return ast.Constant(_WORDS[name])
        raise unknown_name(name, scope)

    def attribute(self, node: ast.Attribute, scope: Scope) -> ast.expr:
        owner, name = node.value, node.attr
        if state := _state_of(node, scope):
            return ast.Call(self.bind(whole), [state], [])
        if is_dollar(owner) and name == "run":
            return _dot(_load(_NAMES), "run")
        if is_dollar(owner) and name == "get":
            return self.guard(_getter, self.dollar_get())
        match node:
            case ast.Attribute(ast.Call(ast.Name("type")), "__name__") if "type" not in scope:
                return _dot(self.build(owner, scope), "name")
        if not is_dollar(owner) and name in methods.PROPERTIES:
            value = _dot(self.build(owner, scope), name)
            return self.guard(Meter.made, value) if name == "text" else value
        if not is_dollar(owner) and name in methods.METHOD_NAMES:
            return self.guard(partial(partial, methods.call), ast.Constant(name), self.build(owner, scope))
        self.build(dotted_path(node)[0], scope)  # a mistake there comes first
        raise unknown_attribute(node)

    def dollar_get(self) -> ast.expr:
        return ast.BoolOp(ast.Or(), [_load(_GET), _dot(_load(DOLLAR), "get")])

    def call(self, node: ast.Call, scope: Scope) -> ast.expr:
        callee = node.func
        method = callee.attr if isinstance(callee, ast.Attribute) else ""
        name = global_name(callee, scope)
        spread = any(isinstance(arg, ast.Starred) for arg in node.args)
        hashed = (len(node.args) if spread else 1) if method in ("get", "context") else 0
        args = [self.key(arg, scope) for arg in node.args[:hashed]] + self.all(node.args[hashed:], scope)
        keywords = [ast.keyword(word.arg, self.build(word.value, scope)) for word in node.keywords]
        if name in functions.PLAIN:
            return ast.Call(self.bind(functions.PLAIN[name]), args, keywords)
        if name == "isinstance" and len(args) == 2 and not spread and (kinds := named_types(node.args[1], scope)):
            return ast.Call(self.bind(isinstance), [args[0], self.bind(kinds)], keywords)
        if name in functions.GUARDED:
            return self.guard(functions.GUARDED[name], *args, keywords=keywords)
        if name or not isinstance(callee, ast.Attribute):
            return ast.Call(self.build(callee, scope), args, keywords)
        if is_dollar(callee.value) and method == "holiday":
            from flowmill.expressions.python.holiday import holiday

            return self.guard(holiday, *args, keywords=keywords)
        if is_dollar(callee.value) and method in ("get", "context", "fill"):
            state = _dot(_load(_NAMES), "state")
            if method == "fill":
                return self.guard(functions.fill, state, *args, keywords=keywords)
            return ast.Call(self.dollar_get() if method == "get" else _dot(state, "get"), args, keywords)
        if method in _DUNDERS and len(args) == 1 and not spread:
            return self.operate(self.build(callee.value, scope), _DUNDERS[method](), args[0])
        owner = (self.looked_into if method == "get" else self.build)(callee.value, scope)
        if method in methods.DIRECT:
            return ast.Call(_dot(owner, method), args, keywords)
        if method in methods.METHOD_NAMES:
            return self.guard(methods.call, ast.Constant(method), owner, *args, keywords=keywords)
        raise unknown_method(method)

    def binary(self, left: ast.expr, op: ast.operator, right: ast.expr, scope: Scope) -> ast.expr:
        first, second = self.all((left, right), scope)
        if isinstance(op, ast.Add | ast.Sub) and (_is_number(left) or _is_number(right)):
            return ast.BinOp(first, op, second)
        return self.operate(first, op, second)

    def operate(self, left: ast.expr, op: ast.operator, right: ast.expr) -> ast.expr:
        return self.guard(_GUARDS[type(op)], left, right) if type(op) in _GUARDS else ast.BinOp(left, op, right)

    def compare(self, node: ast.Compare, scope: Scope) -> ast.expr:
        sides = [node.left, *node.comparators]
        if len(sides) > 2:
            first, *rest = (self.key(side, scope) for side in sides)
            return ast.Compare(first, node.ops, rest)
        (op,), left = node.ops, self.build(sides[0], scope)
        right = (self.looked_into if isinstance(op, ast.In | ast.NotIn) else self.build)(sides[1], scope)
        if isinstance(op, ast.In | ast.NotIn):
            if not _is_constant_list(sides[1]):
                found = self.guard(operators.contains, left, right)
                return found if isinstance(op, ast.In) else ast.UnaryOp(ast.Not(), found)
        elif not isinstance(op, ast.Is | ast.IsNot) and not any(results.is_scalar(side, scope) for side in sides):
            right = self.guard(Meter.checked, right)  # a comparison ends with its smaller side, so one check is enough
        return ast.Compare(left, [op], [right])

    def target(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name) if not name.startswith("__") or not name.strip("_"):
                return ast.Name(name, ast.Store())
            case ast.Tuple(items) | ast.List(items):
                return ast.Tuple([self.target(item) for item in items], ast.Store())
            case ast.Starred(rest):
                return ast.Starred(self.target(rest), ast.Store())
        raise forbidden(f"{quote(node)} cannot be assigned to", "use a simple name")

    def comprehension(
        self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp, scope: Scope
    ) -> ast.expr:
        yields = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        loops = []
        for loop in node.generators:
            if loop.is_async:
                raise forbidden("`async for` is not allowed", "write `for`")
            cost = _cost([*loop.ifs, *(yields if loop is node.generators[-1] else ())])
            items = self.guard(Meter.each, self.build(loop.iter, scope), ast.Constant(cost))
            parts = list(ast.walk(loop.target))
            if any(isinstance(part, ast.Starred) for part in parts):
                items = self.guard(_each_copied, items)
            scope |= {part.id for part in parts if isinstance(part, ast.Name)}
            loops.append(ast.comprehension(self.target(loop.target), items, self.all(loop.ifs, scope), 0))
        if isinstance(node, ast.DictComp):
            return ast.DictComp(self.key(node.key, scope), self.build(node.value, scope), loops)
        if isinstance(node, ast.SetComp):
            return ast.SetComp(self.key(node.elt, scope), loops)
        if isinstance(node, ast.ListComp):
            return ast.ListComp(self.build(node.elt, scope), loops)
        return ast.Call(self.bind(Lazy), [ast.GeneratorExp(self.build(node.elt, scope), loops)], [])

    def function(self, node: ast.Lambda, scope: Scope) -> ast.expr:
        given = node.args
        if given.posonlyargs or given.vararg or given.kwonlyargs or given.kwarg:
            raise forbidden("a lambda takes only named parameters", "write lambda a, b: ...")
        names = [self.target(_load(arg.arg)).id for arg in given.args]
        parameters = ast.arguments([], list(map(ast.arg, names)), None, [], [], None, self.all(given.defaults, scope))
        charge = self.guard(Meter.step, ast.Constant(8 + _cost([node.body])))
        return ast.Lambda(parameters, ast.BoolOp(ast.Or(), [charge, self.build(node.body, scope.union(names))]))


def _getter(meter: Meter, get: Callable[..., Any]) -> Callable[..., Any]:
    return lambda key, *default: get(meter.checked(key), *default)


def _each_checked(meter: Meter, items: Any) -> Iterable[Any]:
    return map(meter.checked, meter.each(items, 4))


def _each_copied(meter: Meter, items: Any) -> Iterable[Any]:
    """For `first, *rest`, which copies each item."""
    for item in items:
        meter.spend(meter.weigh(item))
        yield item
