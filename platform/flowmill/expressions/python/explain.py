"""Why an expression failed, in the words of its source.

The work is all done after the failure: the expression is run again in a form that notes the value of every node.
Messages name keys, types and lengths, never the values.
"""

import ast
import re
from itertools import islice
from traceback import walk_tb
from typing import Any

from flowmill.core.problem import FlowmillError, Position, nearest
from flowmill.expressions.python.compiler import Compiler
from flowmill.expressions.python.methods import kind_of
from flowmill.expressions.python.patterns import MAX_MATCH_SECONDS
from flowmill.expressions.python.source import FILENAME, is_dollar, quote, state_key
from flowmill.expressions.python.state import whole

_KINDS = {"NoneType": "None", "str": "text", "int": "a number", "float": "a number", "bool": "a boolean"}
_EXHAUSTED: dict[type, tuple[str, str]] = {
    RecursionError: ("it goes too deep", "check that each lambda that calls itself comes to an end"),
    MemoryError: ("it ran out of memory", "work on less at a time"),
    TimeoutError: (
        f"a regular expression took more than {MAX_MATCH_SECONDS:g} seconds",
        "avoid a repeat inside a repeat, as in (a+)+",
    ),
}


def placed(error: FlowmillError, source: str, at: Position | None) -> FlowmillError:
    """`error`, saying which expression it is about."""
    return FlowmillError(error.code, f"in {quote(source)}: {error.problem.cause}", error.problem.fix, at)


def explain(error: Exception, source: str, at: Position | None, tree: ast.expr, given: tuple[Any, ...]) -> Exception:
    """The error to show for `error`, which the expression raised when called with `given`."""
    if type(error) in _EXHAUSTED:
        error = FlowmillError("expression-limit", *_EXHAUSTED[type(error)])
    if not isinstance(error, FlowmillError):
        error = FlowmillError("expression-failed", *_Failure(error, source, tree, given).describe())
    return placed(error, source, at)


def _kind(value: Any) -> str:
    return _KINDS.get(kind_of(value), f"a {kind_of(value)}")


class _Failure:
    def __init__(self, error: Exception, source: str, tree: ast.expr, given: tuple[Any, ...]) -> None:
        self.error, self.source, self.tree = error, source, tree
        self.dollar, self.state = whole(given[0]), whole(getattr(given[1], "state", {}))
        self.seen: dict[ast.AST, Any] = {}
        self.node: ast.expr | None = None
        compiler = Compiler(tree, self.seen)
        try:
            compiler.program()(*given)
        except Exception as again:
            lines = [line for frame, line in walk_tb(again.__traceback__) if frame.f_code.co_filename == FILENAME]
            if lines and type(again) is type(error):
                self.node = compiler.nodes[lines[-1] - 1]

    def value(self, node: ast.AST) -> Any:
        """The last value of `node`, or ... if it never had one."""
        return self.dollar if is_dollar(node) else self.seen.get(node, ...)

    def describe(self) -> tuple[str, str]:
        """The cause and the fix."""
        error, node = self.error, self.node
        match node, error:
            case ast.Subscript(owner, index), IndexError() if hasattr(items := self.value(owner), "__len__"):
                size = f"its length is {len(items):,}" if items else "it is empty"
                reason = f" ({missing[0]})" if (missing := self.missing(owner)) else ""
                return (
                    f"{quote(owner)} has no item {quote(index)}: {size}{reason}",
                    "check its length first, with len()",
                )
            case ast.Subscript(owner, index), KeyError() if isinstance(entries := self.value(owner), dict):
                return self.no_key(quote(owner), entries, index, "use .get() with a default")
            case ast.Call(ast.Attribute(owner, name)) | ast.Attribute(owner, name), AttributeError():
                if (subject := self.value(owner)) is None:
                    return self.none(owner, f"so it has no .{name}", "''" if hasattr("", name) else "{}")
                if subject is not ...:
                    fixes = {"dict": f"read a key with .get({name!r})", "list": "take one item first, as in [0]"}
                    other = "parse it first, with json.loads()" if (name, type(subject)) == ("get", str) else ""
                    cause = f"{quote(owner)} is {_kind(subject)}, which has no .{name}"
                    return cause, fixes.get(
                        kind_of(subject), other or "convert it first, or check it with isinstance()"
                    )
            case _, StopIteration():
                return "next() found no item", "give it a default: next(..., None)"
            case _, ZeroDivisionError():
                return f"{quote(node or self.tree)} divides by zero", "check the divisor first: a / b if b else 0"
        operands = self.operands()
        if isinstance(error, TypeError):
            for operand in operands:
                if self.value(operand) is None and not isinstance(operand, ast.Constant):
                    return self.none(
                        operand,
                        f"so {'the expression' if node is self.tree else quote(node or '')} fails",
                        self.stand_in(),
                    )
        known = [one for one in operands if self.value(one) is not ... and not isinstance(one, ast.Constant)]
        kinds = ", ".join(f"{quote(one, 40)} is {_kind(self.value(one))}" for one in known[:3])
        where = "" if node in (None, self.tree) else f"{quote(node or '')} failed: "
        fix = "convert with str(), int() or list()" if isinstance(error, TypeError) else "check the value it is given"
        return f"{where}{self.message()}{f' ({kinds})' if kinds else ''}", fix

    def stand_in(self) -> str:
        """A default that would suit the failed node in place of None."""
        match self.node:
            case ast.Dict() | ast.Subscript(_, ast.Constant(str())):
                return "{}"
            case ast.Call(ast.Name("int" | "float" | "round" | "abs" | "range" | "timedelta")):
                return "0"
            case ast.Call(ast.Attribute(_, name)) if name != "join":
                return "''"
            case ast.BinOp() | ast.UnaryOp() | ast.Compare(_, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()]):
                kinds = {type(self.value(operand)) for operand in self.operands()}
                return "''" if str in kinds else "[]" if list in kinds else "0"
        return "[]"

    def operands(self) -> list[ast.expr]:
        match self.node:
            case None:
                return []
            case ast.Call(_, parts) | ast.List(parts) | ast.Tuple(parts):
                spread = [part.value for part in parts if isinstance(part, ast.Starred)]
                return spread or (parts if isinstance(self.node, ast.Call) else [])
            case ast.Dict(keys, values):
                return [value for key, value in zip(keys, values, strict=True) if key is None]
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return [loop.iter for loop in self.node.generators]
        return [child for child in ast.iter_child_nodes(self.node) if isinstance(child, ast.expr)]

    def message(self) -> str:
        """Python's own words, less the data that they quote, which may be a secret."""
        words = str(self.error)[:2000]
        if isinstance(self.error, KeyError):
            words = f"there is no key {words}"
        if not isinstance(self.error, TypeError | AttributeError | NameError):
            quoted = r"""(?<!\w)b?(['"])((?:\\.|(?!\1).)*)(?:\1|$)|(?<=data remains: )()(.+)"""
            words = re.sub(quoted, lambda part: part[0] if (part[2] or part[0]) in self.source else "...", words)
        return words[:200] or type(self.error).__name__

    def none(self, node: ast.expr, effect: str, default: str) -> tuple[str, str]:
        if missing := self.missing(node, default):
            return f"{quote(node)} is None because {missing[0]}, {effect}", missing[1]
        return f"{quote(node)} is None, {effect}", f"give it a fallback: ({quote(node, 60).strip('`')} or {default})"

    def missing(self, node: ast.expr, default: str = "...") -> tuple[str, str] | None:
        """The cause and the fix, if `node` looked up a key that is not there."""
        if (name := state_key(node)) is not None:
            fix = f"give a default: context.get({name!r}, {default})"
            return None if name in self.state else self.no_key("the state", self.state, ast.Constant(name), fix)
        match node:
            case ast.Call(ast.Attribute(owner, "get" | "context" as how), [key, *_]):
                entries = self.state if how == "context" else self.value(owner)
                if isinstance(entries, dict) and self.value(key) not in entries:
                    if not entries and (earlier := self.missing(owner, "{...}")):
                        return earlier
                    fix = f"give a default: .{how}({quote(key).strip('`')}, {default})"
                    return self.no_key("the state" if how == "context" else quote(owner), entries, key, fix)
        return None

    def no_key(self, owner: str, entries: dict[Any, Any], key: ast.expr, otherwise: str) -> tuple[str, str]:
        if not isinstance(key, ast.Constant):
            return f"{owner} has no key equal to {quote(key)}", otherwise
        known = [name for name in islice(entries, 1000) if isinstance(name, str) and len(name) <= 80]
        return f"{owner} has no key {quote(key).strip('`')}", nearest(str(key.value), known, otherwise)
