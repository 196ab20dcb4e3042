"""What may be typed next in a definition, from the same specs that the readers go by."""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from types import UnionType
from typing import Any, Literal, NamedTuple, TypedDict, Union, get_args, get_origin

from flowmill.core.definition import KINDS
from flowmill.core.problem import Position, Problem
from flowmill.formats import reader
from flowmill.formats.flow import reader as flow_reader
from flowmill.formats.flow.base import Typed, flow_types
from flowmill.formats.flow.specs import Flow
from flowmill.formats.flow.types import find_type
from flowmill.formats.place import Map, place_of
from flowmill.formats.workflow.files import ROOT_KEYS, spec_class
from flowmill.formats.workflow.specs import AgentStep
from flowmill.tasks.base import ConnectorUse, Task, task_type, task_types
from flowmill.tasks.prompt import PromptUse
from flowmill.tasks.spec import Spec
from flowmill.tasks.workflow import WorkflowUse

Names = Mapping[str, Sequence[str]]
"""By kind, and under `secret`."""

SECRET = re.compile(r"""(?:(?<![\w$])\$(?=[A-Za-z_])|\bsecret\(['"])(\w*)$""")
WORD = re.compile(r"[\w./-]*$")
USES: dict[Any, str] = {WorkflowUse: "workflow", AgentStep: "workflow", PromptUse: "prompt", ConnectorUse: "connector"}


class Option(TypedDict):
    label: str
    apply: str
    detail: str
    info: str


class Completion(TypedDict):
    typed: str
    """The text before the cursor that an option replaces."""
    options: list[Option]


class Key(NamedTuple):
    hint: Any
    is_required: bool = False


def complete(before: str, after: str, names: Names, *, is_flow: bool) -> Completion:
    """The cursor is between the two texts, which need not be valid."""
    maps, key, typed = place_of(before, after)
    if secret := SECRET.search(typed[-200:]):
        return Completion(typed=secret[1], options=[_option(name, "secret") for name in names.get("secret", ())])
    word = WORD.findall(typed[-200:])[0]
    if not maps or (key is None and word != typed):
        return Completion(typed=word, options=[])
    shape: Any = Flow if is_flow else ROOT_KEYS
    for outer, inner in pairwise(maps):
        shape = _shape(_hint(shape, outer, inner.under, is_flow))
    here = maps[-1]
    if key is not None:
        return Completion(typed=word, options=list(_values(shape, here, key, names, before + after, is_flow)))
    keys, given = _keys(shape, here, is_flow), {_plain(each) for each in here.values}
    options = [_key_option(name, each, here.column) for name, each in keys.items() if _plain(name) not in given]
    if not options and here.under in ("needs", "dependsOn"):
        options = _siblings(before + after, is_flow)
    return Completion(typed=word, options=options)


def _plain(key: str) -> str:
    return key.replace("_", "-")


def _options_of(hint: Any) -> Iterator[Any]:
    """What a value may be, or each of its items."""
    if get_origin(hint) in (Union, UnionType, list):
        for each in get_args(hint):
            yield from _options_of(each)
    else:
        yield Task if hint == "Task" else hint


def _is_spec(hint: Any, family: type = Spec) -> bool:
    return isinstance(hint, type) and issubclass(hint, family)


def _shape(hint: Any) -> Any:
    return next((each for each in _options_of(hint) if _is_spec(each) or get_origin(each) is dict), None)


def _hint(shape: Any, within: Map, key: str, is_flow: bool) -> Any:
    if get_origin(shape) is dict:
        return get_args(shape)[1]
    return next(
        (each.hint for name, each in _keys(shape, within, is_flow).items() if _plain(name) == _plain(key)), None
    )


def _keys(shape: Any, within: Map, is_flow: bool) -> dict[str, Key]:
    if shape is ROOT_KEYS:
        return {key: Key(spec_class(kind)) for key, kind in ROOT_KEYS.items()}
    if not _is_spec(shape):
        return {}
    written = within.values.get("type", "")
    if shape is Task:
        shape = (written and task_type(written)) or Task
    elif _is_spec(shape, Typed) and not isinstance(found := find_type(written, shape, Position("")), Problem):
        shape = found
    aliases = {_plain(each) for each in shape.aliases}
    if is_flow:
        hints = flow_reader.hints_of(shape)
        fields = [(key, hints[each.name], each) for key, each in flow_reader.keys_of(shape).items()]
    else:
        fields = [(reader.spelling(key), each.type, each) for key, each in reader.keys_of(shape).items()]
    return {key: Key(hint, reader.is_required(each)) for key, hint, each in fields if _plain(key) not in aliases}


def _key_option(name: str, key: Key, column: int) -> Option:
    below = "\n" + " " * (column + 2)
    ending = " " if _shape(key.hint) is None else below + "- " * (get_origin(key.hint) is list)
    return _option(name, "required" * key.is_required) | {"apply": f"{name}:{ending}"}


def _values(shape: Any, here: Map, key: str, names: Names, text: str, is_flow: bool) -> Iterator[Option]:
    if key == "type" and shape is Task:
        yield from (_option(name, about=cls) for name, cls in task_types().items())
    elif key == "type" and _is_spec(shape, Typed):
        vendor = "ai.mymagic" if "ai.mymagic." in text else "io.kestra"
        own = ((name, cls) for name, cls in flow_types().items() if issubclass(cls, shape))
        yield from (_option(name, about=cls) | {"apply": f"{vendor}.plugin.{name}"} for name, cls in own)
    elif key in ("next", "needs", "dependsOn"):
        yield from _siblings(text, is_flow)
    elif key in ("namespace", "flowId"):
        flows = [name.rpartition("/") for name in names.get("flow", ())]
        ids = [each for namespace, _, each in flows if here.values.get("namespace") in (None, namespace)]
        yield from map(_option, dict.fromkeys(ids if key == "flowId" else names.get("namespace", ())))
    elif kind := _kind_named(shape, here, key):
        yield from (_option(name, kind) for name in names.get(kind, ()))
    else:
        for each in _options_of(_hint(shape, here, key, is_flow)):
            choices = ("true", "false") if each is bool else get_args(each) if get_origin(each) is Literal else ()
            yield from (_option(str(choice)) for choice in choices)


def _kind_named(shape: Any, here: Map, key: str) -> str | None:
    if key != "name":
        return key if key in KINDS else None
    kind = here.values.get("type") if shape is Task else USES.get(shape)
    return kind if kind in KINDS and not (shape is Task and kind == "connector") else None


def _siblings(text: str, is_flow: bool) -> list[Option]:
    """Any task's name will do: a wrong one is marked at once."""
    found = re.findall(
        rf"(?m)^ {{3,}}(?:- +)?{'id' if is_flow else 'name'}: *([\w-]+)|^ *- +(?:id|name): *([\w-]+)", text
    )
    return [_option(name, "task") for name in dict.fromkeys(map("".join, found))]


def _option(label: str, detail: str = "", about: type | None = None) -> Option:
    info = inspect.cleandoc(about.__doc__ or "") if about else ""
    return Option(
        label=label, apply=label, detail=detail, info="" if about and info.startswith(about.__name__) else info
    )
