"""Making a result a plain value, and knowing from the source alone when it already is one."""

import ast
from datetime import timezone
from typing import Any

from flowmill.core.problem import FlowmillError
from flowmill.expressions.python.filters import Dropped
from flowmill.expressions.python.functions import GLOBALS
from flowmill.expressions.python.limits import CONTAINERS, FIXED, MAX_DEPTH, VIEWS, Lazy, Meter, too_much
from flowmill.expressions.python.methods import DIRECT, METHODS, kind_of, words

_SCALAR_FUNCTIONS = words("len str int float bool repr round abs any all isinstance datetime date timedelta")
_SCALAR_METHODS = (DIRECT | METHODS["str"].keys()) - words("get keys values items isocalendar find date time")
_SCALAR_METHODS |= words("now utcnow today fromisoformat fromtimestamp strptime strftime dumps")
_WHOLE = FIXED | {str, int, bytes, Dropped}
_MAX_WRITTEN = 500  # characters of constants in each item of a list
_MAX_UNWEIGHED = 64  # values read into one result


def plain(meter: Meter, value: Any) -> Any:
    """`value` with its generators, views and ranges as lists, once its size is known to be within limits."""
    if type(value) in _WHOLE:
        return value
    others: set[type] = set()
    meter.weigh(value, others)
    if others <= {Dropped}:
        return value
    return meter.checked(_convert(meter, value, 0))


def _convert(meter: Meter, value: Any, depth: int) -> Any:
    kind = type(value)
    if kind in _WHOLE:
        return value
    if depth > MAX_DEPTH:
        too_much(f"a value is nested more than {MAX_DEPTH} deep")
    if isinstance(value, str):
        return str(value)
    if isinstance(value, dict):
        pairs = meter.each(value.items(), 16)
        return {_convert(meter, key, depth + 1): _convert(meter, item, depth + 1) for key, item in pairs}
    if kind is Lazy:
        return plain(meter, list(meter.each(value, 2)))
    if kind is range:
        return meter.made(list(value))
    if kind in CONTAINERS or kind in VIEWS or isinstance(value, list | tuple):
        items = [_convert(meter, item, depth + 1) for item in meter.each(value, 8)]
        return kind(items) if kind in CONTAINERS else tuple(items) if isinstance(value, tuple) else items
    name = "HTML element" if hasattr(value, "get_text") else kind_of(value)
    fixes = {"function": "call it, with ()", "HTML element": "add .get_text()", "Match": "add .group()"}
    fix = fixes.get(
        name, "put str() around it" if kind is timezone else "give text, a number, a date, a list or a dict"
    )
    raise FlowmillError("expression-result", f"its result holds a value that cannot be kept: {name}", fix)


def is_scalar(node: ast.expr, shadowed: frozenset[str]) -> bool:
    """Whether `node` is sure to give a plain value that shares no parts: a constant, a number, a truth value, text."""
    match node:
        case ast.Constant(value):
            return not isinstance(value, complex)
        case ast.Compare() | ast.JoinedStr() | ast.UnaryOp(ast.Not()):
            return True
        case ast.UnaryOp(_, ast.Constant()):
            return is_scalar(node.operand, shadowed)
        case ast.Call(ast.Name(name)):
            return name in _SCALAR_FUNCTIONS and name not in shadowed
        case ast.Call(ast.Attribute(_, name)):
            return name in _SCALAR_METHODS
    return False


def needs_check(tree: ast.expr, shadowed: frozenset[str]) -> bool:
    """False when the result is only made of scalars and of distinct values that were read, however large those are."""
    return not _distinct(_reads(tree, shadowed))


def _distinct(reads: list[str] | None) -> bool:
    return reads is not None and len(set(reads)) == len(reads) <= _MAX_UNWEIGHED


def _reshapes(result: ast.expr, item: str, shadowed: frozenset[str]) -> bool:
    """Whether a loop's `result` is drawn from its `item` alone, so that the new list is about as large as the old."""
    nodes = list(ast.walk(result))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    written = sum(
        len(str(node.value)) for node in nodes if isinstance(node, ast.Constant) and type(node.value) is not int
    )
    alone = names - {item} <= GLOBALS - shadowed
    return alone and written <= _MAX_WRITTEN and _distinct(_reads(result, shadowed | {item}, item))


def _reads(node: ast.expr, shadowed: frozenset[str], item: str = "") -> list[str] | None:
    """What `node` reads into its result, or None if the result may hold anything else."""
    if is_scalar(node, shadowed):
        return []
    parts: list[ast.expr]
    key = ""
    match node:
        case ast.Name(name) if name == item or (
            name not in shadowed and (name[0] == "$" or name in ("context", "null"))
        ):
            return [name]
        case ast.Attribute(ast.Name("$"), "context"):
            return ["context"]
        case ast.Call(ast.Attribute(owner, "get" | "context"), [first, *default], []):
            parts, key = [owner, *default], ast.dump(first)
        case ast.Subscript(owner, index):
            parts, key = [owner], ast.dump(index)
        case ast.List(parts) | ast.Tuple(parts) | ast.BoolOp(_, parts):
            pass
        case ast.Dict(keys, values):
            parts = [*filter(None, keys), *values]
        case ast.ListComp(result, [ast.comprehension(ast.Name(name), rows)]) if _reshapes(result, name, shadowed):
            parts = [rows]
        case ast.Starred(inner):
            parts = [inner]
        case ast.BinOp(left, ast.Add() | ast.Div() | ast.FloorDiv(), right):
            parts = [left, right]
        case ast.BinOp(left, ast.Sub(), ast.Constant(int() | float())):
            parts = [left]
        case ast.IfExp(_, body, orelse):
            parts = [body, orelse]
        case _:
            return None
    found = [_reads(part, shadowed, item) for part in parts]
    if None in found:
        return None
    reads = [one or [] for one in found]
    if key:
        reads[0] = [read + key for read in reads[0]]
    if isinstance(node, ast.IfExp | ast.BoolOp):  # only one of the parts is the result
        return [read for n, one in enumerate(reads) for read in one if not any(read in done for done in reads[:n])]
    return [read for one in reads for read in one]
