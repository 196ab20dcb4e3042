"""From the file or name that someone typed to the definition to run."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from flowmill.app.catalog import RUNNABLE
from flowmill.app.mill import Flowmill
from flowmill.app.views import ProblemView, problem_view
from flowmill.core.definition import Definition, Kind
from flowmill.core.problem import Conflict, FlowmillError, Position, Problem, refuse_errors
from flowmill.formats.workflow.files import read_definitions
from flowmill.formats.yaml import read_text
from flowmill.gallery.root import GALLERY_REACH, YAML_SUFFIXES, manifest_in, real
from flowmill.tasks.schemas import properties_of

if TYPE_CHECKING:
    from flowmill.gallery.bundle import Bundle


class Target(NamedTuple):
    kind: Kind | None
    name: str
    text_inputs: set[str]
    """The inputs that it declares as strings."""
    warnings: list[ProblemView]


async def find_target(mill: Flowmill, typed: str, kind: Kind | None = None) -> Target:
    """A file that the project does not load is installed, along with the template that lists it."""
    problems = await mill.sync()
    if typed.lower().endswith(YAML_SUFFIXES):
        return await _from_file(mill, Path(os.path.expanduser(typed)), kind)
    for each in (kind,) if kind else RUNNABLE:
        if found := await mill.catalog.find(each, typed):
            near = (found.at.file, str(mill.settings.project))
            return target_of(found, [problem for problem in problems if problem.at and problem.at.file in near])
    if os.path.isdir(typed):
        fix = "name a YAML file in it; or `flowmill install` it, and name a workflow"
        raise FlowmillError("not-runnable", f"{typed} is a folder", fix)
    # Starting it says what is wrong. Its file may be one that the search did not reach.
    return Target(
        kind, typed, set(), [problem_view(problem) for problem in problems if problem.code == "folder-too-large"]
    )


async def _from_file(mill: Flowmill, path: Path, kind: Kind | None) -> Target:
    wanted, problems = main_one(path, kind)
    stored = await mill.store.definitions.get(wanted.kind, wanted.name)
    if stored and stored.project_file and mill.settings.project:
        rival = real(mill.settings.project / stored.project_file)
        if rival == real(path):
            return target_of(wanted, problems)
        if rival.is_file():
            cause = f"the project's {stored.project_file} also defines the {wanted.kind} {wanted.name!r}"
            raise Conflict("defined-twice", cause, "rename one of them", wanted.at)
    return target_of(wanted, await _install(mill, real(path), wanted, stored))


async def _install(mill: Flowmill, path: Path, wanted: Definition, stored: Definition | None) -> list[Problem]:
    if (listing := template_listing(path, wanted, mill.settings.project, real(mill.settings.home))) is None:
        return (await mill.install(path)).warnings
    folder, bundle = listing
    warnings = (await mill.install(folder)).warnings
    return [] if stored and stored.template == bundle.template else warnings  # they were shown the first time


def template_listing(
    path: Path, wanted: Definition, project: Path | None, state: Path | None
) -> "tuple[Path, Bundle] | None":
    """The folder and contents of the template that lists the file at `path`, if one does."""
    if folder := next((folder for folder in path.parents[:GALLERY_REACH] if manifest_in(folder)), None):
        from flowmill.gallery.bundle import Reader

        bundle = Reader(None, project, state).one(folder)
        if any(listed.source == wanted.source for listed in bundle.definitions):
            return folder, bundle
    return None


def main_one(path: Path, kind: Kind | None) -> tuple[Definition, list[Problem]]:
    """What a file runs, and its warnings. An agent comes before the workflows beside it, which are its steps."""
    definitions, problems = read_definitions(read_text(path), str(path))
    refuse_errors(problems)
    runnable = [found for found in definitions if found.kind in ((kind,) if kind else RUNNABLE)]
    match [found for found in runnable if found.kind != "workflow"] or runnable:
        case [only]:
            return only, problems
        case []:
            cause, fix = f"this file has no {kind or 'workflow or agent'}", "name a file that has one"
        case several:
            cause = "this file has several things to run"
            fix = f"install it, and run one by name: {', '.join(found.name for found in several)}"
    raise FlowmillError("not-runnable", cause, fix, Position(str(path)))


def target_of(definition: Definition, problems: list[Problem]) -> Target:
    warnings = [problem_view(problem) for problem in problems if problem.severity == "warning"]
    if definition.kind == "flow":  # it reads each input from text, by its type
        ids = {str(each.get("id") or each.get("name")) for each in definition.body.get("inputs") or ()}
        return Target("flow", definition.name, ids, warnings)
    declared = definition.body.get("inputs") or definition.body.get("context-agent") or {}
    if isinstance(schema := definition.body.get("schema"), dict):
        declared = {**declared, **properties_of(schema.get("inputs") or {})}
    texts = {key for key, one in declared.items() if isinstance(one, dict) and one.get("type") in ("string", "str")}
    return Target(definition.kind, definition.name, texts, warnings)
