"""From the text of a file to the flow in it."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any

from flowmill.core.definition import Definition
from flowmill.core.problem import Invalid, Position, Problem, refuse_errors
from flowmill.formats.flow.base import Context, FlowTask
from flowmill.formats.flow.reader import FlowReader
from flowmill.formats.flow.specs import Flow
from flowmill.formats.yaml import load_yaml


def read_flow(text: str, file: str) -> tuple[list[Definition], list[Problem]]:
    """The flow, if it is sound, and every problem with it."""
    flow, problems = _parsed(text, file)
    return [Definition("flow", flow.name, flow.written, text, flow.at)] if flow else [], list(problems)


def flow_of(definition: Definition, defaults: Iterable[Any] = ()) -> Flow:
    """With the settings' plugin defaults, if they are given. Raises `Invalid` if its source no longer reads."""
    text, file = definition.source, definition.at.file
    flow, problems = _parse(text, file, defaults) if defaults else _parsed(text, file)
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
    reader = FlowReader(yaml, [*context.services.settings.plugin_defaults, *_own_defaults(context.flow.written)])
    task: FlowTask = reader.read_root(FlowTask, "`spec`")
    refuse_errors(reader.problems)
    return task


def _own_defaults(root: Any) -> list[Any]:
    listed = root.get("pluginDefaults") or root.get("taskDefaults")
    return listed if isinstance(listed, list) else []


def _parse(text: str, file: str, defaults: Iterable[Any] = ()) -> tuple[Flow | None, list[Problem]]:
    try:
        yaml = load_yaml(text, file)
    except Invalid as error:
        return None, error.problems
    if not isinstance(yaml.value, dict):
        fix = "give it `id`, `namespace` and `tasks`"
        return None, [Problem("no-definition", "this is not a flow", fix, Position(file, 1))]
    reader = FlowReader(yaml, [*defaults, *_own_defaults(yaml.value)])
    flow = reader.read_root(Flow, "the flow")
    found = [*(replace(problem, severity="error") for problem in yaml.problems), *reader.problems]
    problems = sorted(dict.fromkeys(found), key=lambda problem: problem.at or Position(file))
    return None if any(problem.severity == "error" for problem in problems) else flow, problems


_parsed = lru_cache(maxsize=1024)(_parse)
