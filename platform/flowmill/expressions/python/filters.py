"""Telling a None that an expression spells out from one that a missing input left behind.

Only the first may switch a search filter off; otherwise a missing user id would match everyone's documents.
"""

import ast
from copy import copy
from enum import Enum
from typing import Any, Final


class Dropped(Enum):
    DROPPED = "dropped"


DROPPED: Final = Dropped.DROPPED
DROPPED_NAME = "$dropped"


def prune(value: Any) -> Any:
    """`value` without its dropped entries, and itself dropped if they were all it had."""
    if isinstance(value, dict):
        kept: Any = {key: item for key, item in value.items() if item is not DROPPED}
    else:
        kept = [item for item in value if item is not DROPPED]
    return DROPPED if value and not kept else kept


class Pruned(ast.expr):
    """A dict or list display that may hold dropped entries."""

    _fields = ("value",)
    value: ast.expr


def mark_dropped(node: ast.expr, chosen: bool = False, may_drop: bool = True) -> ast.expr:
    """`node` with DROPPED for each None that a conditional or an `or` gives as a result; the same object if none is."""
    none = getattr(node, "id", None) == "null" or (isinstance(node, ast.Constant) and node.value is None)
    if none and chosen and may_drop:
        return ast.Name(DROPPED_NAME, ast.Load())
    new: Any = copy(node)
    match node:
        case ast.IfExp():
            new.body, new.orelse = (mark_dropped(side, True, may_drop) for side in (node.body, node.orelse))
        case ast.BoolOp():
            new.values = [*node.values[:-1], mark_dropped(node.values[-1], isinstance(node.op, ast.Or), may_drop)]
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            new.values = [value if key is None else mark_dropped(value) for key, value in pairs]
        case ast.List():
            # A None among the values of `$in` is a value, but the clauses of `$or` are filters.
            new.elts = [mark_dropped(item, may_drop=False) for item in node.elts]
    if all(old is now for old, now in zip(ast.iter_child_nodes(node), ast.iter_child_nodes(new), strict=True)):
        return node
    return Pruned(value=new) if isinstance(node, ast.Dict | ast.List) else new  # type: ignore[call-arg]
