"""Every type and property of a flow as Markdown, from the specs that the reader goes by."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import Field
from typing import Any, Literal, get_args, get_origin

from flowmill.formats.flow.base import Typed, flow_types
from flowmill.formats.flow.inputs import Input
from flowmill.formats.flow.reader import hints_of, keys_of
from flowmill.formats.flow.specs import Flow
from flowmill.formats.reader import is_required
from flowmill.tasks.spec import Spec

HEAD = """\
# Flow reference

Every type and property that a [flow](flows.md) may have. `flowmill schema --flows` makes this page from the
code. [Flows](flows.md#task-types) and [triggers](flow-api.md#triggers) say what they mean.

A type is written after `io.kestra.plugin.` or `ai.mymagic.plugin.`. A property in bold is required. Its default follows
`=`, its choices are in brackets, and its own properties in braces.
"""


def flow_reference() -> str:
    families: dict[type[Typed], dict[type[Typed], list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, cls in sorted(flow_types().items()):
        families[next(base for base in cls.__mro__ if Typed in base.__bases__)][cls].append(f"`{name}`")
    parts = [HEAD, "## The flow\n", f"{_properties(Flow)}\n", f"An input takes {_properties(Input)}.\n"]
    for family, types in sorted(families.items(), key=lambda each: -len(each[1])):
        parts += [f"## {family.noun.capitalize()}s\n", f"Each takes {_properties(family)}.\n"]
        rows = [f"| {', '.join(names)} | {_properties(cls, family)} |" for cls, names in types.items()]
        parts.append("\n".join(["| Type | Further properties |", "|---|---|", *rows, ""]))
    return "\n".join(parts)


def _properties(cls: Any, family: Any = None) -> str:
    seen = {field.name for field in keys_of(family).values()} if family else set()
    described = []
    for key, field in keys_of(cls).items():
        if field.name not in seen:  # or it is common, or an alias
            seen.add(field.name)
            described.append(_property(key, field, hints_of(cls)[field.name]))
    ignored = ", ".join(f"`{key}`" for key in cls.inert if not (family and key in family.inert))
    return "; ".join(filter(None, [", ".join(described), ignored and f"ignored: {ignored}"]))


def _property(key: str, field: Field[Any], hint: Any) -> str:
    text = f"**`{key}`**" if is_required(field) else f"`{key}`"
    if isinstance(default := field.default, str | int | float) and default not in ("", 0):
        text += f" = `{_literal(default, hint)}`"
    for part in _parts(hint):
        if get_origin(part) is Literal:
            text += f" ({', '.join(map(str, get_args(part)))})"
        elif isinstance(part, type) and issubclass(part, Spec) and not issubclass(part, Typed | Input):
            text += f" {{{_properties(part)}}}"
    return text


def _literal(value: str | float, hint: Any) -> str:
    if "seconds" in _parts(hint):
        return f"PT{value:g}S"
    return repr(value)[1:-1] if isinstance(value, str) else str(value).lower()


def _parts(hint: Any) -> Iterator[Any]:
    """An annotation, and all that is within it."""
    yield hint
    for each in get_args(hint):
        yield from _parts(each)
