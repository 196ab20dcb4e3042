"""Checks files as an install would, and stores nothing."""

import asyncio
import os
from collections.abc import Iterable, Sequence

from flowmill.core.definition import Definition, Kind
from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.settings import Settings
from flowmill.gallery.bundle import Bundle, Reader, locate
from flowmill.gallery.checks import flow_problems, if_empty, reference_problems
from flowmill.gallery.library import builtin
from flowmill.gallery.listings import problems_in
from flowmill.gallery.names import Name
from flowmill.gallery.root import real
from flowmill.gallery.scan import scan_project
from flowmill.stores.store import Store

Pathish = str | os.PathLike[str]


class Validation:
    def __init__(self, settings: Settings, store: Store | None) -> None:
        self._project = settings.project and real(settings.project)
        self._state = real(settings.home)
        self._settings, self._store = settings, store

    async def validate(self, paths: Pathish | Iterable[Pathish], *, strict: bool = False) -> list[Problem]:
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
            problems += flow_problems(bundle.definitions, self._settings)
        return list(dict.fromkeys(problems))  # several templates may list one file

    async def _stored(self, kind: Kind, name: str) -> Definition | None:
        return (self._store and await self._store.definitions.get(kind, name)) or builtin(kind, name)

    def _read_each(self, sources: Sequence[Pathish], strict: bool) -> tuple[list[Bundle], list[Problem]]:
        reader = Reader(None, self._project, self._state, strict)
        bundles, problems = [], []
        for source in sources:
            try:
                found = list(reader.each(locate(source)))
            except FlowmillError as error:
                problems += problems_in(error)
            else:
                bundles += found
                problems += if_empty(found, source)
        return bundles, problems

    def _read_project(self) -> dict[Name, Definition]:
        if self._project is None:
            return {}
        found = scan_project(self._project, self._state)
        reader = Reader(None, self._project, self._state)
        return _by_name([reader.folder(self._project, found.files, found.manifests)])


def _by_name(bundles: list[Bundle]) -> dict[Name, Definition]:
    return {(found.kind, found.name): found for bundle in bundles for found in bundle.definitions}
