"""Runs a Python source that may `return` at its top level. It uses nothing but the standard library."""

import ast
import json
import linecache
import os
import sys
import traceback
from types import ModuleType
from typing import Any

NAME = "<source>"


class TopLevel(ast.NodeTransformer):
    """Rewrites the few statements that are allowed in a module and not in a function."""

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            return ast.parse("\n" * (node.lineno - 1) + f"exec({ast.unparse(node)!r}, globals())").body[0]
        if isinstance(node, ast.AnnAssign):
            node.simple = 0
        is_scope = type(node) in (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
        return node if is_scope else self.generic_visit(node)


def as_function(source: str, names: dict[str, Any]) -> Any:
    body = TopLevel().visit(ast.parse(source, NAME)).body
    futures = [each for each in body if getattr(each, "module", "") == "__future__"]
    tree: Any = ast.parse("def script(): pass")
    function = tree.body[0]
    function.body += [each for each in body if each not in futures]
    tree.body[:0] = futures

    def compiled() -> Any:
        made: dict[str, Any] = {}
        exec(compile(ast.fix_missing_locations(tree), NAME, "exec"), names, made)
        return made["script"]

    # Its variables become the module's, as they would be in a file.
    code = compiled().__code__
    own = [name for name in (*code.co_varnames, *code.co_cellvars) if name.isidentifier()]
    function.body.insert(0, ast.Global(own or ["inputs"]))
    return compiled()


def plain(value: Any) -> Any:
    for method in ("isoformat", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"the script returned a {type(value).__name__}, which has no JSON form")


def main() -> None:
    path = sys.argv.pop()
    sys.path[0] = os.path.dirname(path)
    with open(path, encoding="utf-8") as file, open(os.environ["FLOWMILL_INPUTS"], "rb") as given:
        source, inputs = file.read(), json.load(given)
    linecache.cache[NAME] = (len(source), None, source.splitlines(True), NAME)
    ours, module = sys.modules["__main__"], ModuleType("__main__")
    vars(module).update({"inputs": inputs, **inputs, "__file__": path, "__caller__": ours})
    sys.modules["__main__"] = module
    try:
        result = json.dumps(as_function(source, vars(module))(), default=plain)
    except Exception as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename != NAME:
            trace = trace.tb_next
        traceback.print_exception(type(error), error, trace)
        sys.exit(1)
    with open(os.environ["FLOWMILL_RESULT"], "w") as written:
        written.write(result)


if __name__ == "__main__":
    main()
