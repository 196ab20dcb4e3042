"""Root keys that define nothing, and check what is defined: `tests`."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from flowmill.core.problem import Problem
from flowmill.formats.reader import BAD, Reader, Slot
from flowmill.formats.yaml import Yaml

CHECK_KEYS = {"tests": "flowmill.formats.workflow.tests:Test"}
"""Each with the spec of one entry, as `module:Class`."""


def check_class(key: str) -> Any:
    module, _, name = CHECK_KEYS[key].partition(":")
    return getattr(import_module(module), name)


def read_checks(yaml: Yaml, key: str) -> tuple[list[Any], list[Problem]]:
    """The sound entries under a root key, and the problems of all of them."""
    root, reader = yaml.value, Reader(yaml)
    if not isinstance(root, dict) or key not in root:
        return [], []
    label, entries = f"this {key.removesuffix('s')}", root[key]
    slots = [Slot(entries, index, label) for index in range(len(entries))] if isinstance(entries, list) else None
    read = [reader.read(check_class(key), slot) for slot in ([Slot(root, key, f"`{key}`")] if slots is None else slots)]
    found, names = [each for each in read if each is not BAD], set()
    for each in found:
        if (name := getattr(each, "name", "")) and name in names:
            cause = f"two {key} are named {name!r}"
            reader.problems.append(Problem("repeated-name", cause, "rename one", each.at))
        names.add(name)
    return found, reader.problems


def check_warnings(yaml: Yaml) -> list[Problem]:
    """Never errors: a slip in a test must not stop the workflow beside it."""
    return [replace(problem, severity="warning") for key in CHECK_KEYS for problem in read_checks(yaml, key)[1]]
