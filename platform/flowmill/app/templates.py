"""Installs templates, and checks files without installing them."""

import asyncio
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from flowmill.core.definition import Definition, Kind
from flowmill.core.problem import FlowmillError, Problem, refuse_errors
from flowmill.core.settings import Settings
from flowmill.formats.workflow import secret_names
from flowmill.gallery.bundle import Bundle, Reader, locate
from flowmill.gallery.checks import reference_problems, replacement
from flowmill.gallery.library import builtin
from flowmill.gallery.listings import problems_in
from flowmill.gallery.names import Name
from flowmill.gallery.root import GALLERY_REACH, Root, real
from flowmill.gallery.scan import scan_project
from flowmill.stores.definitions import Saved
from flowmill.stores.store import Store
from flowmill.stores.write import Write

if TYPE_CHECKING:
    from flowmill.documents import Documents

Source = str | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class Installed:
    template: str
    """The name of the folder. Empty for a single file."""
    definitions: list[Saved]
    """Each with its revision, and whether it was added, changed or unchanged."""
    documents: list[str]
    """The name of each document written."""
    warnings: list[Problem]
    secrets: list[str]
    """The secrets that the definitions name."""
    host_code: list[str]
    """The connectors that are Python scripts, which run with this machine's rights."""


class Templates:
    def __init__(
        self, settings: Settings, store: Store | None = None, documents: "Callable[[], Documents] | None" = None
    ) -> None:
        """Without a store this can only validate."""
        self._project = settings.project and real(settings.project)
        self._state = real(settings.home)
        self._store = store
        self._documents = documents

    async def install(self, source: Source, *, template: str | None = None) -> Installed:
        """Stores all of it in one commit, or raises `Invalid` with every problem and stores nothing."""
        assert self._store is not None and self._documents is not None
        bundle = await asyncio.to_thread(self._read, source, template)
        problems = [*bundle.problems, *await reference_problems(bundle, self._stored)]
        refuse_errors(problems)
        for new in bundle.definitions:
            if problem := replacement(await self._store.definitions.get(new.kind, new.name), new):
                problems.append(problem)
        writes: list[Write[Any]] = [self._store.definitions.saving(bundle.definitions)]
        if bundle.documents:
            writes.append(self._documents().upserting((d.name, d.value, d.metadata) for d in bundle.documents))
        saved, *_ = await self._store.commit(self._store.together(*writes))
        connectors = [definition for definition in bundle.definitions if definition.kind == "connector"]
        return Installed(
            template=bundle.template,
            definitions=saved,
            documents=[document.name for document in bundle.documents],
            warnings=problems,
            secrets=sorted(set(secret_names([definition.body for definition in bundle.definitions]))),
            host_code=[c.name for c in connectors if c.attachment and c.body.get("filetype") == "pyscript"],
        )

    async def validate(self, paths: Source | Iterable[Source], *, strict: bool = False) -> list[Problem]:
        """Every problem in these files, templates and folders. `strict` makes errors of repeated and unknown keys."""
        sources = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        bundles, problems = await asyncio.to_thread(self._read_each, sources, strict)
        beside = _by_name(bundles)
        in_project: dict[Name, Definition] | None = None

        async def elsewhere(kind: Kind, name: str) -> Definition | None:
            nonlocal in_project
            if found := beside.get((kind, name)):
                return found
            if in_project is None:
                in_project = await asyncio.to_thread(self._read_project)
            return in_project.get((kind, name)) or await self._stored(kind, name)

        for bundle in bundles:
            problems += [*bundle.problems, *await reference_problems(bundle, elsewhere)]
        return list(dict.fromkeys(problems))  # several templates may list one file

    async def _stored(self, kind: Kind, name: str) -> Definition | None:
        return (self._store and await self._store.definitions.get(kind, name)) or builtin(kind, name)

    def _read(self, source: Source, template: str | None) -> Bundle:
        path = locate(source, template)
        gallery = None if template is None else Root(real(os.path.expanduser(source)), GALLERY_REACH)
        bundle = Reader(gallery, self._project, self._state).one(path)
        bundle.problems += _if_empty([bundle], source)
        return bundle

    def _read_each(self, sources: Sequence[Source], strict: bool) -> tuple[list[Bundle], list[Problem]]:
        reader = Reader(None, self._project, self._state, strict)
        bundles, problems = [], []
        for source in sources:
            try:
                found = list(reader.each(locate(source)))
            except FlowmillError as error:
                problems += problems_in(error)
            else:
                bundles += found
                problems += _if_empty(found, source)
        return bundles, problems

    def _read_project(self) -> dict[Name, Definition]:
        if self._project is None:
            return {}
        found = scan_project(self._project, self._state)
        reader = Reader(None, self._project, self._state)
        return _by_name([reader.folder(self._project, found.files, found.manifests)])


def _by_name(bundles: list[Bundle]) -> dict[Name, Definition]:
    return {(found.kind, found.name): found for bundle in bundles for found in bundle.definitions}


def _if_empty(bundles: list[Bundle], source: Source) -> list[Problem]:
    if any(b.definitions or b.documents or any(p.severity == "error" for p in b.problems) for b in bundles):
        return []
    fix = "name a template's folder, or a YAML file that starts with a key such as `workflow:`"
    return [Problem("nothing-found", f"{source} holds no definitions and no documents", fix)]
