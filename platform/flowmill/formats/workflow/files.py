"""From the text of a file to the definitions in it."""

import re
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

from flowmill.core.definition import Definition, Kind
from flowmill.core.problem import Invalid, Position, Problem, nearest, refuse_errors
from flowmill.formats.reader import BAD, Reader, Slot
from flowmill.formats.workflow.checks import CHECK_KEYS, check_warnings
from flowmill.formats.workflow.defaults import SETTINGS_FILE, Defaulted
from flowmill.formats.workflow.specs import Runnable
from flowmill.formats.yaml import Yaml, load_yaml
from flowmill.tasks.spec import Named, Reference

ROOT_KEYS: dict[str, Kind] = {
    "workflow": "workflow",
    "agent": "agent",
    "skill": "skill",
    "connector": "connector",
    "prompt": "prompt",
    "prompts": "prompt",
    "mapping": "mapping",
    "mappings": "mapping",
    "eval": "eval",
    "evals": "eval",
}
SECRET = re.compile(r"\$([A-Za-z_][A-Za-z0-9_]*)")
NAME = re.compile(r"[^\s\x00-\x1f]([^\x00-\x1f]{0,198}[^\s\x00-\x1f])?")


class Parsed(NamedTuple):
    definitions: list[Definition]
    specs: dict[tuple[Kind, str], Named]
    problems: list[Problem]
    checks: Yaml | None = None
    """The file, if it has tests. A run has no need to read those."""


def read_definitions(text: str, file: str, *, strict: bool = False) -> tuple[list[Definition], list[Problem]]:
    """The sound definitions in a file, and every problem with it. With `strict`, warnings are errors."""
    parsed = _parse(text, file, "")
    found = [*parsed.problems, *(check_warnings(parsed.checks) if parsed.checks else ())]
    return list(parsed.definitions), [replace(problem, severity="error") if strict else problem for problem in found]


def is_flow(keys: Iterable[str]) -> bool:
    """Whether a file with these root keys is meant as a flow, even if it lacks one of the three that a flow needs."""
    given = set(keys) - {"evals"}
    return given.isdisjoint(ROOT_KEYS) and len(given & {"id", "namespace", "tasks"}) > 1


def spec_of(definition: Definition, defaults: str = "") -> Named:
    """The definition with its expressions compiled. Raises `Invalid` if its source no longer reads.

    `defaults` are the project's, as JSON.
    """
    if definition.kind == "flow":
        from flowmill.formats.flow.files import flow_of

        return flow_of(definition)  # type: ignore[return-value]
    parsed = _parse(definition.source, definition.at.file, defaults)
    if defaults:
        refuse_errors([problem for problem in parsed.problems if problem.at == Position(SETTINGS_FILE)])
    if (definition.kind, definition.name) not in parsed.specs:
        raise Invalid(parsed.problems)
    found = copy(parsed.specs[definition.kind, definition.name])
    found.definition = definition
    return found


def references(definition: Definition) -> list[Reference]:
    found: Any = spec_of(definition)
    if definition.kind in ("flow", "eval"):
        return list(found.references())
    return [*found.references(), *found.job_targets()] if isinstance(found, Runnable) else []


def secret_names(value: Any) -> Iterator[str]:
    """The names in all texts of the form `$NAME`, at any depth."""
    if isinstance(value, str):
        if value.startswith("$") and (match := SECRET.fullmatch(value.strip())):
            yield match[1]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from secret_names(item)


@lru_cache(maxsize=1024)
def _parse(text: str, file: str, defaults: str) -> Parsed:
    try:
        yaml = load_yaml(text, file)
    except Invalid as error:
        return Parsed([], {}, error.problems)
    checks = yaml if isinstance(yaml.value, dict) and yaml.value.keys() & CHECK_KEYS else None
    if isinstance(yaml.value, dict) and is_flow(yaml.value):
        from flowmill.formats.flow.files import read_flow

        flows, problems = read_flow(text, file, is_partial=True)
        return Parsed(flows, {}, problems, checks)
    yaml = Defaulted(yaml, defaults)
    reader = Reader(yaml)
    definitions: dict[tuple[Kind, str], Definition] = {}
    specs: dict[tuple[Kind, str], Named] = {}
    for kind, slot in _slots(yaml, file, reader.problems):
        found = reader.read(spec_class(kind), yaml.filled(slot) if kind == "workflow" else slot)
        if found is BAD:
            continue
        at = yaml.at(slot.value, "name")
        if not NAME.fullmatch(found.name):
            fix = "use 1 to 200 characters on one line"
            reader.problems.append(Problem("bad-name", f"{found.name[:60]!r} cannot name a {kind}", fix, at))
            continue
        if earlier := definitions.get((kind, found.name)):
            cause = f"the {kind} {found.name!r} is also defined on line {earlier.at.line}; the last is used"
            reader.problems.append(Problem("repeated-name", cause, "rename or remove one", at, "warning"))
        specs[kind, found.name] = found
        definitions[kind, found.name] = Definition(kind, found.name, slot.value, text, found.at)
    problems = sorted(dict.fromkeys([*yaml.problems, *reader.problems]), key=lambda each: each.at or Position(file))
    return Parsed(list(definitions.values()), specs, problems, checks)


def _slots(yaml: Yaml, file: str, problems: list[Problem]) -> Iterator[tuple[Kind, Slot]]:
    root = yaml.value if isinstance(yaml.value, dict) else {}
    known = root.keys() & {*ROOT_KEYS, *CHECK_KEYS}
    start = f"start the file with one of {', '.join(f'`{key}:`' for key in ROOT_KEYS)}"
    if not known:
        fix = nearest(next(iter(root), ""), [*ROOT_KEYS, *CHECK_KEYS], start)
        problems.append(Problem("no-definition", "this file defines nothing", fix, Position(file, 1)))
        return
    for key, value in root.items():
        if key not in known:
            fix = nearest(key, [*ROOT_KEYS, *CHECK_KEYS], "indent it under the root key, or remove it")
            at = yaml.key_at(root, key)
            problems.append(Problem("unknown-key", f"`{key[:60]}` means nothing here", fix, at, "warning"))
        elif key in CHECK_KEYS:
            continue
        elif isinstance(value, list):
            yield from ((ROOT_KEYS[key], Slot(value, index, f"this {ROOT_KEYS[key]}")) for index in range(len(value)))
        else:
            yield ROOT_KEYS[key], Slot(root, key, f"`{key}`")


def spec_class(kind: Kind) -> Any:
    # A prompt, mapping or connector is described beside the task that uses it.
    module = "flowmill.formats.workflow.specs" if kind in ("workflow", "agent", "skill") else f"flowmill.tasks.{kind}"
    return getattr(import_module("flowmill.evals.spec" if kind == "eval" else module), kind.title())
