"""Keeps the store's definitions the same as the project's files."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowmill.core.definition import Kind
from flowmill.core.problem import Problem
from flowmill.core.settings import Settings
from flowmill.gallery.names import Name
from flowmill.gallery.notes import Note, definition_digest
from flowmill.gallery.root import real
from flowmill.gallery.survey import Survey
from flowmill.stores.store import Store
from flowmill.stores.write import Write
from flowmill.triggers.notices import saving_with_notices

if TYPE_CHECKING:
    from flowmill.documents import Documents


class Project:
    """A file's note is committed with its definitions. So when processes race, the next sync puts things right."""

    def __init__(self, settings: Settings, store: Store, documents: "Callable[[], Documents]") -> None:
        self._folder = settings.project and real(settings.project)
        self._state = real(settings.home)
        self._store = store
        self._documents = documents
        # Projects may share a home. One that holds its own keeps its notes when it is moved.
        self._shelf = store.shelf("project" if self._state.parent == self._folder else f"project {self._folder}")
        self._is_in_cluster = bool(settings.temporal)
        self._lock = asyncio.Lock()
        self._survey: Survey | None = None
        self._version = 0

    async def sync(self) -> list[Problem]:
        """Stores what changed. Gives the problems of all files, changed or not; a broken one stops no other."""
        if self._folder is None:
            return []
        async with self._lock:
            # Machines may hold different files, as in a rolling deploy. If each answered the other's changes they would
            # never stop, so there only a start or an edit loads them.
            version = 0 if self._is_in_cluster else await self._store.definitions.version()
            if not (self._survey and version == self._version and self._survey.is_current()):
                self._survey, self._version = await self._catch_up(self._folder), version
            return list(self._survey.problems)

    def problems_of(self, kind: Kind, name: str) -> list[Problem]:
        """As of the last sync, the errors that keep this name's stored revision from being what its file says."""
        return self._survey.blocked.get((kind, name), []) if self._survey else []

    async def _catch_up(self, folder: Path) -> Survey:
        shelved = await self._shelf.items()
        before = {file: Note.decoded(data) for file, data in shelved.items()}
        adrift = {file: await self._adrift(note) for file, note in before.items()}
        # A new process reads broken files again: an upgrade or a plugin may have put them right.
        doubted = {file for file, note in before.items() if note.errors and self._survey is None}
        survey = await asyncio.to_thread(Survey, folder, self._state, before, doubted)
        # Another process may have installed over a name, or a rival file has gone.
        if lost := {file for name, file in survey.owners.items() if file not in survey.read and name in adrift[file]}:
            survey = await asyncio.to_thread(Survey, folder, self._state, before, doubted | lost)

        writes = await self._changes(survey, before)
        notes = {file: note.encoded() for file, note in survey.notes.items()}
        writes += [self._shelf.putting(file, data) for file, data in notes.items() if data != shelved.get(file)]
        writes += [self._shelf.deleting(file) for file in shelved.keys() - notes.keys()]
        if writes:
            await self._store.commit(self._store.together(*writes))
        return survey

    async def _adrift(self, note: Note) -> set[Name]:
        """The names in a note for which the store holds something else."""
        stored = [(name, await self._store.definitions.get(*name), digest) for name, _, digest in note.definitions]
        return {name for name, found, digest in stored if found is None or definition_digest(found) != digest}

    async def _changes(self, survey: Survey, before: dict[str, Note]) -> list[Write[Any]]:
        definitions = self._store.definitions
        writes: list[Write[Any]] = []
        if read := [survey.read[file][name] for name, file in survey.owners.items() if file in survey.read]:
            writes.append(saving_with_notices(self._store, read))
        gone = {name for note in before.values() for name in note.names} - survey.owners.keys() - survey.blocked.keys()
        # What has been installed in a file's place is not the project's to archive.
        if ours := [name for name in sorted(gone) if (found := await definitions.get(*name)) and found.project_file]:
            writes.append(definitions.archiving(ours))
        if survey.documents:
            writes.append(self._documents().upserting((d.name, d.value, d.metadata) for d in survey.documents))
        return writes
