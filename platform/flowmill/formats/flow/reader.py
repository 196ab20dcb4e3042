"""Fills in a flow's specs: camelCase keys, templates, types picked by name, and plugin defaults."""

from collections.abc import Iterable
from dataclasses import Field, fields
from functools import cache
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Problem, nearest
from flowmill.expressions.pebble import to_text
from flowmill.formats.flow.base import FlowTask, Typed
from flowmill.formats.flow.dynamic import Dynamic, seconds_of
from flowmill.formats.flow.late import Late, plain_kind
from flowmill.formats.flow.specs import Flow
from flowmill.formats.flow.types import find_type, short_name
from flowmill.formats.reader import BAD, Reader, Slot, is_required
from flowmill.formats.yaml import Yaml
from flowmill.tasks.spec import Spec

NEVER_LATE = ("disabled", "allowFailure", "allowWarning", "logLevel")


class Layered(Yaml):
    """Also knows where the keys of a merged map were written."""

    def __init__(self, yaml: Yaml) -> None:
        vars(self).update(vars(yaml))
        self._merged: dict[int, tuple[Values, Values, Values, Values]] = {}

    def merge(self, under: Values, over: Values, home: Values) -> Values:
        """`home`, one of the two, answers for the map as a whole."""
        merged = {**under, **over}
        for key in under.keys() & over.keys():
            low, high = under[key], over[key]
            if high is None:
                merged[key] = low
            elif isinstance(low, dict) and isinstance(high, dict) and not _differ_in_type(low, high):
                merged[key] = self.merge(low, high, high)
        self._merged[id(merged)] = merged, under, over, home
        return merged

    def text(self, container: Any, key: str | int) -> str:
        return super().text(container, key) or to_text(container[key])

    def _place(self, container: Any, key: str | int) -> Any:
        while id(container) in self._merged:
            _, under, over, home = self._merged[id(container)]
            container = over if over.get(str(key)) is not None else under if key in under else home
        # What comes from the settings has no place in the file.
        return super()._place(container, key) if id(container) in self._containers else super()._place(self.value, "")


class FlowReader(Reader):
    _yaml: Layered
    _may_be_late = False
    """Whether it is within a property that is not needed until a task starts."""

    def __init__(self, yaml: Yaml, defaults: Iterable[Any] = (), *, is_partial: bool = False) -> None:
        """`defaults` are plugin defaults as they are written, the weakest first.

        With `is_partial` those of the settings are not among them. A task that runs no others may then lack a required
        property, which is left as None: it can be looked at, and not run.
        """
        super().__init__(Layered(yaml))
        self._is_partial = is_partial
        self._met: set[int] = set()
        self._defaults = [
            each
            for each in defaults
            if isinstance(each, dict) and isinstance(each.get("type"), str) and isinstance(each.get("values"), dict)
        ]

    def read(self, hint: Any, slot: Slot) -> Any:
        if _is_template(slot.value) and plain_kind(hint):
            return self._late(hint, slot)
        if hint is Dynamic or get_origin(hint) is Annotated:
            return self._dynamic(slot, get_args(hint)[-1] if get_args(hint) else "")
        if isinstance(hint, type) and issubclass(hint, Spec) and isinstance(slot.value, dict):
            return self._typed(hint, slot) if issubclass(hint, Typed) else self._fill(hint, slot.value, slot)
        if get_origin(hint) in (list, dict):
            self._may_be_late = False  # `settled` does not look inside these
        return super().read(hint, slot)

    def read_root(self, cls: type[Spec], label: str) -> Any:
        """The whole file, which must be a map."""
        return self.read(cls, Slot([self._yaml.value], 0, label))

    def _choice(self, choices: tuple[Any, ...], slot: Slot) -> Any:
        """In any case of letters."""
        same = [each for each in choices if isinstance(slot.value, str) and str(each).lower() == slot.value.lower()]
        return same[0] if same else super()._choice(choices, slot)

    def _union(self, options: tuple[Any, ...], slot: Slot) -> Any:
        shaped = [option for option in options if get_origin(option) is type(slot.value)]
        return super()._union(tuple(shaped) or options, slot)

    def _late(self, hint: Any, slot: Slot) -> Any:
        if not self._may_be_late:
            cause = f"{slot.label} is read when the flow is saved, so it cannot be a template"
            return self._refuse("template-not-allowed", cause, "write the value itself", self._at(slot))
        template = self._dynamic(slot, "text")
        return BAD if template is BAD else Late(slot.label, plain_kind(hint), template)

    def _dynamic(self, slot: Slot, use: str) -> Any:
        value, at = slot.value, self._at(slot)
        if use and (value is None or isinstance(value, list | dict)):
            return self._wrong_type([str], slot)
        if use and not isinstance(value, str):
            value = self._yaml.text(slot.container, slot.key)
        try:
            if use == "seconds":
                return seconds_of(value, at)
            dynamic = Dynamic(value, at)
            if use == "duration" and dynamic.is_constant:
                seconds_of(dynamic.tree, at)
        except FlowmillError as error:
            self.problems.append(error.problem)
            return BAD
        return dynamic

    def _typed(self, family: type[Typed], slot: Slot) -> Any:
        if self._has_enough():
            return BAD
        if id(slot.value) in self._met:  # a default that brings its own type would have no end
            cause = f"an alias or a plugin default brings this {family.noun} in again"
            return self._refuse("repeated-id", cause, "write it out in each place, with its own id", self._at(slot))
        name = slot.value.get("type")
        if not isinstance(name, str):
            return self._refuse("missing-key", f"this {family.noun} has no `type`", "add `type:`", self._at(slot))
        found = find_type(name, family, self._yaml.at(slot.value, "type"))
        if isinstance(found, Problem):
            self.problems.append(found)
            return BAD
        if isinstance(own_id := slot.value.get("id"), str):
            slot = slot._replace(label=f"the {family.noun} {own_id[:60]!r}")
        self._met.add(id(slot.value))
        result = self._fill(found, self._with_defaults(found, short_name(name), slot.value), slot)
        if family is not FlowTask:  # what has no id may be used again, though not within itself
            self._met.remove(id(slot.value))
        return result

    def _with_defaults(self, cls: Any, name: str, mapping: Values) -> Values:
        matching = [each for each in self._defaults if name.startswith(short_name(each["type"]))]
        offered = [each for each in matching if each.get("forced") is not True]
        # The settings come first, so what they force beats what a flow forces.
        forced = [each for each in matching if each.get("forced") is True]
        for each in (*reversed(offered), *reversed(forced)):
            values, is_forced = each["values"], each.get("forced") is True
            foreign = values.keys() - mapping.keys() - keys_of(cls).keys()
            under, over = (mapping, values) if is_forced else (values, mapping)
            mapping = self._yaml.merge(under, over, mapping)
            # A default for a whole package may hold what only some of its types take.
            for key in foreign if short_name(each["type"]) != name else ():
                del mapping[key]
        return mapping

    def _fill(self, cls: Any, mapping: Values, slot: Slot) -> Any:
        keys, hints, at = keys_of(cls), hints_of(cls), self._at(slot)
        values: Values = {}
        around = self._may_be_late
        for key, value in mapping.items():
            if field := keys.get(key):
                self._may_be_late = key not in NEVER_LATE if issubclass(cls, FlowTask) else around
                self._may_be_late |= cls is Flow and key == "retry"
                if value is not None:
                    values[field.name] = self.read(hints[field.name], Slot(mapping, key, f"`{key}`"))
            elif key not in cls.inert:
                cause, fix = f"`{key[:60]}` is not a property here", nearest(key, keys, _other_key(keys, mapping))
                self._refuse("unknown-key", cause, fix, self._yaml.key_at(mapping, key))
        self._may_be_late = around
        may_lack = self._is_partial and issubclass(cls, FlowTask) and not cls.is_container and "id" in values
        for key, field in keys.items():
            if is_required(field) and field.name not in values:
                cause, fix = f"{slot.label} has no `{key}`", f"add `{key}:`"
                values[field.name] = None if may_lack else self._refuse("missing-key", cause, fix, at)
        if any(value is BAD for value in values.values()):
            return BAD
        result = cls(at=at, written=mapping, **values)
        if not may_lack:
            self._check(result)
        return result


def _other_key(keys: dict[str, Field[Any]], mapping: Values) -> str:
    """The fix for an unknown key that resembles no known one."""
    given = {keys[key].name for key in mapping if key in keys}
    absent = [key for key, field in keys.items() if is_required(field) and field.name not in given]
    return f"write {absent[0]!r}, or remove it" if absent else "remove it"


def _is_template(value: Any) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def _differ_in_type(one: Values, other: Values) -> bool:
    return "type" in one and "type" in other and short_name(str(one["type"])) != short_name(str(other["type"]))


hints_of = cache(lambda cls: get_type_hints(cls, include_extras=True))


@cache
def keys_of(cls: Any) -> dict[str, Field[Any]]:
    own = {field.name: field for field in fields(cls) if field.init and field.name not in ("at", "written")}
    keys = {name.split("_")[0] + "".join(map(str.capitalize, name.split("_")[1:])): each for name, each in own.items()}
    return keys | {alias: own[name] for alias, name in cls.aliases.items()}
