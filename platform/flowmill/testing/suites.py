"""Finds the files that hold tests, and the project or template of each."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from flowmill.app.catalog import RUNNABLE
from flowmill.app.settings import HOME_FOLDER, find_project
from flowmill.core.problem import FlowmillError, Problem, refuse_errors
from flowmill.formats.workflow import read_definitions
from flowmill.formats.workflow.checks import read_checks
from flowmill.formats.workflow.tests import Test
from flowmill.formats.yaml import load_yaml, read_text
from flowmill.gallery.bundle import locate
from flowmill.gallery.listings import problems_in
from flowmill.gallery.root import GALLERY_REACH, manifest_in, real
from flowmill.gallery.scan import has_checks, is_shared, scan, settings_file, top_keys


@dataclass(frozen=True)
class Suite:
    file: Path
    root: Path
    """The folder whose definitions and files its tests see."""
    tests: list[Test]
    beside: list[str]
    """What the file itself defines that can be run, and that a test means if it names nothing."""

    def workflow_of(self, test: Test) -> str:
        return test.workflow or (self.beside[0] if len(self.beside) == 1 else "")


def shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def find_suites(sources: Sequence[str]) -> list[Suite]:
    """In files, folders and built-in templates; by default in the project. Raises `Invalid` with every mistake."""
    suites: dict[Path, Suite] = {}
    problems: list[Problem] = []
    for path in [locate(source) for source in sources] or [real(find_project(Path.cwd()))]:
        for file in _files_in(path) if path.is_dir() else [path]:
            try:
                suites[file] = _read(file, _root_of(file, path), problems)
            except FlowmillError as error:
                problems += problems_in(error)
    refuse_errors(list(dict.fromkeys(problems)))
    return [suite for suite in suites.values() if suite.tests]


def _files_in(folder: Path) -> Iterator[Path]:
    found = scan(folder, most=0) if is_shared(folder) else scan(folder)
    for path in (folder / name for name in sorted([*found.files, *found.within])):
        try:
            text = read_text(path)
        except FlowmillError as error:
            # Tests that cannot be read must not pass for none.
            if error.code == "file-not-utf8" and b"tests:" in path.read_bytes().replace(b"\0", b""):
                yield path
        else:
            if has_checks(text) and "tests" in top_keys(text):
                yield path
    for project in found.projects:
        yield from _files_in(folder / project)


def _root_of(file: Path, named: Path) -> Path:
    project = find_project(file.parent)
    if settings_file(project):
        return project
    if template := next((folder for folder in file.parents[:GALLERY_REACH] if manifest_in(folder)), None):
        return template
    if os.path.isdir(project / HOME_FOLDER):
        return project
    folder = named if named.is_dir() else file.parent
    return folder.parent if folder.name == "tests" else folder


def _read(file: Path, root: Path, problems: list[Problem]) -> Suite:
    text = read_text(file)
    yaml = load_yaml(text, shown(file))
    tests, found = read_checks(yaml, "tests")
    # Of two mocks under one name, one would be dropped in silence.
    start = yaml.key_at(yaml.value, "tests").line if tests else 0
    found += [problem for problem in yaml.problems if tests and problem.at and problem.at.line >= start]
    problems += [replace(problem, severity="error") for problem in found]
    definitions, wrong = read_definitions(text, shown(file))
    problems += [problem for problem in wrong if problem.severity == "error"]
    runnable = [each for each in definitions if each.kind in RUNNABLE]
    beside = [each for each in runnable if each.kind != "workflow"] or runnable
    return Suite(file, root, tests, [each.name for each in beside])
