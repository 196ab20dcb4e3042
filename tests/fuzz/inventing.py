"""Definitions made up from the specs: each value has the type that is asked for, and may be wrong in other ways."""

import json
from random import Random
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import yaml

from flowmill.expressions.python import Expression
from flowmill.formats import reader
from flowmill.formats.flow import reader as flow_reader
from flowmill.formats.flow.base import Dynamic, Typed, flow_types
from flowmill.tasks.base import Task, task_types
from flowmill.tasks.spec import Spec

TEXTS = ["a", "b", "a.b", "", " ", "0", "-1", "1e3", "PT1S", "P999999999999999W", "5m", "$", "$X", "$.get('a')", "end"]
TEXTS += [
    r"$.get('a', '\d')",
    "$.get('a', 1 is 1)",
    "{{ a }}",
    "{{",
    "(",
    "((a{999}){999}){999}",
    "0 9 * * *",
    "UTC",
    "../a",
]
TEXTS += [
    "0001-01-01T00:00+05:00",
    "9999-12-31T23:59-05:00",
    "2030-01-31",
    "09:00",
    "US",
    "x" * 300,
    "a\0",
    "a\nb",
    "²",
    "a@b.c",
]
TEXTS += ["http://[", "kafka://a:99999", "s3://a/b", "sqlite:///a", "kestra:///a", "__class__", "%s{0}", "file", "list"]
NUMBERS = [0, 1, 1, 2, -1, 10**30, 10**400, 0.5, float("inf"), float("nan")]
SHAPES = [
    None,
    True,
    False,
    [],
    {},
    [None],
    [[]],
    [{}],
    ["a"],
    {"a": None},
    {"a": {}},
    {"a": "b"},
    {"type": []},
    {"": 1},
]
SHAPES += [
    {"$ref": "#"},
    {"$ref": "#/a"},
    {"properties": {"a": True}},
    {"properties": 1, "required": 1},
    [{"key": 1, "value": []}],
]
SHAPES += [json.loads("[" * 90 + "]" * 90), json.loads('{"a":' * 90 + "1" + "}" * 90)]
ANYTHING = TEXTS + NUMBERS + SHAPES


class Inventor(NamedTuple):
    pick: Random
    is_flow: bool
    types: tuple[str, ...] = ("",)
    """What the names of the types may start with."""
    left_out: frozenset[str] = frozenset()
    """Fields that are never given."""

    def made(self, hint, depth=4):
        pick, origin, arguments = self.pick, get_origin(hint), get_args(hint)
        if origin in (Union, UnionType):
            return self.made(pick.choice([each for each in arguments if each is not NoneType]), depth)
        if origin is Literal:
            return pick.choice(arguments)
        if origin in (list, dict):
            items = [self.made(arguments[-1], depth) for _ in range(pick.choice([1, 1, 2]) if depth > 0 else 0)]
            return items if origin is list else {pick.choice(["a", "b", "a.b", "type", "log"]): item for item in items}
        if hint == "Task" or (isinstance(hint, type) and issubclass(hint, Spec)):
            return self._spec(hint, depth - 1)
        if hint in (int, float, bool):
            return pick.random() < 0.5 if hint is bool else pick.choice([1, 2, pick.choice(NUMBERS)])
        if origin is Annotated and arguments[-1] in ("duration", "seconds"):
            return pick.choice([60, 60, pick.choice(ANYTHING)])
        if hint in (Any, Dynamic, Expression):
            return pick.choice(pick.choice([ANYTHING, SHAPES]))
        return pick.choice(["a", "b", pick.choice(TEXTS)])

    def _spec(self, cls, depth):
        pick, named = self.pick, {}
        if cls in (Task, "Task") or issubclass(cls, Typed):
            known = flow_types() if self.is_flow else task_types()
            names = [name for name in sorted(known) if name.startswith(self.types)]
            names = [name for name in names if not self.is_flow or issubclass(known[name], cls)]
            name = pick.choice(pick.choice([names, [name for name in names if name.startswith("core.")] or names]))
            cls, named = known[name], {"type": "io.kestra.plugin." * self.is_flow + name}
        keys = (flow_reader if self.is_flow else reader).keys_of(cls)
        keys = dict({field.name: (key, field) for key, field in reversed(keys.items())}.values())  # less the aliases
        wanted = [
            "tasks",
            "config",
            *(pick.sample(list(keys), min(len(keys), pick.randint(0, 4))) if depth > 0 else ()),
        ]
        found = {
            key: self.made(flow_reader.hints_of(cls)[field.name] if self.is_flow else field.type, depth)
            for key, field in keys.items()
            if (key in wanted and field.name not in self.left_out) or reader.is_required(field)
        }
        return found | named | {key: f"n{pick.randrange(999)}" for key in ("id", "name") if key in found}


def written(tree):
    """A part that is there twice becomes an alias."""
    return yaml.dump(tree, Dumper=yaml.CSafeDumper, sort_keys=False)
