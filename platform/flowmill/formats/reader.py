"""Fills in specs from YAML by their annotations, and collects every mistake with its position."""

import re
from dataclasses import MISSING, Field, fields, replace
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from flowmill.core.problem import FlowmillError, Position, Problem, nearest
from flowmill.expressions.python import Expression, compile_expression, compile_value
from flowmill.formats.yaml import Yaml
from flowmill.tasks.base import Task, task_type, task_types
from flowmill.tasks.policy import parse_duration
from flowmill.tasks.spec import Duration, Spec

BAD: Any = object()
"""In place of a value that was refused, so that reading can go on to the other mistakes."""
MOST_ERRORS = 100
BOOLEANS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
WORDS = {str: "text", bool: "true or false", int: "a whole number", float: "a number", list: "a list", dict: "a map"}


class Slot(NamedTuple):
    """Where a value stands in the YAML."""

    container: Any
    key: Any
    label: str

    @property
    def value(self) -> Any:
        return self.container[self.key]


class Reader:
    def __init__(self, yaml: Yaml) -> None:
        self.problems: list[Problem] = []
        self._yaml = yaml

    def read(self, hint: Any, slot: Slot) -> Any:
        """The value as `hint` describes it, or `BAD`."""
        origin, value = get_origin(hint), slot.value
        if hint is Any:
            return value
        if hint == "Task":  # a task's own class cannot name itself
            hint = Task
        if origin is Annotated and hint == Duration:
            return self._duration(slot)
        if hint is Expression or origin is Annotated:
            return self._expression(slot, get_args(hint)[-1] if origin else "")
        if origin in (Union, UnionType):
            return self._union(get_args(hint), slot)
        if origin is Literal:
            return self._choice(get_args(hint), slot)
        if origin is list and isinstance(value, list):
            label = f"an item of {slot.label}"
            items = [self.read(get_args(hint)[0], Slot(value, index, label)) for index in range(len(value))]
            return BAD if any(item is BAD for item in items) else items
        if origin is dict and isinstance(value, dict):
            if get_args(hint)[1] is Any:
                return value  # the very map, whose keys have positions
            entries = {key: self.read(get_args(hint)[1], Slot(value, key, f"`{key}`")) for key in value}
            return BAD if any(entry is BAD for entry in entries.values()) else entries
        if _is_spec(hint) and isinstance(value, dict):
            return self._task(slot) if hint is Task else self._spec(hint, slot)
        scalar = self._scalar(hint, slot)
        return self._wrong_type([hint], slot) if scalar is BAD else scalar

    def _scalar(self, hint: Any, slot: Slot) -> Any:
        value = slot.value
        if type(value) is hint:
            return value
        if hint is float and type(value) is int:
            return value if abs(value) < 2**1023 else float(str(value))  # as 1e999 is, it is infinite
        if hint is str and isinstance(value, int | float):
            return self._yaml.text(slot.container, slot.key)
        if isinstance(value, str):
            if hint is bool:
                return BOOLEANS.get(value.lower(), BAD)
            if hint in (int, float) and re.fullmatch(r"-?\d{1,18}" + (r"(\.\d+)?" if hint is float else ""), value):
                return hint(value)
        return BAD

    def _union(self, options: tuple[Any, ...], slot: Slot) -> Any:
        value = slot.value
        if value is None and NoneType in options:
            return None
        options = tuple(option for option in options if option is not NoneType)
        for option in options:
            if option in WORDS:
                fits = len(options) == 1 or self._scalar(option, slot) is not BAD
            elif _is_spec(option):
                fits = len(options) == 1 or (isinstance(value, dict) and option.fits(value))
            else:
                fits = get_origin(option) not in (list, dict) or isinstance(value, get_origin(option))
            if fits:
                return self.read(option, slot)
        return self._wrong_type(options, slot)

    def _choice(self, choices: tuple[Any, ...], slot: Slot) -> Any:
        if slot.value in choices:
            return slot.value
        fix = nearest(str(slot.value), map(str, choices))
        return self._refuse("bad-value", f"{slot.label} cannot be {str(slot.value)[:60]!r}", fix, self._at(slot))

    def _duration(self, slot: Slot) -> Any:
        try:
            return parse_duration(slot.value)
        except FlowmillError as error:
            self.problems.append(replace(error.problem, at=self._at(slot)))
            return BAD

    def _expression(self, slot: Slot, use: str) -> Any:
        value, at = slot.value, self._at(slot)
        try:
            if use == "text":
                return compile_value(_quoted(value, at), at)
            if not isinstance(value, str):
                return compile_value(value, at)
            if use == "flag" and value.lower() in BOOLEANS:
                return compile_value(BOOLEANS[value.lower()], at)
            return compile_expression(value, at, bare_words=use != "condition")
        except FlowmillError as error:
            self.problems.append(error.problem)
            return BAD

    def _task(self, slot: Slot) -> Any:
        if self._has_enough():
            return BAD
        name = slot.value.get("type")
        if isinstance(name, str) and (cls := task_type(name)):
            # One that stands alone under a key may take that as its name.
            return self._spec(cls, slot, **({"name": slot.key} if isinstance(slot.key, str) else {}))
        if name is None:
            fix = f"add `type:` with one of {', '.join(sorted(task_types()))}"
            return self._refuse("missing-key", "this task has no `type`", fix, self._at(slot))
        fix, at = nearest(str(name), task_types()), self._yaml.at(slot.value, "type")
        return self._refuse("unknown-task-type", f"{str(name)[:60]!r} is not a task type", fix, at)

    def _spec(self, cls: Any, slot: Slot, **values: Any) -> Any:
        mapping, keys, at = slot.value, keys_of(cls), self._at(slot)
        given: dict[str, str] = {}
        for key, value in mapping.items():
            field = keys.get(key.replace("-", "_"))
            if field is None:
                self._unknown_key(cls, mapping, key)
            elif value is None and not is_required(field) and NoneType not in get_args(field.type):
                continue  # a key left empty keeps its default
            elif field.name in given:
                cause = f"`{key}` and `{given[field.name]}` are the same key; the first is used"
                self._warn("repeated-key", cause, "remove one", self._yaml.key_at(mapping, key))
            else:
                given[field.name] = key
                values[field.name] = self.read(field.type, Slot(mapping, key, f"`{key}`"))
        for field in keys.values():
            if is_required(field) and field.name not in values:
                key = spelling(field.name)
                values[field.name] = self._refuse("missing-key", f"{slot.label} has no `{key}`", f"add `{key}:`", at)
        if any(value is BAD for value in values.values()):
            return BAD
        result = cls(at=at, written=mapping, **values)
        self._check(result)
        return result

    def _check(self, spec: Spec) -> None:
        for problem in spec.problems_at(self._yaml.at):
            self.problems.append(problem)
            if self._has_enough():
                break

    def _has_enough(self) -> bool:
        """Finding the fix for a mistake is slow, and nobody reads thousands of them."""
        latest = self.problems[-MOST_ERRORS:]
        return len(latest) == MOST_ERRORS and all(problem.severity == "error" for problem in latest)

    def _unknown_key(self, cls: Any, mapping: Any, key: str) -> None:
        if key not in cls.inert:
            fix = nearest(key, {*map(spelling, keys_of(cls))}, "remove it")
            report = self._refuse if cls.closed else self._warn
            report("unknown-key", f"`{key[:60]}` means nothing here", fix, self._yaml.key_at(mapping, key))

    def _wrong_type(self, wanted: Any, slot: Slot) -> Any:
        words = " or ".join(WORDS.get(get_origin(hint) or hint, "a map") for hint in wanted)
        found = "empty" if slot.value is None else WORDS[type(slot.value)]
        fix = "put it in quotes" if words == "text" and slot.value is not None else f"write {words}"
        return self._refuse("wrong-type", f"{slot.label} is {found}, and must be {words}", fix, self._at(slot))

    def _at(self, slot: Slot) -> Position:
        return self._yaml.at(slot.container, slot.key)

    def _refuse(self, code: str, cause: str, fix: str, at: Position) -> Any:
        self.problems.append(Problem(code, cause, fix, at))
        return BAD

    def _warn(self, code: str, cause: str, fix: str, at: Position) -> None:
        self.problems.append(Problem(code, cause, fix, at, "warning"))


def _quoted(value: Any, at: Position) -> Any:
    if isinstance(value, dict):
        return {key: _quoted(item, at) for key, item in value.items()}
    if isinstance(value, list):
        return [_quoted(item, at) for item in value]
    if not isinstance(value, str) or "$." in value:
        return value
    if value.startswith(("$['", '$["')):
        cause = f"{value[:60]} looks like an expression, but here only what contains `$.` is one"
        raise FlowmillError("not-an-expression", cause, "write $.get('key') in place of $['key']", at)
    return repr(value)


def _is_spec(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, Spec)


def is_required(field: Field[Any]) -> bool:
    return field.default is MISSING and field.default_factory is MISSING


def spelling(name: str) -> str:
    # The format mixes two styles. Both are read everywhere; this is the one to suggest.
    return (
        name
        if name in ("continue_on_error", "stop_on_error", "command_attribute", "document_name")
        else name.replace("_", "-")
    )


@cache
def keys_of(cls: Any) -> dict[str, Field[Any]]:
    own = {field.name: field for field in fields(cls) if field.init and field.name not in ("at", "written")}
    keys = {name.removesuffix("_"): field for name, field in own.items()}  # `finally_` is the key `finally`
    return keys | {alias.replace("-", "_"): own[name] for alias, name in cls.aliases.items()}
