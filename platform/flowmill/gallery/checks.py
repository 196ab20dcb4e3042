"""How definitions fit with others: the names that they use, and what they replace."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from flowmill.connectors import check_command
from flowmill.core.definition import Definition, Kind
from flowmill.core.problem import Problem, nearest
from flowmill.formats.workflow import references
from flowmill.gallery.bundle import Bundle
from flowmill.models import is_model_connector

Lookup = Callable[[Kind, str], Awaitable[Definition | None]]


async def reference_problems(bundle: Bundle, elsewhere: Lookup) -> list[Problem]:
    """Warnings only: names are looked up when a run needs them, and another template may bring them later."""
    definitions = bundle.definitions
    known: dict[tuple[Kind, str], Definition | None] = {(d.kind, d.name): d for d in definitions}
    problems = []
    for kind, name, at, command in (reference for definition in definitions for reference in references(definition)):
        if (kind, name) in bundle.broken or (kind == "connector" and is_model_connector(name)):
            continue
        if (kind, name) not in known:
            known[kind, name] = await elsewhere(kind, name)
        if (target := known[kind, name]) is None:
            names = (definition.name for definition in definitions if definition.kind == kind)
            fix = nearest(name, names, "define it, or install the template that does")
            problems.append(Problem("undefined-reference", f"no {kind} is named {name!r}", fix, at, "warning"))
        elif command and (problem := check_command(target, command)):
            problems.append(replace(problem, at=at, severity="warning"))
    return problems


def replacement(old: Definition | None, new: Definition) -> Problem | None:
    """A warning if installing `new` changes what another template, or the project, has put in the store."""
    if old is None or (old.body, old.attachment) == (new.body, new.attachment):
        return None
    what = f"the {new.kind} {new.name!r}"
    if old.project_file:
        cause = f"the project's {old.project_file} defines {what} too, and wins whenever the project is loaded"
        return Problem("project-wins", cause, "edit that file, or rename one of the two", new.at, "warning")
    if old.template and old.template != new.template:
        cause = f"this replaces {what} of the template {old.template!r}"
        return Problem("replaces-definition", cause, "rename it if both are needed", new.at, "warning")
    return None
