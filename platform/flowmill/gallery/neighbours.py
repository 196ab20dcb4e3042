"""Finds, elsewhere in its gallery, the definitions that a template uses but does not list."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from flowmill.core.definition import Definition
from flowmill.core.problem import FlowmillError, Position, Problem
from flowmill.formats.workflow import ROOT_KEYS
from flowmill.formats.yaml import read_text
from flowmill.gallery.contents import read_file
from flowmill.gallery.listings import Dataset
from flowmill.gallery.names import Name
from flowmill.gallery.records import content_digest
from flowmill.gallery.root import Root, manifest_in
from flowmill.gallery.scan import scan, top_keys

MAX_ENTRIES = 20_000


class Found(NamedTuple):
    definition: Definition
    documents: list[Dataset]


class Neighbours:
    def __init__(self, root: Root, template: Path) -> None:
        """`root` is the whole gallery, and `template` the folder of the one being installed."""
        self._root = root
        self._template = template

    def find(self, wanted: Name, used_at: Position) -> Found | Problem | None:
        """The nearest sound definition of this name, or a warning if equally near ones differ."""
        kind, name = wanted
        ranked: dict[int, dict[bytes, Found]] = {}
        for path, text in self._texts.items():
            if name not in text or all(ROOT_KEYS.get(key) != kind for key in top_keys(text)):
                continue
            contents = read_file(path, self._root)
            if all(problem.severity != "error" for problem in contents.problems):
                for definition in (each for each in contents.definitions if (each.kind, each.name) == wanted):
                    found = Found(definition, [each for each in contents.documents if each.skill == name])
                    ranked.setdefault(self._distance(path, name), {}).setdefault(content_digest(definition), found)
        if not ranked:
            return None
        first, *others = ranked[min(ranked)].values()
        if not others:
            return first
        files = ", ".join(found.definition.at.file for found in (first, *others))
        cause = f"the gallery has differing definitions of the {kind} {name!r}, so none was brought: {files}"
        return Problem("ambiguous-reference", cause, "list the right one in the manifest", used_at, "warning")

    def _distance(self, path: Path, name: str) -> int:
        """The template's own folder, then a folder of that name, then what a manifest lists, then the rest."""
        if path.is_relative_to(self._template):
            return 0
        if path.parent.name == name:
            return 1
        folders = (folder for folder in path.parents if folder.is_relative_to(self._root.folder))
        manifest = next(filter(None, map(manifest_in, folders)), None)
        return 2 if manifest and path in read_file(manifest, self._root).listed else 3

    @cached_property
    def _texts(self) -> dict[Path, str]:
        found = scan(self._root.folder, self._root.state, MAX_ENTRIES)
        texts = {}
        for path in (self._root.folder / file for file in (*found.files, *found.within)):
            with suppress(FlowmillError):
                texts[path] = read_text(path)
        return texts
