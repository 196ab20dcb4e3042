"""Makes a project folder from a built-in template."""

import os
from pathlib import Path
from shlex import quote
from typing import NamedTuple

from flowmill.core.library import LIBRARY
from flowmill.core.problem import Conflict, NotFound, nearest
from flowmill.formats.workflow.files import references
from flowmill.formats.yaml import load_yaml, read_text
from flowmill.gallery.bundle import Reader
from flowmill.gallery.library import builtin, builtin_templates
from flowmill.gallery.root import MANIFESTS

DEFAULT_TEMPLATE = "knowledge-base"

# What any project has. Where the folder or else the template has its own, that one serves.
_BASICS = {
    "flowmill.yml": b"""\
# This file marks the top of the project, and holds its settings.
# Keys such as OPENAI_API_KEY go in the environment, or in .env beside this file.

# model: openai/gpt-5-mini
# embedding-model: openai/text-embedding-3-small
# cache-replies: true
""",
    ".gitignore": b".flowmill/\n.env\n",
}
_MAY_EXIST = {*_BASICS, "README.md"}


class Scaffolded(NamedTuple):
    written: list[str]
    example: str
    """A command that works in the new project."""


def make_project(template: str, folder: Path) -> Scaffolded:
    """Never overwrites a file. If one that the template needs is there with other content, nothing is written."""
    templates = builtin_templates()
    if template not in templates:
        otherwise = f"use {' or '.join(templates)}; for a folder of that name, `flowmill init {DEFAULT_TEMPLATE} "
        fix = nearest(template, templates, f"{otherwise}{quote(template[:200])}`")
        raise NotFound("unknown-template", f"there is no built-in template {template[:200]!r}", fix)
    files = _BASICS | _files(templates[template])
    if in_the_way := [name for name, content in files.items() if _clashes(folder, name, content)]:
        cause = f"{', '.join(str(folder / name) for name in in_the_way)} would replace what is there"
        raise Conflict("file-exists", cause, f"name another folder: flowmill init {template} FOLDER")
    new = sorted(name for name in files if not os.path.lexists(folder / name))
    for name in new:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("xb") as file:
            file.write(files[name])
    manifest = templates[template] / MANIFESTS[0]
    return Scaffolded(new, load_yaml(read_text(manifest), str(manifest)).value["setup"]["example"])


def _files(template: Path) -> dict[str, bytes]:
    """Its own but for the manifest, since a project loads every file; and those it lists or uses of the library.

    The library's workflows are Flowmill's own machinery, and a copy would stay behind when that is upgraded.
    """
    own = (path for path in template.rglob("*") if path.is_file() and path.name not in MANIFESTS)
    files = {str(path.relative_to(template)): path.read_bytes() for path in own}
    for definition in Reader().one(template).definitions:
        used = [(each.kind, each.name) for each in references(definition)]
        for kind, name in [(definition.kind, definition.name), *used]:
            if kind != "workflow" and builtin(kind, name):
                files[f"{kind}s/{name}.yml"] = (LIBRARY / f"{kind}s/{name}.yml").read_bytes()
    return files


def _clashes(folder: Path, name: str, content: bytes) -> bool:
    path = folder / name
    if any(os.path.lexists(parent) and not parent.is_dir() for parent in path.parents):
        return True
    return os.path.lexists(path) and name not in _MAY_EXIST and not (path.is_file() and path.read_bytes() == content)
