"""How definitions fit with others: the names that they use, and what they replace."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Any

from flowmill.connectors import check_command
from flowmill.core.definition import Definition, Kind
from flowmill.core.problem import Hints, Invalid, Problem
from flowmill.core.settings import Settings
from flowmill.formats.workflow import references, spec_of
from flowmill.formats.workflow.specs import Runnable
from flowmill.gallery.bundle import Bundle
from flowmill.models import is_model_connector
from flowmill.tasks.spec import Reference

Lookup = Callable[[Kind, str], Awaitable[Definition | None]]

_SCRIPT = re.compile(r"^\s*script\s*$", re.IGNORECASE)
# What a TemplatedTask becomes is known only once it runs.
SCRIPT_TYPES = {"workflow": _SCRIPT, "agent": _SCRIPT, "flow": re.compile(r"\bscripts\.|TemplatedTask", re.IGNORECASE)}


def flow_problems(definitions: Iterable[Definition], settings: Settings) -> list[Problem]:
    """What is wrong with the flows among these once the settings' plugin defaults are applied."""
    problems: list[Problem] = []
    for flow in (each for each in definitions if each.kind == "flow"):
        from flowmill.formats.flow.files import flow_of

        try:
            flow_of(flow, settings)
        except Invalid as error:
            problems += error.problems
    return problems


async def reference_problems(bundle: Bundle, elsewhere: Lookup) -> list[Problem]:
    """Warnings only: names are looked up when a run needs them, and another template may bring them later."""
    definitions = bundle.definitions
    known: dict[tuple[Kind, str], Definition | None] = {(d.kind, d.name): d for d in definitions}
    problems, hints = [], Hints()
    for kind, name, at, command in await asyncio.to_thread(references_in, definitions):
        if (kind, name) in bundle.broken or (kind == "connector" and is_model_connector(name)):
            continue
        if (kind, name) not in known:
            known[kind, name] = await elsewhere(kind, name)
        if (target := known[kind, name]) is None:
            names = (definition.name for definition in definitions if definition.kind == kind)
            fix = hints.nearest(name, names, "define it, or install the template that does")
            problems.append(Problem("undefined-reference", f"no {kind} is named {name!r}", fix, at, "warning"))
        elif command and (problem := await asyncio.to_thread(check_command, target, command)):
            problems.append(replace(problem, at=at, severity="warning"))
    return problems


def references_in(definitions: Iterable[Definition]) -> list[Reference]:
    return [reference for definition in definitions for reference in references(definition)]


def is_host_code(definition: Definition) -> bool:
    """Whether it holds a script or an MCP server's command, which runs with this machine's rights."""
    if definition.kind == "connector":
        return definition.body.get("filetype") == "pyscript" and bool(definition.attachment)
    if (types := SCRIPT_TYPES.get(definition.kind)) is None:
        return False
    # Every `type` counts, wherever it stands, so no kind of container or default can hide one.
    waiting: list[Any] = [definition.body]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            if isinstance(name := value.get("type"), str) and types.search(name):
                return True
            if isinstance(server := value.get("mcp"), dict) and "command" in server:
                return True
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
    return False


def models_of(definitions: Iterable[Definition]) -> list[str]:
    """The models that tasks ask for, as they name them."""
    specs = (spec_of(definition) for definition in definitions)
    uses = [task.connector for spec in specs if isinstance(spec, Runnable) for task in spec.steps() if task.connector]
    named = ((use.name, use.model) for use in uses if use.model or not use.name or is_model_connector(use.name))
    return sorted({"/".join(filter(None, parts)) or "default" for parts in named})


def if_empty(bundles: list[Bundle], source: object) -> list[Problem]:
    if any(b.definitions or b.documents or any(p.severity == "error" for p in b.problems) for b in bundles):
        return []
    fix = "name a template's folder, or a YAML file that starts with a key such as `workflow:`"
    return [Problem("nothing-found", f"{source} holds no definitions and no documents", fix)]
