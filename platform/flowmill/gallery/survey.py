"""One look at a project's files. Only those that changed since their notes were taken are read."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from flowmill.core.definition import Definition
from flowmill.core.problem import Position, Problem
from flowmill.gallery.names import Claim, Name, settle
from flowmill.gallery.notes import Note, definition_digest, digest
from flowmill.gallery.root import GALLERY_REACH, Root
from flowmill.gallery.scan import MAX_ENTRIES, MAX_UNDECLARED_ENTRIES, is_shared, scan_project, settings_file
from flowmill.gallery.stamps import hold, stamp

if TYPE_CHECKING:
    from flowmill.gallery.listings import Dataset


class Survey:
    def __init__(self, project: Path, state: Path, before: dict[str, Note], doubted: set[str]) -> None:
        """`doubted` files are read even if they have not changed."""
        self._doubted = doubted
        self._project = project
        self._state = state
        self._before = before
        self.notes: dict[str, Note] = {}
        """By file."""
        self.read: dict[str, dict[Name, Definition]] = {}
        """The definitions in each file that had to be read."""
        self.documents: list[Dataset] = []
        """Those that are new or changed."""
        self.problems: list[Problem] = []
        self.blocked: dict[Name, list[Problem]] = {}
        """Names that must not run, and why."""
        self.owners: dict[Name, str] = {}
        """The file of every other name."""
        self._found = scan_project(project, state)
        self._settle(self._look())
        self._stamps = self._found.stamps | {f: was for note in self.notes.values() for f, was in note.stamps.items()}

    def is_current(self) -> bool:
        """Whether no file has come, gone or changed since. Costs one `stat` for each file and folder."""
        return hold(self._stamps, self._project)

    def _look(self) -> dict[str, str]:
        """Takes the notes. Gives each file with the manifest that lists it, the unlisted first."""
        found = self._found
        if not found.complete:
            # A file that the scan did not reach has not gone away.
            found.files += [file for file, note in self._before.items() if note.names and self._exists(file)]
            self.problems += self._too_large()
        listed: dict[str, str] = {}
        for manifest in found.manifests:
            listed |= dict.fromkeys(self._note(manifest, expected=True).listed, manifest)
        files = {file: "" for file in found.files if file not in listed} | listed
        for file, manifest in files.items():
            # A file that had definitions is still ours when a slip makes it look like another program's.
            self._note(file, expected=bool(manifest or (file in self._before and self._before[file].names)))
        return files

    def _note(self, file: str, *, expected: bool) -> Note:
        old = self._before.get(file)
        fits = old is not None and file not in self._doubted and (old.expected == expected or bool(old.names))
        if old and fits and hold(old.stamps, self._project):
            self.notes[file] = old
        else:
            self.notes[file] = self._read(file, old or Note(), expected)
        return self.notes[file]

    def _read(self, file: str, old: Note, expected: bool) -> Note:
        from flowmill.gallery.contents import read_file

        note = Note(expected=expected)

        def take_stamp(path: Path) -> None:
            note.stamps[os.path.relpath(path, self._project)] = stamp(path)

        root = Root(self._project, GALLERY_REACH, self._state, self._project, take_stamp)
        contents = read_file(Path(os.path.normpath(self._project / file)), root, if_ours=not expected)
        note.problems = contents.problems
        note.listed = [os.path.relpath(path, self._project) for path in contents.listed]
        if note.errors:
            note.blocked = list(dict.fromkeys([*old.names, *contents.names]))
            note.documents = old.documents
            note.listed = list(dict.fromkeys([*note.listed, *filter(self._exists, old.listed)]))
            return note
        definitions = [replace(definition, project_file=file) for definition in contents.definitions]
        note.definitions = [((d.kind, d.name), d.at, definition_digest(d)) for d in definitions]
        self.read[file] = {(d.kind, d.name): d for d in definitions}
        note.documents = [digest(d.name, d.metadata, d.value) for d in contents.documents]
        written = set(old.documents)
        self.documents += [d for d, new in zip(contents.documents, note.documents, strict=True) if new not in written]
        return note

    def _settle(self, files: dict[str, str]) -> None:
        claims = {
            Claim(name, at, manifest): file
            for file, manifest in files.items()
            for name, at, _ in self.notes[file].definitions
        }
        winners, clashes = settle(claims)
        for note in self.notes.values():
            self.problems += note.problems
        for name, problem in clashes:
            self.problems.append(problem)
            if problem.severity == "error":
                self.blocked.setdefault(name, []).append(problem)
        for file, manifest in files.items():
            for name in self.notes[file].blocked:
                # The name has moved to a sound file, unless that is one which this file would win over.
                if name not in winners or (manifest and not winners[name].manifest):
                    self.blocked.setdefault(name, []).extend(self.notes[file].errors)
        self.owners = {name: claims[claim] for name, claim in winners.items() if name not in self.blocked}

    def _exists(self, file: str) -> bool:
        return os.path.isfile(self._project / file)

    def _too_large(self) -> list[Problem]:
        if settings_file(self._project):
            cause = f"the project holds over {MAX_ENTRIES:,} files and folders, so its deepest were not searched"
            fix = "move the data out of it"
        elif is_shared(self._project):
            return []
        else:
            cause = f"the folder holds over {MAX_UNDECLARED_ENTRIES:,} files and folders, so only its top was searched"
            fix = "if it is a project, put an empty flowmill.yml in it"
        return [Problem("folder-too-large", cause, fix, Position(str(self._project)), "warning")]
