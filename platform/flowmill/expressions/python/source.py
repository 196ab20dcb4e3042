"""Source text with `$` in it, to a syntax tree and back.

Each `$` and `$.(key)` is swapped for a name, and Python's own tokeniser then decides whether that name is code or lies
inside a string, where it is swapped back. So f-strings need no rules of their own on any version of Python.
"""

import ast
import re
import warnings

from flowmill.core.problem import FlowmillError
from flowmill.expressions.python.limits import MAX_NESTING, MAX_SOURCE, check_bits, too_much

FILENAME = "<expression>"

# Names that no source can spell. A state key follows STATE_KEY.
DOLLAR = "$"
STATE_KEY = "$."

_MARKS = r"""\$\.\(\s*(?:'([^'\n]*)'|"([^"\n]*)"|([^\s()'"$\\{}][^()'"$\\{}\n]*+))\s*\)|\$|!==|==="""


def hush() -> None:
    """Python warns of such things as '\\d' and `x is 1`, which work, and bs4 of XML.

    Called before each compile, since any library may put a filter in front. `catch_warnings` is unsafe with threads.
    """
    warnings.filterwarnings("ignore", module=rf"{FILENAME}|flowmill\.expressions\.|bs4|soupsieve")


def parse(source: str) -> ast.expr:
    """The tree of `source`, in which `$` and `$.(key)` are names."""
    if len(source) > MAX_SOURCE:
        too_much(f"it is longer than {MAX_SOURCE:,} characters")
    marks = _Marks(source)
    hush()
    try:
        tree = ast.parse(f"({marks.code}\n)", FILENAME, "eval").body
        if (tree.lineno, tree.col_offset) == (1, 0):  # the source may have closed our bracket, as `1) + (2` does
            ast.parse(f"[{marks.code}\n]", FILENAME, "eval")
    except (SyntaxError, ValueError) as error:
        raise syntax_error(source, marks.restored(str(getattr(error, "msg", error)))) from None
    except (RecursionError, MemoryError):
        too_much(f"it is nested more than {MAX_NESTING} deep")
    if isinstance(tree, ast.Tuple) and not tree.elts and not source.lstrip().startswith("("):
        raise syntax_error(source, "it is empty")
    level: list[ast.AST] = [tree]
    for _ in range(MAX_NESTING + 1):
        level = [child for node in level for child in ast.iter_child_nodes(node) if child._fields]
        if not level:
            break
    else:
        too_much(f"it is nested more than {MAX_NESTING} deep")
    return marks.visit(tree)  # type: ignore[no-any-return]


def syntax_error(source: str, reason: str) -> FlowmillError:
    fix = "write one Python expression; text goes in quotes, as in \"'some text'\""
    if reason.startswith(("invalid character", "invalid non-printable")):
        fix = "type plain quotes, dashes and spaces in place of those that a word processor made"
    elif name := re.search(r"\$\{?(\w+)", source):
        fix = f"write $.get({name[1]!r}) for a value; a secret's $NAME must be the whole string"
    elif "&&" in source or "||" in source:
        fix = "write `and` for && and `or` for ||"
    elif "{{" in source:
        fix = "write $.get('name') in place of {{ name }}"
    return FlowmillError("expression-syntax", f"it is not a Python expression: {reason}", fix)


def quote(source: str | ast.AST, length: int = 80) -> str:
    """Source or a part of its tree, on one short line, for a message."""
    if isinstance(source, ast.AST):
        source = re.sub(r"\$\.<(.*?)>", r"$.(\1)", ast.unparse(source))
    line = " ".join(source[: 20 * length].split())
    return f"`{line}`" if len(line) <= length else f"`{line[: length - 3]}...`"


def state_key(node: ast.AST) -> str | None:
    """The key, if `node` is a `$.(key)`."""
    return node.id[3:-1] if isinstance(node, ast.Name) and node.id.startswith(STATE_KEY) else None


def is_dollar(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == DOLLAR


def results_of(node: ast.expr) -> list[ast.expr]:
    """The parts of which the value may be one, past `if`, `or` and the last of an `and`."""
    match node:
        case ast.IfExp(_, first, second):
            return [*results_of(first), *results_of(second)]
        case ast.BoolOp(op, values):
            return [one for each in (values if isinstance(op, ast.Or) else values[-1:]) for one in results_of(each)]
    return [node]


def spells_list(node: ast.expr) -> bool:
    """Whether the source shows that it gives a list, as `[x]` and `$.get('rows', [])` do."""
    match node:
        case ast.List() | ast.ListComp() | ast.Call(ast.Name("list" | "sorted")):
            return True
        case ast.Call(ast.Attribute(_, "get"), [_, inner]) | ast.Subscript(inner, ast.Slice()):
            return spells_list(inner)
        case ast.IfExp(_, first, second) | ast.BinOp(first, _, second) | ast.BoolOp(_, [*_, first, second]):
            return spells_list(first) or spells_list(second)
    return False


class _Marks(ast.NodeTransformer):
    def __init__(self, source: str) -> None:
        self.stem = "_dollar_"
        while self.stem in source:
            self.stem = f"_{len(self.stem)}{self.stem}"
        self.found: list[re.Match[str]] = []
        self.code = re.sub(_MARKS, self._mark, source)

    def _mark(self, match: re.Match[str]) -> str:
        if match[0][0] != "$":
            # JavaScript's `!==` and `===`. In code a form feed is a space; in a string it is swapped back.
            return match[0][:2] + "\f\f\f"
        self.found.append(match)
        return f" {self.stem}{len(self.found) - 1}_ "

    def restored(self, text: str) -> str:
        text = re.sub(rf" ?{self.stem}(\d+)_ ?", lambda mark: self.found[int(mark[1])][0], text)
        return text.replace("=\f\f\f", "==")

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if self.stem in (getattr(node, "attr", None) or getattr(node, "arg", None) or ""):
            raise syntax_error("", "`$` cannot name an attribute, an argument or a parameter")
        return super().generic_visit(node)

    def _name(self, number: str) -> ast.Name | None:
        match = self.found[int(number)]
        key = match[3].rstrip() if match[3] else match[1] or match[2] or ""
        return ast.Name(f"{STATE_KEY}<{key}>", ast.Load()) if match.lastindex else None

    def _pieces(self, text: str) -> list[ast.expr]:
        first, *rest = re.split(rf" {self.stem}(\d+)_ ", text.replace("=\f\f\f", "=="))
        pieces: list[ast.expr] = []
        for number, after in zip(rest[::2], rest[1::2], strict=True):
            if name := self._name(number):
                pieces += [ast.Constant(first), ast.FormattedValue(name, -1, None)]
                first = after
            else:
                first += "$" + after
        return [*pieces, ast.Constant(first)]

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not (mark := re.fullmatch(rf"{self.stem}(\d+)_", node.id)):
            return node
        if not isinstance(node.ctx, ast.Load):
            raise FlowmillError("expression-forbidden", "`$` cannot be assigned to", "choose another name")
        return self._name(mark[1]) or ast.Name(DOLLAR, ast.Load())

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if isinstance(node.value, bytes):
            return ast.Constant(self.restored(node.value.decode("latin-1")).encode("latin-1"))
        if isinstance(node.value, int):
            check_bits(node.value.bit_length())
        if not isinstance(node.value, str):
            return node
        pieces = self._pieces(node.value)
        return ast.JoinedStr(pieces) if len(pieces) > 1 else pieces[0]

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        parts = [self.visit(part) for part in node.values]
        return ast.JoinedStr([one for part in parts for one in getattr(part, "values", [part])])
