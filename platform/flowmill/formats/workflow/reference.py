"""Every key of the format as Markdown, from the specs that the reader goes by and the docstrings in their source."""

import ast
import inspect
import keyword
from dataclasses import MISSING, Field
from functools import cache
from itertools import pairwise
from textwrap import dedent
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from flowmill.core.definition import Kind
from flowmill.expressions.python import Expression
from flowmill.formats.reader import is_required, keys_of, spelling
from flowmill.formats.workflow.files import spec_class
from flowmill.formats.workflow.json_schema import is_task
from flowmill.tasks.base import Task, task_types
from flowmill.tasks.spec import Spec

HEAD = """\
# Reference

Every key of the [workflow format](workflows.md). `flowmill schema --markdown` makes this page from the code, with the
task types of your plugins too. A key in bold is required.

| Takes | Written as |
|---|---|
| expression, condition | [Python over `$`](expressions.md) |
| value | Anything. Text is an expression only if it contains `$.` |
| duration | Seconds, or like `30s`, `5m`, `1h`, `2d` |
"""
OTHER_KINDS: tuple[Kind, ...] = ("agent", "prompt", "mapping", "connector", "eval")
WORDS: dict[Any, str] = {str: "text", bool: "true or false", int: "whole number", float: "number", Any: "anything"}
MARKED = {"condition": "condition", "flag": "condition", "text": "value", "duration": "duration"}


def format_reference() -> str:
    shown: dict[Any, str] = {}
    parts = [HEAD]
    parts += _section("## workflow", spec_class("workflow"), shown)
    parts += _section("## Every task", Task, shown)
    for name, cls in sorted(task_types().items()):
        parts += _section(f"## type: {name}", cls, shown, Task)
    for kind in OTHER_KINDS:
        parts += _section(f"## {kind}", spec_class(kind), shown)
    return "\n".join(parts)


def _section(title: str, cls: Any, shown: dict[Any, str], beyond: Any = None) -> list[str]:
    about, _, example = inspect.cleandoc(_own_doc(cls)).partition("Example:\n")
    parts = [f"{title}\n", about.strip() and f"{about.strip()}\n"]
    if example:
        parts.append(f"```yaml\n{dedent(example).strip()}\n```\n")
    common = {field.name: field.type for field in keys_of(beyond).values()} if beyond else {}
    if rows := _rows(cls, "", shown, title.lstrip("# "), common):
        parts.append("\n".join(["| Key | Takes | Default | About |", "|---|---|---|---|", *rows, ""]))
    return [part for part in parts if part]


def _rows(cls: Any, prefix: str, shown: dict[Any, str], section: str, common: dict[str, Any]) -> list[str]:
    rows = []
    for key, field in _keys(cls).items():
        if common.get(field.name) == field.type:
            continue
        path, inner = prefix + spelling(key), _specs_in(field.type)
        about = _field_docs(cls).get(field.name) or " ".join(_own_doc(each).partition("\n\n")[0] for each in inner)
        about += "".join(f" As {shown[each]}." for each in inner if each in shown)
        name = f"**`{path}`**" if is_required(field) else f"`{path}`"
        cells = name, _takes(field.type), _default(field), " ".join(about.split()).replace("|", "\\|")
        rows.append(f"| {' | '.join(cells)} |")
        for each in (each for each in inner if each not in shown):
            shown[each] = f"`{path}` of {section.removeprefix('type: ').replace('Every', 'every')}"
            rows += _rows(each, f"{path}.", shown, section, {})
    return rows


def _keys(cls: Any) -> dict[str, Field[Any]]:
    """One for each field. An alias stands for a field whose own name is not written, as `from` for `source`."""
    by_field: dict[str, tuple[str, Field[Any]]] = {}
    for key, field in keys_of(cls).items():
        if field.name not in by_field or keyword.iskeyword(key) or (key == "inputs" != field.name):
            by_field[field.name] = key, field
    return dict(by_field.values())


def _specs_in(hint: Any) -> list[Any]:
    if get_origin(hint) in (Union, UnionType, list, dict):
        return [found for each in get_args(hint) for found in _specs_in(each)]
    return [hint] if isinstance(hint, type) and issubclass(hint, Spec) and not issubclass(hint, Task) else []


def _takes(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return MARKED.get(arguments[1], "value")
    if origin in (Union, UnionType):
        return "; or ".join(dict.fromkeys(_takes(each) for each in arguments if each not in (NoneType, Any)))
    if origin is Literal:
        return ", ".join(f"`{repr(each)[1:-1]}`" for each in arguments)
    if origin in (list, dict):
        kind = "list" if origin is list else "map"
        return kind if arguments[-1] is Any else f"{kind}, each {_takes(arguments[-1])}"
    return "expression" if hint is Expression else "task" if is_task(hint) else WORDS.get(hint, "map")


def _default(field: Field[Any]) -> str:
    value = field.default
    if value in (MISSING, None, "", ()):
        return ""
    return (
        f"`{value:g}`"
        if isinstance(value, float)
        else f"`{repr(value)[1:-1] if isinstance(value, str) else str(value).lower()}`"
    )


def _own_doc(cls: Any) -> str:
    doc = vars(cls).get("__doc__") or ""
    return "" if doc.startswith(f"{cls.__name__}(") else doc  # a dataclass with none is given its signature


@cache
def _field_docs(cls: Any) -> dict[str, str]:
    docs = {}
    for each in reversed(cls.__mro__[:-1]):
        (written,) = ast.parse(dedent(inspect.getsource(each))).body
        for statement, below in pairwise(getattr(written, "body", ())):
            match statement, below:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(doc))):
                    docs[name] = doc
    return docs
