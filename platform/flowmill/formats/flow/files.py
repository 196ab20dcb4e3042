"""From the text of a file to the flow in it."""

from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any

import orjson

from flowmill.core.definition import Definition
from flowmill.core.jsontext import to_json
from flowmill.core.namespaces import lineage
from flowmill.core.problem import Invalid, Position, Problem, refuse_errors
from flowmill.core.settings import Settings
from flowmill.formats.flow.base import Context, FlowTask
from flowmill.formats.flow.reader import FlowReader
from flowmill.formats.flow.specs import Flow
from flowmill.formats.yaml import load_yaml


def read_flow(text: str, file: str, *, is_partial: bool = False) -> tuple[list[Definition], list[Problem]]:
    """The flow, if it is sound, and every problem with it.

    With `is_partial`, what the settings' plugin defaults might supply may be missing.
    """
    flow, problems = _read(text, file, None if is_partial else [])
    return [Definition("flow", flow.name, flow.written, text, flow.at)] if flow else [], list(problems)


def flow_of(definition: Definition, settings: Settings | None = None) -> Flow:
    """Only with the settings' plugin defaults is it fit to run. Raises `Invalid` if its source no longer reads."""
    defaults = _set_defaults(settings, definition.name.partition("/")[0]) if settings else None
    flow, problems = _read(definition.source, definition.at.file, defaults)
    if flow is None:
        raise Invalid(problems)
    flow = copy(flow)
    flow.definition = definition
    return flow


def read_task(text: str, task_id: str, context: Context) -> FlowTask:
    """A task that a run has rendered. Raises `Invalid`."""
    yaml = load_yaml(text, f"the spec of {task_id}")
    if not isinstance(yaml.value, dict):
        raise Invalid([Problem("bad-value", "`spec` is not a task", "give it a `type` and its properties")])
    yaml.value.setdefault("id", task_id)
    defaults = _set_defaults(context.services.settings, context.namespace)
    reader = FlowReader(yaml, [*defaults, *_own_defaults(context.flow.written)])
    task: FlowTask = reader.read_root(FlowTask, "`spec`")
    refuse_errors(reader.problems)
    return task


def _set_defaults(settings: Settings, namespace: str) -> list[Any]:
    """Those for all flows, then those of each namespace down to this one."""
    places = (None, *reversed(lineage(namespace)))
    entries = [entry for entry in settings.plugin_defaults if isinstance(entry, dict)]
    return [entry for own in places for entry in entries if entry.get("namespace") == own]


def _own_defaults(root: Any) -> list[Any]:
    listed = root.get("pluginDefaults") or root.get("taskDefaults")
    return listed if isinstance(listed, list) else []


def _read(text: str, file: str, defaults: list[Any] | None) -> tuple[Flow | None, list[Problem]]:
    whole = _parse(text, file, to_json(defaults or []), is_partial=False)
    if defaults is None and {each.code for each in whole[1] if each.severity == "error"} == {"missing-key"}:
        partial = _parse(text, file, b"[]", is_partial=True)
        return partial if partial[0] else whole
    return whole


@lru_cache(maxsize=1024)
def _parse(text: str, file: str, defaults: bytes, *, is_partial: bool) -> tuple[Flow | None, list[Problem]]:
    try:
        yaml = load_yaml(text, file)
    except Invalid as error:
        return None, error.problems
    if not isinstance(yaml.value, dict):
        fix = "give it `id`, `namespace` and `tasks`"
        return None, [Problem("no-definition", "this is not a flow", fix, Position(file, 1))]
    reader = FlowReader(yaml, [*orjson.loads(defaults), *_own_defaults(yaml.value)], is_partial=is_partial)
    flow = reader.read_root(Flow, "the flow")
    found = [replace(each, severity="error") if each.code == "repeated-key" else each for each in yaml.problems]
    found += reader.problems
    problems = sorted(dict.fromkeys(found), key=lambda problem: problem.at or Position(file))
    return None if any(problem.severity == "error" for problem in problems) else flow, problems
