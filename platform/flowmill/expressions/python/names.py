"""What a name or a dotted name in the source stands for, and what to say when it stands for nothing."""

import ast

from flowmill.core.problem import FlowmillError, nearest
from flowmill.expressions.python.functions import ALIASES, CONSTANTS, GLOBALS, TYPES
from flowmill.expressions.python.methods import CHANGING, METHOD_NAMES
from flowmill.expressions.python.source import is_dollar, quote

Scope = frozenset[str]  # the names that loops, lambdas and `:=` have bound


def forbidden(cause: str, fix: str) -> FlowmillError:
    return FlowmillError("expression-forbidden", cause, fix)


def global_name(node: ast.expr, scope: Scope) -> str | None:
    """The dotted name, if `node` is a global or a member of one."""
    match node:
        case ast.Name(name) if name in GLOBALS and name not in scope:
            pass
        case ast.Call(ast.Name("__import__"), [ast.Constant("datetime" | "time" | "json" | "math" | "re" as name)]):
            pass
        case ast.Attribute(owner, member) if (parent := global_name(owner, scope)) and parent not in CONSTANTS:
            if (name := f"{parent}.{member}") not in GLOBALS:
                known = [one for one in GLOBALS if one.startswith(f"{parent}.")]
                raise forbidden(f"`{name}` is not available", nearest(name, known) or f"call {parent}() first")
        case _:
            return None
    return ALIASES.get(name, name)


def named_types(node: ast.expr, scope: Scope) -> tuple[type, ...]:
    """The classes, if `node` only names some."""
    names = [global_name(one, scope) or "" for one in (node.elts if isinstance(node, ast.Tuple) else [node])]
    return tuple(TYPES[name] for name in names) if TYPES.keys() >= set(names) else ()


def unknown_name(name: str, scope: Scope) -> FlowmillError:
    known = [*scope, "context", "None", "True", "False", *(one for one in GLOBALS if "." not in one)]
    fix = nearest(name, known, f"write $.get({name!r}) for a value or {name!r} for the text")
    if name == "__import__":
        fix = "only datetime, time, json, math and re can be imported; use a Python connector for the rest"
    return FlowmillError("unknown-name", f"`{name}` is not a name that expressions know", fix)


def unknown_method(name: str) -> FlowmillError:
    if name in ("map", "filter", "forEach"):
        return forbidden(f"`.{name}()` is not available", "use a comprehension: [x['id'] for x in rows if x['ok']]")
    if name in CHANGING:
        fix = "build a new one, as in [*items, item], {**entries, 'key': value} or sorted(items)"
        return forbidden(f"`.{name}()` would change a value in place", fix)
    return forbidden(f"`.{name}()` is not available", nearest(name, METHOD_NAMES, "use a Python connector"))


def dotted_path(node: ast.Attribute) -> tuple[ast.expr, list[str]]:
    """`$.event.name` as `$` and its keys."""
    keys, root = [node.attr], node.value
    while isinstance(root, ast.Attribute) and not (is_dollar(root.value) and root.attr in ("context", "run")):
        keys, root = [root.attr, *keys], root.value
    return root, keys


def unknown_attribute(node: ast.Attribute) -> FlowmillError:
    root, keys = dotted_path(node)
    gets = "".join(f".get({key!r}, {{}})" for key in keys[:-1]) + f".get({keys[-1]!r})"
    fix = f"write {quote(root).strip('`')}{gets}"
    if hidden := [key for key in keys if key.startswith("__")]:
        return forbidden(f"`.{hidden[0]}` is not allowed", "use a Python connector for what an expression cannot do")
    return forbidden(f"{quote(node)} reads a key with a dot", fix)
